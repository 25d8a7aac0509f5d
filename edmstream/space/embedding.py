"""Delay embedding: which lag of which channel each coordinate of a state is, and how much it counts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edmstream.jit import Floats, Ints, kernel
from edmstream.lanes import LANES, Lanes, load, repeated, store
from edmstream.state import Stateful

# For each coordinate: its place in the flattened values at row 0, the query's value, and its weight.
_Terms = tuple[tuple[int, float, float], ...]


class Embedding(Stateful):
    """Coordinates as (channel, lag) pairs. A coordinate's difference is multiplied by its weight.

    `weights` may be replaced by a new array at any time, but not changed in place.
    """

    def __init__(self, coordinates: Iterable[tuple[int, int]], weights: Iterable[float] | None = None):
        channels, lags = zip(*coordinates, strict=True)
        self.channels: Ints = np.array(channels, np.int64)
        self.lags: Ints = np.array(lags, np.int64)
        self.weights: Floats = np.ones(len(lags)) if weights is None else np.fromiter(weights, float)
        self.span = int(max(lags))

    def __len__(self) -> int:
        return len(self.lags)

    def states(self, values: Floats, rows: Ints | int) -> Floats:
        """The state at each of `rows`, none of which may be below `span`."""
        states: Floats = values[self.channels, np.asarray(rows)[..., None] - self.lags]
        return states

    def is_whole(self, values: Floats) -> NDArray[np.bool_]:
        """For each row, whether its state has no missing value."""
        whole = np.arange(values.shape[1]) >= self.span
        for channel, lag in zip(self.channels, self.lags, strict=True):
            whole &= np.roll(np.isfinite(values[channel]), lag)
        return whole

    def labels(self, names: Sequence[Any]) -> list[str]:
        """A name such as ``pressure(t-2)`` for each coordinate."""
        pairs = zip(self.channels, self.lags, strict=True)
        return [f"{names[channel]}(t{f'-{lag}' if lag else ''})" for channel, lag in pairs]

    def equalising_weights(self, scales: Sequence[float]) -> Floats:
        """Weights that put each coordinate in the units of the first channel with a spread.

        Other channels with no spread yet get no weight, since any other would depend on their units.
        """
        unit = next((scale for scale in scales if scale), 0.0)
        by_channel = [unit / scale if scale else float(not unit) for scale in scales]
        return np.array(by_channel)[self.channels]


@kernel
def read_state(values: Floats, channels: Ints, lags: Ints, row: int, state: Floats) -> bool:
    """Copy the state at `row` into `state`, and say whether it is whole."""
    whole = True
    for j in range(len(lags)):
        state[j] = values[channels[j], row - lags[j]] if row >= lags[j] else np.nan
        whole &= state[j] == state[j]
    return whole


@kernel
def squared_distance(
    values: Floats, channels: Ints, lags: Ints, weights: Floats, query: Floats, row: int
) -> float:
    """From `query` to the state at `row`; NaN if that is not whole."""
    total = 0.0
    for j in range(len(lags)):
        difference = (values[channels[j], row - lags[j]] - query[j]) * weights[j]
        total += difference * difference
    return total


@kernel
def squared_distances(
    values: Floats, channels: Ints, lags: Ints, weights: Floats, query: Floats, first: int, out: Floats
) -> None:
    """`squared_distance`, bit for bit, for as many rows from `first` on as `out` holds."""
    whole = len(out) - len(out) % LANES
    for j in range(0, len(lags), 4):
        terms = four_terms(values, channels, lags, weights, query, j)
        for i in range(0, whole, LANES):
            store(out, i, add_terms(load(out, i) if j else repeated(0.0), values, first + i, terms))
    for i in range(whole, len(out)):
        out[i] = squared_distance(values, channels, lags, weights, query, first + i)


@kernel
def four_terms(values: Floats, channels: Ints, lags: Ints, weights: Floats, query: Floats, j: int) -> _Terms:
    """Coordinates `j` to `j + 3`, ready for `add_terms`. Any past the last get no weight."""
    last, width = len(lags) - 1, values.shape[1]
    b, c, d = min(j + 1, last), min(j + 2, last), min(j + 3, last)
    return (
        (channels[j] * width - lags[j], query[j], weights[j]),
        (channels[b] * width - lags[b], query[b], weights[b] * (b > j)),
        (channels[c] * width - lags[c], query[c], weights[c] * (c > b)),
        (channels[d] * width - lags[d], query[d], weights[d] * (d > c)),
    )


@kernel
def add_terms(totals: Lanes, values: Floats, row: int, terms: _Terms) -> Lanes:
    """`totals` plus what those coordinates add to the squared distances of the rows from `row` on."""
    for place, centre, weight in terms:
        difference = (load(values, place + row) - centre) * weight
        totals = totals + difference * difference
    return totals
