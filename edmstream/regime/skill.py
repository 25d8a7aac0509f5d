"""How well the latest forecasts matched their outcomes."""

import math

import numpy as np

from edmstream.jit import Floats, fast_kernel
from edmstream.state import Stateful


class WindowedSkill(Stateful):
    """Scores of the last `window` forecasts whose outcome is known.

    Each update scores the window afresh. Running sums would be no faster, and one spike would
    corrupt them for good.

    Examples
    --------
    >>> skill = WindowedSkill(window=3)
    >>> for outcome, forecast in [(0.0, 9.0), (2.0, 1.0), (4.0, 3.0), (6.0, 5.0)]:
    ...     skill.update(outcome, forecast)
    >>> [round(score, 9) for score in skill.scores]  # rho, MAE, RMSE, skill
    [1.0, 1.0, 1.0, 0.75]
    """

    def __init__(self, window: int) -> None:
        self.scores = (math.nan,) * 4
        self._pairs = np.zeros((3, window))
        self._count = 0
        self._previous = math.nan

    def update(self, outcome: float, forecast: float) -> None:
        """Score one step. Persistence forecasts the last outcome that was not missing."""
        if math.isfinite(outcome):
            if math.isfinite(forecast - self._previous):
                self.scores = _add_and_score(self._pairs, self._count, outcome, forecast, self._previous)
                self._count += 1
            self._previous = outcome


@fast_kernel
def _add_and_score(
    pairs: Floats, earlier: int, outcome: float, forecast: float, persistence: float
) -> tuple[float, float, float, float]:
    window = pairs.shape[1]
    slot, count = earlier % window, min(earlier + 1, window)
    pairs[0, slot], pairs[1, slot], pairs[2, slot] = outcome, forecast, outcome - persistence
    outcome_sum = forecast_sum = outcome_squares = forecast_squares = products = 0.0
    absolute = squared = persistence_squared = 0.0
    for i in range(count):
        # Measured from a point of the window, so that a large offset costs no digits.
        seen, foreseen = pairs[0, i] - outcome, pairs[1, i] - forecast
        error = pairs[0, i] - pairs[1, i]
        outcome_sum += seen
        forecast_sum += foreseen
        outcome_squares += seen * seen
        forecast_squares += foreseen * foreseen
        products += seen * foreseen
        absolute += abs(error)
        squared += error * error
        persistence_squared += pairs[2, i] * pairs[2, i]
    spreads = math.sqrt(outcome_squares - outcome_sum * outcome_sum / count) * math.sqrt(
        forecast_squares - forecast_sum * forecast_sum / count
    )
    covariance = products - outcome_sum * forecast_sum / count
    rho = max(-1.0, min(1.0, covariance / spreads)) if spreads > 0 else math.nan
    skill = 1 - squared / persistence_squared if persistence_squared > 0 else math.nan
    return rho, absolute / count, math.sqrt(squared / count), skill
