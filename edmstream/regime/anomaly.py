"""Short surprises: a reading far from its forecast, or far outside the range the stream has covered."""

import math

import numpy as np

from edmstream.jit import Floats
from edmstream.regime.finding import Finding
from edmstream.regime.localmap import LIBRARY
from edmstream.state import Stateful

LONGEST_BURST = 48  # readings outside the range for longer than this are a new level

_REVIEW_EVERY = 64
_FEWEST = 48
_CALM = 24  # ordinary readings that end an episode
_USUAL_PEAKS = 8
_EXCUSED = 12
_BUNCHED = 3  # times as often as the regime's episodes have come so far


class Anomalies(Stateful):
    """Raises one finding for each episode of surprising readings, and says which are no evidence of a shift.

    Attributes
    ----------
    burst
        For how many readings the stream has been far outside its range.
    departed
        Whether the latest reading made that too long for a burst.
    excused
        Whether the latest reading is in range, but among the first of an episode. Excuses are rationed, and
        episodes that come far more often than before get none, so that surprises which keep coming do count.
    """

    def __init__(self) -> None:
        self.burst = 0
        self.departed = self.excused = False
        self._low, self._high = math.inf, -math.inf
        self._seen = self._excusing = 0
        self._review_at = _REVIEW_EVERY
        self._ration = float(_EXCUSED)
        self._errors: Floats = np.zeros(0)
        self._fresh: list[float] = []
        self._bar, self._typical, self._usual_peak = math.inf, 0.0, 0.0
        self._calm = _CALM
        self._regime_began = self._episodes = 0
        self._latest_episodes = (-math.inf, -math.inf)

    def judge(self, value: float, forecast: float, series: Floats) -> Finding | None:
        """Take a reading that is not missing, the last of `series`."""
        self._seen += 1
        width = self._high - self._low
        outside = max(value - self._high, self._low - value)
        far = outside > width / 2 > 0 and self._seen > _FEWEST
        self.departed = far and self.burst == LONGEST_BURST
        self.burst = self.burst + 1 if far and not self.departed else 0
        if self.departed or (self._seen >= self._review_at and not far):
            self._review(series[-LIBRARY:])
        elif outside > 0 and not far:
            self._low, self._high = min(self._low, value), max(self._high, value)

        error = abs(value - forecast) if forecast == forecast else outside if far else math.nan
        finding = None
        gross = far and outside > 2 * width
        if error > self._bar or gross:
            if self._opens_episode():
                self._fresh.append(error)
                finding = self._report(value, forecast, series[-LIBRARY:])
        else:
            self._calm += 1
            if error == error and self.burst <= 1:
                self._fresh.append(error)

        self._ration = min(self._ration + 1 / _CALM, _EXCUSED)
        if finding and not far and not self._bunched():
            self._excusing = int(self._ration)
            self._ration -= self._excusing
        self.excused = self._excusing > 0 and not far
        self._excusing -= self._excusing > 0
        return finding if gross or error > self._usual_peak else None

    def absurd(self, value: float) -> Finding | None:
        """Take a reading that the history refused."""
        return _finding(value, math.nan, math.nan) if self._opens_episode() else None

    def begin_regime(self) -> None:
        """Forget the errors of the regime that has ended."""
        self._errors, self._fresh, self._bar = np.zeros(0), [], math.inf
        self._review_at = self._seen + _REVIEW_EVERY
        self._regime_began, self._episodes = self._seen, 0

    def _bunched(self) -> bool:
        """Count an episode, and say whether it and the two before it came unusually close together."""
        first, second = self._latest_episodes
        self._latest_episodes = (second, self._seen)
        self._episodes += 1
        return _BUNCHED * (self._seen - first) / 2 < (self._seen - self._regime_began) / self._episodes

    def _opens_episode(self) -> bool:
        calm, self._calm = self._calm, 0
        return calm >= _CALM

    def _report(self, value: float, forecast: float, recent: Floats) -> Finding | None:
        if np.count_nonzero(recent == value) > len(recent) / 10:  # a switch moving to one of its positions
            return None
        return _finding(value, forecast, abs(value - forecast) / self._typical if self._typical else math.nan)

    def _review(self, recent: Floats) -> None:
        self._low, self._high = float(np.fmin.reduce(recent)), float(np.fmax.reduce(recent))
        self._errors = np.concatenate([self._errors, self._fresh])[-LIBRARY:]
        self._fresh = []
        count = len(self._errors)
        self._review_at = self._seen + max(_REVIEW_EVERY, count // 8)
        if count < _FEWEST:
            return
        ordered = np.sort(self._errors)
        places = (min(int(share * count), count - 3) for share in (0.5, 0.9, 0.99))
        self._typical, high, higher = (ordered.item(place) for place in places)
        # Each step from 1 in 10 to 1 in 100 to 1 in 10,000 multiplies a heavy tail by about the same factor.
        growth = min(max(higher / high, 1.5), 4.0) if high else 1.5
        least = 1e-3 * (self._high - self._low)
        self._bar = max(higher * growth**2, least)
        self._usual_peak = 1.5 * ordered.item(-_USUAL_PEAKS)  # a surprise that has become a habit is no news


def _finding(value: float, forecast: float, times: float) -> Finding:
    evidence = {
        "value": value,
        "expected": forecast if math.isfinite(forecast) else None,
        "times_usual_error": times if math.isfinite(times) else None,
    }
    if not math.isfinite(forecast):
        return Finding(
            "anomaly", 0, evidence, f"Read {value:.6g}, far outside the range of earlier readings."
        )
    size = f", {times:,.0f} times the usual error" if times < 1e6 else ""
    return Finding("anomaly", 0, evidence, f"Read {value:.6g} where {forecast:.6g} was expected{size}.")
