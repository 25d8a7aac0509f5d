"""The clock of an event feed."""

import math
from datetime import datetime, timedelta
from itertools import accumulate

from edmstream.clock import DECADE, Clock, Reading
from edmstream.times import Time


class EventClock(Clock):
    """Makes each event one step, whose value is the wait since the event before.

    Waits are in seconds, or in the unit of bare numbers.
    """

    def __init__(self) -> None:
        super().__init__()
        self._events = 0
        self._waited = 0.0

    @property
    def step_seconds(self) -> float:
        """The mean wait so far, or 0 while it is unknown."""
        return self.step / self._second

    def targets(self, time: Time | None, forecasts: list[float]) -> list[Time]:
        """When each of the coming events is expected."""
        if time is None or math.isnan(sum(forecasts)):
            return []
        if not isinstance(time, datetime):
            return [time + wait for wait in accumulate(forecasts)]
        try:
            return [time + timedelta(seconds=wait) for wait in accumulate(forecasts)]
        except OverflowError:
            return []

    def _is_far(self, jump: float, tick: float) -> bool:
        # Long quiet spells are usual between events, so only a leap of years is suspect.
        return not 0 <= jump <= DECADE * self._second and super()._is_far(jump, tick)

    def _move(self, new_spacing: float | None) -> None:
        super()._move(None if self.step else new_spacing)

    def _skip(self, steps: int) -> None:
        """A pause between events is a long wait, not a gap."""

    def _accept(self, reading: Reading) -> None:
        index, tick, _, channels = reading
        wait, self._last = tick - self._last, tick
        if wait > 0:
            self._events += 1
            self._waited += wait
            self.step = self._waited / self._events
        self.due.append((index, tick, wait if self._kind == "numbers" else wait / self._second, channels))
