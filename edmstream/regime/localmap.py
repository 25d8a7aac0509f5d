"""The watch's own S-map: the local Jacobian, and a forecast that the latest readings had no part in."""

import math

import numpy as np

from edmstream.forecast.solver import finish, fold_neighbours
from edmstream.jit import Floats, Ints, kernel
from edmstream.space.embedding import Embedding
from edmstream.space.history import Rows
from edmstream.space.index import NeighbourIndex
from edmstream.state import Stateful

LIBRARY = 4096  # readings of a regime that new ones are compared with
LAGS = 5

_EMBARGO = 192  # the latest readings stay out of the library, or a change would be learned before it was seen
_LAG_DECAY = 0.9
_RIDGE = 1e-4
_BORROWED = 128
_STEADIED_OVER = 128


class LocalMap(Stateful):
    """An S-map on `LAGS` lags of the target and the latest value of each of `others`.

    Attributes
    ----------
    fit
        The forecast of the next reading, then the slopes. NaN if the state is not whole.
    jacobian
        The slopes, drawn towards their running mean as far as their scatter is only estimation noise.
    spread
        The error to expect of that forecast, which grows as the state lies outside its neighbours.
    """

    def __init__(self, history: Rows, others: list[int], scales: list[float]) -> None:
        self.history = history
        self.embedding = Embedding([(0, lag) for lag in range(LAGS)] + [(channel, 0) for channel in others])
        self.index = NeighbourIndex(history, self.embedding, LIBRARY)
        self.k = 36 + 3 * len(others)
        self.fit: Floats = np.full(len(self.embedding) + 1, np.nan)
        self.jacobian: Floats = np.full(len(self.embedding), np.nan)
        self.spread = math.nan
        self._usual: Floats = np.zeros(len(self.embedding) + 3)  # mean slopes, count, scatter, noise
        self.rescale(scales)

    def rescale(self, scales: list[float]) -> None:
        """Weigh channels by their spreads, so that all the others together count as one lag."""
        others = len(self.embedding) - LAGS
        shares = [_LAG_DECAY**lag for lag in range(LAGS)] + [(others + 1) ** -0.5] * others
        self.embedding.weights = self.embedding.equalising_weights(scales) * shares

    def fit_at(self, row: int, age: int) -> None:
        """Fit at the state in `row`, of a regime `age` rows old. A young one borrows from the one before."""
        index, embedding = self.index, self.embedding
        first = row - max(age - LAGS, _BORROWED)
        found = index.search(self.k, row - 1 - min(_EMBARGO, age // 3), None, first, row)
        space = (self.history.values, embedding.channels, embedding.lags, embedding.weights, index.query)
        self.spread = _fit(*space, index.rows, index.squares, found, self.fit, self._usual, self.jacobian)


@kernel
def _fit(
    values: Floats,
    channels: Ints,
    lags: Ints,
    scales: Floats,
    query: Floats,
    rows: Ints,
    squares: Floats,
    found: int,
    fit: Floats,
    usual: Floats,
    jacobian: Floats,
) -> float:
    size = len(lags) + 2
    total = 0.0
    for i in range(found):
        total += math.sqrt(squares[i])
    known, outcomes, weights = np.empty(found, np.int64), np.empty(found), np.empty(found)
    count = 0
    for i in range(found):
        known[count], outcomes[count] = rows[i], values[0, rows[i] + 1]
        weights[count] = math.exp(-0.5 * math.sqrt(squares[i]) * found / total) if total else 1.0
        count += outcomes[count] == outcomes[count]
    if count < size + 8:
        fit[0] = np.nan
        for j in range(len(lags)):
            fit[j + 1] = jacobian[j] = np.nan
        return math.nan
    triangle = fold_neighbours(values, channels, lags, scales, query, known[:count], outcomes, weights)
    residual = finish(triangle, _RIDGE, outcomes[0], scales, fit)
    freedom = count - size + 1
    noise = 0.0
    for j in range(1, size - 1):
        noise += _inflation(triangle, j, weights) * residual**2 / freedom
    _steady(fit, scales, noise, usual, jacobian)
    # Coordinates are centred on the query, so its leverage is the intercept's.
    return residual * math.sqrt((count + _inflation(triangle, 0, weights)) / freedom)


@kernel
def _inflation(triangle: Floats, coefficient: int, scratch: Floats) -> float:
    """A coefficient's variance, in units of that of the outcomes' weighted mean."""
    total = 0.0
    for j in range(coefficient, len(triangle) - 1):
        rest = triangle[0, 0] if j == coefficient else 0.0
        for i in range(coefficient, j):
            rest -= triangle[i, j] * scratch[i]
        scratch[j] = rest / triangle[j, j] if triangle[j, j] else 0.0
        total += scratch[j] ** 2
    return total


@kernel
def _steady(fit: Floats, scales: Floats, noise: float, usual: Floats, jacobian: Floats) -> None:
    """Shrink the slopes. Left alone, their noise would lift a stable stream's eigenvalue above 1."""
    usual[-3] += 1
    rate, scatter = 1 / min(usual[-3], _STEADIED_OVER), 0.0
    for j in range(len(jacobian)):
        scatter += ((fit[j + 1] - usual[j]) / scales[j]) ** 2 if scales[j] else 0.0
        usual[j] += rate * (fit[j + 1] - usual[j])
    usual[-2] += rate * (scatter - usual[-2])
    usual[-1] += rate * (noise - usual[-1])
    kept = 1 - usual[-1] / usual[-2] if usual[-2] > usual[-1] else 0.0
    for j in range(len(jacobian)):
        jacobian[j] = usual[j] + kept * (fit[j + 1] - usual[j])


@kernel
def dominant_modulus(jacobian: Floats) -> float:
    """The largest modulus among the eigenvalues of the companion matrix of the target's lag coefficients.

    It is the growth rate of the matrix's powers, which are found by squaring z modulo its polynomial.
    """
    power, square = np.zeros(LAGS), np.empty(2 * LAGS - 1)
    power[1] = 1.0
    log_modulus, exponent = 0.0, 1.0
    for _ in range(20):
        for i in range(2 * LAGS - 1):
            square[i] = 0.0
        for i in range(LAGS):
            for j in range(LAGS):
                square[i + j] += power[i] * power[j]
        for i in range(2 * LAGS - 2, LAGS - 1, -1):
            for j in range(1, LAGS + 1):
                square[i - j] += square[i] * jacobian[j - 1]
        norm = 0.0
        for i in range(LAGS):
            norm += abs(square[i])
        if norm == 0:  # early, every eigenvalue is 0; late, a repeated one has cancelled to the last bit
            return math.exp(log_modulus) if exponent > LAGS else 0.0
        for i in range(LAGS):
            power[i] = square[i] / norm
        exponent *= 2
        log_modulus += math.log(norm) / exponent
    return math.exp(log_modulus)
