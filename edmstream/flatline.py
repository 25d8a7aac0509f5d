"""Tells a stuck sensor from one that often repeats itself."""

import math

from edmstream.state import Stateful

_RUNS_TO_KNOW_A_STREAM = 30
_SHORTEST_FLATLINE = 12
_SHORTEST_AT_A_BOUND = 60
_MARGIN = 5


class Flatline(Stateful):
    """Judges the current run of equal readings against the stream's earlier runs.

    The yardstick is the second longest run: one stuck episode does not excuse the next, but a habit, such
    as a solar panel's night, is accepted once it has been seen twice. A signal that has paused at its lowest
    or highest value has a floor or a ceiling there, and may rest on it for longer.
    """

    def __init__(self) -> None:
        self.stuck = False
        self._value = self._floor = self._ceiling = math.nan
        self._lowest, self._highest = math.inf, -math.inf
        self._run = self._runs = self._longest = self._second_longest = 0

    def update(self, value: float) -> bool:
        """Take a finite reading, and say whether the sensor is stuck."""
        if value == self._value:
            self._run += 1
            shortest = _SHORTEST_AT_A_BOUND if value in (self._floor, self._ceiling) else _SHORTEST_FLATLINE
            limit = max(shortest, _MARGIN * self._second_longest)
            self.stuck = self._run > limit and self._runs > _RUNS_TO_KNOW_A_STREAM
            return self.stuck
        if self._run > self._second_longest:
            self._second_longest, self._longest = sorted((self._run, self._longest))
        if self._run > 1 and not self.stuck:
            if self._value == self._lowest:
                self._floor = self._value
            if self._value == self._highest:
                self._ceiling = self._value
        if value < self._lowest:
            self._lowest = value
        if value > self._highest:
            self._highest = value
        self._value, self._run, self.stuck = value, 1, False
        self._runs += 1
        return False
