"""Short surprises: a reading far from its forecast, or far outside the range the stream has covered."""

import math

import numpy as np

from edmstream.jit import Floats
from edmstream.regime.finding import Finding
from edmstream.regime.localmap import LIBRARY
from edmstream.state import Stateful

LONGEST_BURST = 24  # readings outside the range for longer than this are a new level

_REVIEW_EVERY = 64
_FEWEST = 48
_CALM = 16  # ordinary readings that end an episode
_USUAL_PEAKS = 8


class Anomalies(Stateful):
    """Raises one finding for each episode of surprising readings.

    Attributes
    ----------
    burst
        For how many readings the stream has been far outside its range.
    """

    def __init__(self) -> None:
        self.burst = 0
        self._low, self._high = math.inf, -math.inf
        self._seen = 0
        self._errors: Floats = np.zeros(0)
        self._fresh: list[float] = []
        self._bar, self._typical = math.inf, 0.0
        self._calm = _CALM

    def judge(self, value: float, forecast: float, series: Floats, size: int) -> Finding | None:
        """Take the reading in the last of `size` rows of `series`."""
        if value != value:
            self.burst += 0 < self.burst < LONGEST_BURST
            return None
        width = self._high - self._low
        outside = max(value - self._high, self._low - value)
        if outside > width / 2 > 0 and self._seen >= _FEWEST and self.burst < LONGEST_BURST:
            self.burst += 1
        else:
            self.burst = 0
            if outside > 0:
                self._low, self._high = min(self._low, value), max(self._high, value)
        self._seen += 1
        error = abs(value - forecast) if forecast == forecast else outside if self.burst else math.nan
        if self._seen % _REVIEW_EVERY == 0 and not self.burst:
            self._review(series[max(0, size - LIBRARY) : size])
        surprising = error > self._bar or (self.burst > 0 and outside > 2 * width)
        if not surprising and error == error:
            self._calm += 1
            self._fresh.append(error)
        if not surprising or not self._opens_episode():
            return None
        self._fresh.append(error)
        recent = series[max(0, size - LIBRARY) : size]
        if np.count_nonzero(recent == value) > len(recent) / 10:  # a switch moving to one of its positions
            return None
        evidence = {"value": value, "expected": forecast if forecast == forecast else None}
        if forecast == forecast and self._typical:
            times = error / self._typical
            message = f"Read {value:.6g}, not about {forecast:.6g}: {times:,.0f} times the usual error."
            return Finding("anomaly", 0, evidence | {"times_usual_error": times}, message)
        message = f"Read {value:.6g}, far from the earlier readings."
        return Finding("anomaly", 0, evidence | {"times_usual_error": None}, message)

    def absurd(self, value: float) -> Finding | None:
        """Take a reading that the history refused."""
        if not self._opens_episode():
            return None
        evidence = {"value": value, "expected": None, "times_usual_error": None}
        return Finding("anomaly", 0, evidence, f"Read {value:.6g}, absurdly far from the earlier readings.")

    def begin_regime(self) -> None:
        """Forget the errors of the regime that has ended."""
        self._errors, self._fresh, self._bar = np.zeros(0), [], math.inf

    def _opens_episode(self) -> bool:
        calm, self._calm = self._calm, 0
        return calm >= _CALM

    def _review(self, recent: Floats) -> None:
        self._low, self._high = float(np.fmin.reduce(recent)), float(np.fmax.reduce(recent))
        self._errors = np.concatenate([self._errors, self._fresh])[-LIBRARY:]
        self._fresh = []
        count = len(self._errors)
        if count < _FEWEST:
            return
        ordered = np.sort(self._errors)
        self._typical, high, higher = (
            ordered.item(min(int(share * count), count - 3)) for share in (0.5, 0.9, 0.99)
        )
        # Each step from 1 in 10 to 1 in 100 to 1 in 10,000 multiplies a heavy tail by about the same factor.
        growth = min(max(higher / high, 1.5), 4.0) if high else 1.5
        least = 1e-6 * (self._high - self._low)
        self._bar = max(higher * growth**2, 1.5 * ordered.item(-_USUAL_PEAKS), least)
