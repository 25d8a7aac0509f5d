"""Remembers which reading each recent step came from, so that an alert can name its onset."""

import numpy as np

from edmstream.state import Stateful


class Timeline(Stateful):
    """The step number, index and tick of at least the last `reach` steps that had a reading."""

    def __init__(self, reach: int) -> None:
        self._reach = reach
        self._steps = 0
        self._count = 0
        self._rows = np.zeros((3, 16))

    def add(self, index: int, tick: float) -> None:
        """Count a step that came from the reading `index`."""
        if self._count == self._rows.shape[1]:
            kept = self._rows[:, -self._reach :]
            self._count = kept.shape[1]
            self._rows = np.pad(kept, ((0, 0), (0, self._count // 4)))
        rows, at = self._rows, self._count
        rows[0, at], rows[1, at], rows[2, at] = self._steps, index, tick
        self._count += 1
        self._steps += 1

    def skip(self, steps: int) -> None:
        """Count steps that had no reading."""
        self._steps += steps

    def find(self, age: int) -> tuple[int, float]:
        """The index and tick of the reading `age` steps ago, or of the first after it if that was a gap."""
        at = int(np.searchsorted(self._rows[0, : self._count], self._steps - 1 - age))
        _, index, tick = self._rows[:, min(at, self._count - 1)].tolist()
        return int(index), tick
