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

    def _is_far(self, jump: float, tick: float) -> bool:
        return not 0 <= jump <= MOST_HELD * self.step and super()._is_far(jump, tick)

    def _accept(self, reading: Reading) -> None:
        super()._accept(reading)
        self._held = reading

    def _skip(self, steps: int) -> None:
        held = min(steps, MOST_HELD)
        super()._skip(steps - held)
        index, tick, value, channels = self._held
        self.due += [(index, tick + (steps - back) * self.step, value, channels) for back in range(held)][
            ::-1
        ]
        if held > 0:
            self.note = self.note or f"the earlier value was held for {counted(held, 'step')}"
