"""Delay embedding: which lag of which channel each coordinate of a state is, and how much it counts."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edmstream.jit import Floats, Ints, kernel
from edmstream.state import Stateful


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
    paired = len(lags) // 4 * 4  # four coordinates a pass: the work is in loading and storing `out`
    for i in range(0 if paired else len(out)):
        out[i] = 0.0
    for j in range(0, paired, 4):
        a, b = values[channels[j], first - lags[j] :], values[channels[j + 1], first - lags[j + 1] :]
        c, d = values[channels[j + 2], first - lags[j + 2] :], values[channels[j + 3], first - lags[j + 3] :]
        centre = (query[j], query[j + 1], query[j + 2], query[j + 3])
        weight = (weights[j], weights[j + 1], weights[j + 2], weights[j + 3])
        for i in range(len(out)):
            total = (out[i] if j else 0.0) + ((a[i] - centre[0]) * weight[0]) ** 2
            total += ((b[i] - centre[1]) * weight[1]) ** 2
            total += ((c[i] - centre[2]) * weight[2]) ** 2
            out[i] = total + ((d[i] - centre[3]) * weight[3]) ** 2
    for j in range(paired, len(lags)):
        column, middle, factor = values[channels[j], first - lags[j] :], query[j], weights[j]
        for i in range(len(out)):
            out[i] += ((column[i] - middle) * factor) ** 2
