"""The clock of a sensor that publishes only when its value changes."""

import math

from edmstream.clock import Clock, Reading
from edmstream.times import Duration, counted

MOST_HELD = 10_000  # steps; this bounds what one reading can cost


class HoldingClock(Clock):
    """Fills the steps between two readings with the earlier one, where `Clock` would leave them missing."""

    def __init__(self, every: Duration | float | None) -> None:
        super().__init__(every)
        self._held: Reading = (0, math.nan, math.nan, None)

    def take_over(self, old: Clock) -> None:
        super().take_over(old)
        if isinstance(old, HoldingClock):
            self._held = old._held

    def _is_far(self, jump: float, tick: float) -> bool:
        return not 0 <= jump <= MOST_HELD * self.step and super()._is_far(jump, tick)

    def _accept(self, reading: Reading) -> None:
        super()._accept(reading)
        self._held = reading

    def _skip(self, steps: int) -> None:
        held = min(steps, MOST_HELD)
        super()._skip(steps - held)
        index, tick, value, channels = self._held
        for ahead in range(steps - held + 1, steps + 1):
            self.due.append((index, tick + ahead * self.step, value, channels))
        if held > 0:
            self.note = self.note or f"the earlier value was held for {counted(held, 'step')}"
