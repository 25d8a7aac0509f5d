"""The experts' copy of the history, in which missing readings are filled so that every state is whole."""

import math

import numpy as np

from edmstream.jit import Floats
from edmstream.space.history import LONGEST_GAP, Rows

OBSERVED, FILLED, OTHERS = 0, 1, 2


class Trail(Rows):
    """Channel `OBSERVED` is the target as read, and alone gives outcomes. `FILLED` and the rest give states.

    Rows from `size` on are scratch space, in which iterated forecasts continue the trail.
    """

    def __init__(self, keep: int | None) -> None:
        super().__init__(keep, OTHERS)
        self.low, self.high = math.inf, -math.inf
        self._gap = 0

    def add(self, step: int, readings: list[float], expected: float) -> None:
        """Add a row. A missing target is filled with `expected`, and other channels hold their last value."""
        while len(self.values) <= len(readings):
            self.add_channel()
        self.step = step - 1
        row, values, value = self.add_row(), self.reserve(1), readings[0]
        values[OBSERVED, row] = value
        if value == value:
            if not self.low <= value <= self.high:
                self.low, self.high = min(self.low, value), max(self.high, value)
            if self._gap and expected == expected:
                # Bend the filling to meet this reading, or its error would look like a sudden move.
                gap = min(self._gap, LONGEST_GAP, row)
                values[FILLED, row - gap : row] += (value - expected) * np.arange(1, gap + 1) / (gap + 1)
            self._gap = 0
        else:
            self._gap += 1
            value = expected
        values[FILLED, row] = value
        if len(values) > OTHERS:
            others = readings[1:] + [math.nan] * (len(values) - 1 - len(readings))
            if row and math.isnan(sum(others)):
                held = values[OTHERS:, row - 1].tolist()
                others = [new if new == new else old for new, old in zip(others, held, strict=True)]
            values[OTHERS:, row] = others

    def reserve(self, rows: int) -> Floats:
        """The values, with room for that many scratch rows."""
        if self.size + rows > len(self.steps):
            self._allocate(self.size + rows + self.size // 4 + LONGEST_GAP)
        return self.values

    def recent(self, rows: int) -> Floats:
        """The filled target over the latest rows."""
        return self.values[FILLED, max(0, self.size - rows) : self.size]

    def limits(self, ahead: int, slack: float = 1.0) -> tuple[float, float]:
        """Bounds that no sane forecast passes: the range seen, `slack` of it more, and room for a trend."""
        margin = (self.high - self.low) * (slack + 3 * ahead / self.size)
        return self.low - margin, self.high + margin

    def confine(self, forecasts: list[float]) -> list[float]:
        """The forecasts, within `limits`."""
        low, high = self.limits(len(forecasts))
        return [low if value < low else high if value > high else value for value in forecasts]

    def excerpt(self, start: int, stop: int) -> "Trail":
        """A copy of some rows."""
        copy = Trail(self.keep)
        copy.values, copy.steps = self.values[:, start:stop].copy(), self.steps[start:stop].copy()
        copy.size, copy.step = stop - start, int(copy.steps[-1])
        copy.low, copy.high = self.low, self.high
        return copy
