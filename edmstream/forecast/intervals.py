"""Intervals calibrated on a forecaster's own past errors (adaptive conformal prediction)."""

import math

import numpy as np

from edmstream.jit import Floats, kernel
from edmstream.state import Stateful

_SCORES = 256  # past errors that each step ahead is ranked against
_MEMORY = 0.03  # rate at which the running error and spread follow
_CORRECTION = 0.02  # rate at which misses raise, and hits lower, the quantile in use

# Columns of a pending forecast, and of each step ahead's tracker.
_FORECAST, _SHAPE, _SIZE, _WIDTH = range(4)
_ERROR, _SPREAD, _OFFSET, _COUNT = range(4)


def checked_level(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1; got {level!r}")
    return float(level)


class Intervals(Stateful):
    """Bounds that hold the outcome `level` of the time, for each of `horizon` steps ahead.

    An error is measured against how hard its state looked (the forecaster's spread) and against recent
    errors. The half-width is a quantile of those ratios, nudged so that the long-run coverage is `level`
    whatever the errors' distribution (Gibbs and Candes 2021).

    Attributes
    ----------
    forecasts, lower, upper
        The latest forecasts, and their bounds.
    """

    def __init__(self, horizon: int, level: float) -> None:
        self.level = checked_level(level)
        self.forecasts, self.lower, self.upper = ([math.nan] * horizon for _ in range(3))
        self._step = 0
        self._pending = np.full((horizon, horizon, 4), np.nan)
        self._trackers = np.zeros((horizon, 4))
        self._scores = np.zeros((horizon, 2, _SCORES))  # in order of arrival, and sorted

    def update(
        self, value: float, forecasts: list[float], spreads: list[float]
    ) -> tuple[list[float], list[float]]:
        """Score earlier forecasts against `value`, and return lower and upper bounds for the new ones."""
        bounds = np.array((forecasts, spreads))
        _update(self._pending, self._trackers, self._scores, self._step, self.level, value, bounds)
        self._step += 1
        self.forecasts, (self.lower, self.upper) = forecasts, bounds.tolist()
        return self.lower, self.upper

    def skip(self, steps: int) -> None:
        """Pass over steps that have neither a value nor forecasts."""
        horizon = len(self._pending)
        self._pending[(self._step + np.arange(min(steps, horizon))) % horizon] = np.nan
        self._step += steps

    def begin_regime(self) -> None:
        """Forget the correction that the errors of the change itself ran up."""
        self._trackers[:, _OFFSET] = 0.0


@kernel
def _update(
    pending: Floats, trackers: Floats, scores: Floats, step: int, level: float, value: float, bounds: Floats
) -> None:
    horizon = len(trackers)
    for ahead in range(horizon):
        due, tracker = pending[step % horizon, ahead], trackers[ahead]
        error = abs(value - due[_FORECAST])
        if error == error:
            _score(error, due, tracker, scores[ahead], level)
        due[_FORECAST] = np.nan
    for ahead in range(horizon):
        forecast, spread, tracker = bounds[0, ahead], bounds[1, ahead], trackers[ahead]
        shape = 1.0
        if spread > 0:
            usual = tracker[_SPREAD] if tracker[_SPREAD] > 0 else spread
            tracker[_SPREAD] = usual + _MEMORY * (min(spread, 10 * usual) - usual)
            shape = 0.2 + 0.8 * spread / usual
        elif spread == 0 and tracker[_SPREAD] > 0:
            shape = 0.2
        size = shape * tracker[_ERROR]
        count = int(min(tracker[_COUNT], _SCORES))
        width = np.nan
        if count:
            rank = (level + tracker[_OFFSET]) * (count + 1) - 1
            width = size * scores[ahead, 1, int(min(max(rank + 0.5, 0), count - 1))]
            width *= 1 + 20 * max(0.0, level + tracker[_OFFSET] - 1)
        entry = pending[(step + ahead + 1) % horizon, ahead]
        entry[_FORECAST], entry[_SHAPE], entry[_SIZE], entry[_WIDTH] = forecast, shape, size, width
        bounds[0, ahead], bounds[1, ahead] = forecast - width, forecast + width


@kernel
def _score(error: float, due: Floats, tracker: Floats, scores: Floats, level: float) -> None:
    if due[_WIDTH] == due[_WIDTH] and (error > 0 or due[_WIDTH] > 0):
        offset = tracker[_OFFSET] + _CORRECTION * ((error > due[_WIDTH]) - (1 - level))
        tracker[_OFFSET] = min(max(offset, -0.5 * level), 1.5 - level)
    usual, seen = tracker[_ERROR], int(tracker[_COUNT])
    if usual > 0:
        tracker[_ERROR] += max(_MEMORY, 1 / (seen + 2)) * (min(error / due[_SHAPE], 10 * usual) - usual)
    else:
        tracker[_ERROR] = error / due[_SHAPE]
    score = error / due[_SIZE] if due[_SIZE] > 0 else 1.0 * (error > 0)
    # No more than 1 - level of errors exceed their mean this many times over: a larger score is an accident.
    score = min(score, 2 / (1 - level))
    arrived, ordered = scores[0], scores[1]
    place = min(seen, _SCORES - 1)
    if seen >= _SCORES:
        while ordered[place] != arrived[seen % _SCORES]:
            place -= 1
    while place > 0 and ordered[place - 1] > score:
        ordered[place] = ordered[place - 1]
        place -= 1
    while place < min(seen, _SCORES - 1) and ordered[place + 1] < score:
        ordered[place] = ordered[place + 1]
        place += 1
    ordered[place] = arrived[seen % _SCORES] = score
    tracker[_COUNT] += 1
