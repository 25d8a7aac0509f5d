"""Tells a stuck sensor from one that often repeats itself."""

import math

from edmstream.state import Stateful

_RUNS_TO_KNOW_A_STREAM = 30
_SHORTEST_FLATLINE = 12
_MARGIN = 5


class Flatline(Stateful):
    """Judges the current run of equal readings against the stream's earlier runs.

    The yardstick is the second longest run: one stuck episode does not excuse the next, but a habit, such
    as a solar panel's night, is accepted once it has been seen twice.
    """

    def __init__(self) -> None:
        self.stuck = False
        self._value = math.nan
        self._run = self._runs = self._longest = self._second_longest = 0

    def update(self, value: float) -> bool:
        """Take a finite reading, and say whether the sensor is stuck."""
        if value == self._value:
            self._run += 1
            limit = max(_SHORTEST_FLATLINE, _MARGIN * self._second_longest)
            self.stuck = self._run > limit and self._runs > _RUNS_TO_KNOW_A_STREAM
            return self.stuck
        if self._run > self._second_longest:
            self._second_longest, self._longest = sorted((self._run, self._longest))
        self._value, self._run, self.stuck = value, 1, False
        self._runs += 1
        return False
