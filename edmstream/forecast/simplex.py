"""Simplex projection: the weighted mean of what followed the nearest states."""

import math
from itertools import islice, pairwise

import numpy as np

from edmstream.forecast.readings import Readings
from edmstream.forecast.textbook import PerChannel, Textbook, with_outcomes
from edmstream.jit import Floats, Ints, kernel
from edmstream.space.batch import Boxes
from edmstream.space.embedding import Embedding

NEAREST_FLOOR = 1e-9  # of the target's spread: nearer than this is an exact match

# A replay is searched in batches where that is quicker: many readings, few coordinates and few neighbours.
_SMALLEST_BATCH = 2048
_LARGEST_BATCH = 65_536
_LIBRARY_PER_READING = 8
_MOST_COORDINATES = 8
_MOST_NEIGHBOURS = 64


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

    def _replay(self, readings: Readings, forecasts: Floats) -> None:
        while len(forecasts):
            library = self._history.size
            part = forecasts[: min(max(library, _SMALLEST_BATCH), max(library // 2, _LARGEST_BATCH))]
            if (
                len(part) >= max(_SMALLEST_BATCH, library // _LIBRARY_PER_READING)
                and len(self._index.embedding) <= _MOST_COORDINATES
                and self._count() + part.shape[1] <= _MOST_NEIGHBOURS
            ):
                part = part[: self._replay_batch(readings, part)]
            else:
                super()._replay(readings, part)
            forecasts = forecasts[len(part) :]
        self._learn(at_once=True)

    def _replay_batch(self, readings: Readings, forecasts: Floats) -> int:
        """Store the readings, and then forecast each from the rows that it could see. Returns their number.

        A reading that rewrites earlier rows or brings a new channel ends the batch.
        """
        history, index, k = self._history, self._index, self._count()
        origin, revision, channels = history.origin, history.revision, len(history.names)
        # The history drops old rows as it goes, so the batch keeps a table of its own.
        values = np.hstack([history.values[:, : history.size], np.full((channels, len(forecasts)), np.nan)])
        steps = np.pad(history.steps[: history.size], (0, len(forecasts)))
        seen: list[int] = []  # for each reading: its row, and the first and last row of its library
        scalings = {0: (index.embedding.weights, self._floor())}  # by the first reading that has them
        ended = False
        for count, (y, x) in enumerate(islice(readings, len(forecasts))):
            self.latest = history.append(y, x)
            if history.scales is not self._scales:
                self._embed()
                scalings[count] = (index.embedding.weights, self._floor())
            if ended := history.revision != revision or len(history.names) != channels:
                forecasts[count] = self._predict(forecasts.shape[1])[0]
                break
            row, dropped = history.size - 1, history.origin - origin
            values[:, dropped + row], steps[dropped + row] = history.values[:, row], history.steps[row]
            seen += (dropped + row, dropped + index.first, dropped + self._last())
        views = np.array(seen, np.int64).reshape(-1, 3)
        _forecast_batch(values, steps, index.embedding, views, scalings, k, forecasts[: len(views)])
        return len(views) + ended

    def _floor(self) -> float:
        return NEAREST_FLOOR * self._history.scales[0]

    def _from_neighbours(self, found: int, k: int, channel: int, result: Floats) -> bool:
        history, index = self._history, self._index
        return project(
            history.values, channel, history.steps, history.size, index.rows, index.squares, found, k,
            self._floor(), result,
        )  # fmt: skip

    def _weigh(self, distances: Floats) -> Floats:
        return simplex_weights(distances, self._floor())


def _forecast_batch(
    values: Floats,
    steps: Ints,
    embedding: Embedding,
    views: Ints,
    scalings: dict[int, tuple[Floats, float]],
    k: int,
    forecasts: Floats,
) -> None:
    """Fill a row of `forecasts` for each view: a row to forecast from, and the span of its library."""
    whole = embedding.is_whole(values)
    boxes = Boxes(values, embedding, np.flatnonzero(whole))
    forecasts[:] = np.nan
    for start, stop in pairwise([*scalings, len(views)]):
        weights, floor = scalings[start]
        waiting, wanted = start + np.flatnonzero(whole[views[start:stop, 0]]), k + forecasts.shape[1] - 1
        while len(waiting):
            origins = views[waiting, 0]
            rows, squares = boxes.search(origins, wanted, weights, spans=views[waiting, 1:])
            short = _project_each(values, steps, origins, rows, squares, k, floor, waiting, forecasts)
            waiting, wanted = waiting[:short], 2 * wanted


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


@kernel
def _project_each(
    values: Floats,
    steps: Ints,
    origins: Ints,
    rows: Ints,
    squares: Floats,
    k: int,
    floor: float,
    places: Ints,
    forecasts: Floats,
) -> int:
    """`project` from each origin to its place in `forecasts`.

    The places that need more neighbours move to the front. Returns their number.
    """
    result, short = np.empty((2, forecasts.shape[1])), 0
    for i in range(len(origins)):
        enough = project(
            values, 0, steps, origins[i] + 1, rows[i], squares[i], rows.shape[1], k, floor, result
        )
        for step in range(forecasts.shape[1]):
            forecasts[places[i], step] = result[0, step]
        places[short] = places[i]
        short += not enough and rows[i, -1] >= 0
    return short
