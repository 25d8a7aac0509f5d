"""S-map: a linear map fitted afresh around each state."""

import math

import numpy as np

from edmstream.arguments import require_nonnegative
from edmstream.forecast.base import Explanation
from edmstream.forecast.solver import absorb, finish, fit_neighbours, locality
from edmstream.forecast.textbook import PerChannel, Textbook, with_outcomes
from edmstream.jit import Floats, Ints, fast_kernel, kernel
from edmstream.space.embedding import read_state, squared_distances

_BLOCK = 512


class SMap(Textbook):
    """Forecast with a linear map fitted to the library, nearer states counting for more.

    Rows are weighted by exp(-theta d / mean d), and each step ahead is fitted directly (Sugihara 1994).
    The coefficients are the local Jacobian.

    Parameters
    ----------
    E, tau, exclusion, capacity, scale
        As for `Simplex`.
    theta
        Locality. 0 is one global linear model.
    k
        Neighbours. None is the whole library, whose cost grows with its size.
    ridge
        Penalty on squared coefficients, relative to the weighted variance of the neighbours' coordinates.

    Examples
    --------
    >>> model, y = SMap(E=1, theta=30), 0.3
    >>> for _ in range(500):
    ...     y = 3.9 * y * (1 - y)
    ...     model.learn_one(y)
    >>> abs(model.forecast(1)[0] - 3.9 * y * (1 - y)) < 1e-3
    True
    >>> abs(model.explain().coefficients["target(t)"] - 3.9 * (1 - 2 * y)) < 0.05
    True
    """

    def __init__(
        self,
        E: PerChannel = 3,
        tau: PerChannel = 1,
        theta: float = 2.0,
        k: int | None = None,
        exclusion: int = 0,
        capacity: int | None = 100_000,
        scale: bool = True,
        ridge: float = 0.0,
    ) -> None:
        require_nonnegative("theta", theta)
        require_nonnegative("ridge", ridge)
        self.theta = theta
        self.ridge = ridge
        super().__init__(E, tau, k, exclusion, capacity, scale)

    def _learn(self, at_once: bool = False) -> None:
        if self.k is not None:
            super()._learn(at_once)
        elif self._history.scales is not self._scales:
            self._embed()

    def _project(self, query: Floats | None, horizon: int, channel: int, last: int) -> Floats:
        if self.k is not None:
            return super()._project(query, horizon, channel, last)
        history, index, embedding = self._history, self._index, self._index.embedding
        if query is None:
            read_state(history.values, embedding.channels, embedding.lags, history.size - 1, index.query)
        else:
            index.query[:] = query
        result = np.empty((2, horizon))
        _project_library(
            history.values, embedding.channels, embedding.lags, embedding.weights, index.query, channel,
            history.steps, history.size, index.first, last, float(self.theta), float(self.ridge), result,
        )  # fmt: skip
        return result

    def _from_neighbours(self, found: int, k: int, channel: int, result: Floats) -> bool:
        history, index, embedding = self._history, self._index, self._index.embedding
        return _project_neighbours(
            history.values, embedding.channels, embedding.lags, embedding.weights, index.query, channel,
            history.steps, history.size, index.rows, index.squares, found, k, float(self.theta),
            float(self.ridge), result,
        )  # fmt: skip

    def _neighbours(self, ahead: int) -> tuple[Ints, Floats, Floats]:
        if self.k is not None:
            return super()._neighbours(ahead)
        history, index, embedding = self._history, self._index, self._index.embedding
        squares = np.empty(self._last() + 1 - index.first)
        space = (history.values, embedding.channels, embedding.lags, embedding.weights, index.query)
        squared_distances(*space, index.first, squares)
        order = len(squares) - 1 - np.argsort(squares[::-1], kind="stable")
        whole = int(np.count_nonzero(squares == squares))
        library = (history.values[0], history.steps, history.size)
        return with_outcomes(*library, index.first + order, squares[order], whole, whole, ahead)

    def _weigh(self, distances: Floats) -> Floats:
        weights = np.empty(len(distances))
        locality(distances, float(self.theta), weights)
        return weights

    def _describe(
        self, explanation: Explanation, neighbours: Ints, outcomes: Floats, weights: Floats
    ) -> None:
        embedding, query = self._index.embedding, self._index.query
        fit = np.empty(len(query) + 1)
        fit_neighbours(
            self._history.values, embedding.channels, embedding.lags, embedding.weights, query, neighbours,
            outcomes, weights, float(self.ridge), fit,
        )  # fmt: skip
        explanation.intercept = explanation.forecast - float(fit[1:] @ query)
        explanation.coefficients = dict(zip(explanation.state, fit[1:].tolist(), strict=True))


@kernel
def _project_neighbours(
    values: Floats,
    channels: Ints,
    lags: Ints,
    scales: Floats,
    query: Floats,
    channel: int,
    steps: Ints,
    size: int,
    rows: Ints,
    squares: Floats,
    found: int,
    k: int,
    theta: float,
    ridge: float,
    result: Floats,
) -> bool:
    enough, fit = True, np.empty(len(lags) + 1)
    for step in range(result.shape[1]):
        kept, outcomes, weights = with_outcomes(
            values[channel], steps, size, rows, squares, found, k, step + 1
        )
        result[0, step] = result[1, step] = np.nan
        if locality(weights, theta, weights):
            residual = fit_neighbours(
                values, channels, lags, scales, query, kept, outcomes, weights, ridge, fit
            )
            result[0, step], result[1, step] = fit[0], residual
        enough &= len(kept) == k
    return enough


@kernel
def _project_library(
    values: Floats,
    channels: Ints,
    lags: Ints,
    scales: Floats,
    query: Floats,
    channel: int,
    steps: Ints,
    size: int,
    first: int,
    last: int,
    theta: float,
    ridge: float,
    result: Floats,
) -> None:
    """Fit straight from the history: a lag of consecutive states is a slice of it, and needs no gathering."""
    distances = np.empty(max(0, last + 1 - first))
    for start in range(0, len(distances), _BLOCK):
        part = distances[start : start + _BLOCK]
        squared_distances(values, channels, lags, scales, query, first + start, part)
        for i in range(len(part)):
            part[i] = math.sqrt(part[i])
    every_weight, fit = np.empty(len(distances)), np.empty(len(lags) + 1)
    block = np.empty((len(lags) + 2, _BLOCK))
    for step in range(result.shape[1]):
        weights = every_weight[: max(0, min(len(distances), size - first - step - 1))]
        outcomes = values[channel, first + step + 1 :]
        now, later = steps[first:], steps[first + step + 1 :]
        for i in range(len(weights)):
            known = (outcomes[i] == outcomes[i]) & (later[i] - now[i] == step + 1)
            weights[i] = distances[i] if known else np.nan
        result[0, step] = result[1, step] = np.nan
        if not locality(weights, theta, weights):
            continue
        heavy = 0
        while weights[heavy] == 0:
            heavy += 1
        triangle = np.zeros((len(block), len(block)))
        for start in range(heavy, len(weights), _BLOCK):
            part = weights[start : start + _BLOCK]
            for i in range(len(part)):
                block[0, i] = part[i]
            for j in range(len(lags)):
                _weigh(
                    values[channels[j], first + start - lags[j] :], query[j], scales[j], part, block[j + 1]
                )
            _weigh(outcomes[start:], outcomes[heavy], 1.0, part, block[-1])
            absorb(triangle, block, len(part))
        result[1, step] = finish(triangle, ridge, outcomes[heavy], scales, fit)
        result[0, step] = fit[0]


@fast_kernel
def _weigh(column: Floats, centre: float, scale: float, weights: Floats, out: Floats) -> None:
    for i in range(len(weights)):
        weighted = (column[i] - centre) * scale * weights[i]
        out[i] = weighted if weights[i] > 0 else 0.0
