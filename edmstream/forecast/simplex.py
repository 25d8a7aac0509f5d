"""Simplex projection: the weighted mean of what followed the nearest states."""

import math

import numpy as np

from edmstream.forecast.textbook import PerChannel, Textbook, with_outcomes
from edmstream.jit import Floats, Ints, kernel

NEAREST_FLOOR = 1e-9  # of the target's spread: nearer than this is an exact match


class Simplex(Textbook):
    """Forecast from what followed the states most like the present one.

    Each step ahead is forecast directly, as the mean of the neighbours' outcomes weighted by
    exp(-d / d_nearest) (Sugihara and May 1990). With ``k=1`` this is Lorenz's method of analogues.

    Parameters
    ----------
    E
        Lags of each channel in a state. A mapping such as ``{"target": 3, "pressure": 1}`` sets it by
        channel, and leaves out the channels it does not name.
    tau
        Steps between lags. A mapping sets it by channel, 1 where not named.
    k
        Neighbours. None is one more than the coordinates of a state.
    exclusion
        States within this many steps of the present are not neighbours.
    capacity
        The library keeps the states of this many latest steps. None keeps all.
    scale
        Whether to divide each channel by its own spread.

    Examples
    --------
    >>> model = Simplex(E=2)
    >>> model.learn_many([1, 2, 3] * 5)
    >>> model.forecast(4)
    [1.0, 2.0, 3.0, 1.0]
    >>> model.explain().neighbours
    [11, 8, 5]
    """

    def __init__(
        self,
        E: PerChannel = 3,
        tau: PerChannel = 1,
        k: int | None = None,
        exclusion: int = 0,
        capacity: int | None = 100_000,
        scale: bool = True,
    ) -> None:
        super().__init__(E, tau, k, exclusion, capacity, scale)

    def _from_neighbours(self, found: int, k: int, channel: int, result: Floats) -> bool:
        history, index = self._history, self._index
        return project(
            history.values, channel, history.steps, history.size, index.rows, index.squares, found, k,
            NEAREST_FLOOR * history.scales[0], result,
        )  # fmt: skip

    def _weigh(self, distances: Floats) -> Floats:
        return simplex_weights(distances, NEAREST_FLOOR * self._history.scales[0])


@kernel
def simplex_weights(distances: Floats, floor: float) -> Floats:
    """exp(-d / d_nearest) for distances in order, with d_nearest no less than `floor`."""
    weights = np.empty(len(distances))
    for i in range(len(distances)):
        weights[i] = math.exp(-distances[i] / max(distances[0], floor, 1e-300))
    return weights


@kernel
def weighted_moments(outcomes: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean and standard deviation, or NaN if there are no outcomes."""
    if len(outcomes) == 0:
        return math.nan, math.nan
    total = shift = spread = 0.0
    for i in range(len(outcomes)):
        total += weights[i]
        shift += weights[i] * (outcomes[i] - outcomes[0])
    mean = outcomes[0] + shift / total
    for i in range(len(outcomes)):
        spread += weights[i] * (outcomes[i] - mean) ** 2
    return mean, math.sqrt(spread / total)


@kernel
def project(
    values: Floats,
    channel: int,
    steps: Ints,
    size: int,
    rows: Ints,
    squares: Floats,
    found: int,
    k: int,
    floor: float,
    result: Floats,
) -> bool:
    """Fill `result` with forecasts and spreads, and say whether every step ahead had `k` neighbours."""
    enough = True
    for step in range(result.shape[1]):
        _, outcomes, distances = with_outcomes(
            values[channel], steps, size, rows, squares, found, k, step + 1
        )
        result[0, step], result[1, step] = weighted_moments(outcomes, simplex_weights(distances, floor))
        enough &= len(outcomes) == k
    return enough
