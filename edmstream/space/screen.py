"""Keeps overload codes and other absurd readings of one channel out of the history."""

import math

from edmstream.jit import Floats
from edmstream.state import Stateful

ABSURD = 1e3  # this many times the range seen, beyond that range
CONFIRMATIONS = 3
OVERLOAD = 1e30  # instruments send 9.9e37 for as long as they are overloaded: repeats confirm nothing
LARGEST = 1e100  # sums of squares must stay finite
_FEWEST_TO_JUDGE = 8
_FEWEST_TO_REVIEW = 32


class Screen(Stateful):
    """The range a channel has covered, and the latest readings absurdly far outside it."""

    def __init__(self) -> None:
        self.low = math.inf
        self.high = -math.inf
        self.count = 0
        self.doubted: list[tuple[int, float]] = []

    def is_familiar(self, value: float) -> bool:
        """Whether `value` counts without more ado. Any other goes to `admit`."""
        if self.low <= value <= self.high and not self.doubted:
            self.count += 1
            return True
        return False

    def admit(self, value: float, row: int) -> bool:
        """Whether `value` counts. If it confirms earlier doubted readings, they stay in `doubted`."""
        if not abs(value) <= LARGEST:
            return False
        if self.count >= _FEWEST_TO_JUDGE and self._is_absurd(value):
            if abs(value) >= OVERLOAD:
                return False
            same_side = [entry for entry in self.doubted if (entry[1] > self.high) == (value > self.high)]
            self.doubted = [*same_side, (row, value)]
            if len(self.doubted) < CONFIRMATIONS:
                return False
        else:
            self.doubted = []
        self.low = min(self.low, value, *(doubted for _, doubted in self.doubted))
        self.high = max(self.high, value, *(doubted for _, doubted in self.doubted))
        self.count += 1
        return True

    def review(self, ordered: Floats) -> bool:
        """Narrow the range if the sorted readings hold a stray that came before there was a range.

        Returns whether it did, in which case readings outside the range no longer count.
        """
        strays = CONFIRMATIONS - 1
        if len(ordered) < _FEWEST_TO_REVIEW:
            return False
        low, high = ordered[strays], ordered[-1 - strays]
        margin = ABSURD * (high - low)
        if margin == 0 or (low - margin <= ordered[0] and ordered[-1] <= high + margin):
            return False
        kept = ordered[(low - margin <= ordered) & (ordered <= high + margin)]
        self.low, self.high = float(kept[0]), float(kept[-1])
        return True

    def _is_absurd(self, value: float) -> bool:
        # A constant channel has no range, so its level stands in. At level 0 nothing gives a scale.
        margin = ABSURD * (self.high - self.low or abs(self.high)) or OVERLOAD
        return not self.low - margin <= value <= self.high + margin
