"""Turns stamped readings into evenly spaced steps."""

import math
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from typing import Literal, TypeAlias

from dateutil.relativedelta import relativedelta

from edmstream.cadence import MONTH, Cadence
from edmstream.state import Stateful
from edmstream.times import Duration, Time, counted, epoch_units, largest_unit, seconds

Channels: TypeAlias = dict[str, float] | None
# Index, tick (NaN without a stamp), value, channels. A tick is a microsecond, or the unit of a bare number.
Reading: TypeAlias = tuple[int, float, float, Channels]
Refusal: TypeAlias = Literal["late", "held"]

FAR_AHEAD = 100  # steps; a wrong stamp nearer than this makes at most that many later ones late
FAR_BEHIND = 1000
_IRREGULAR_GAP = 20
DECADE = 120 * MONTH
_EPOCH = datetime(1970, 1, 1)
_AWARE_EPOCH = _EPOCH.replace(tzinfo=timezone(timedelta()))
_MICROSECOND = timedelta(microseconds=1)
_HOUR = 3.6e9


class Clock(Stateful):
    """Places each reading on a grid of steps.

    `place` leaves in `due` what the reading released, oldest first: readings to learn, each one step, and
    between them counts of missing steps. `note` says in words what was unusual, if anything was.
    """

    _derived = ("_stride",)

    def __init__(self, every: Duration | float | None = None) -> None:
        number = float(every) if isinstance(every, int | float) and 0 < every < math.inf else 0.0
        self._every_is_number = bool(number)
        self.every = 0.0 if every is None else number or seconds(every, "every")
        self.step = 0.0  # in ticks; 0 until known
        self.due: list[Reading | int] = []
        self.note: str | None = None
        self.averaging = False
        self._kind = ""
        self._second = 1.0
        self._cadence = Cadence(0.0)
        self._last = self._grid = math.nan  # the last stamp accepted, and where its step lay without jitter
        self._suspects: list[Reading] = []
        self._strays = 0
        self._open: _Average | None = None
        self._derive()

    def _derive(self) -> None:
        self._stride = timedelta(microseconds=0 if self._kind == "numbers" else self.step)

    @property
    def step_seconds(self) -> float:
        """The length of a step, or 0 while it is unknown."""
        return self.step / self._second or self.every

    def describe_step(self) -> str:
        """The length of a step, in words."""
        months = self._cadence.months
        return counted(months, "month") if months and not self.every else self._describe(self.step)

    def has_passed(self, time: Time) -> bool:
        """Whether the stream has already reached `time`."""
        return self._tick(time) <= self._last

    def take_over(self, old: "Clock") -> None:
        """Go on from the rate and last stamp of `old`. An interval that it was still averaging is lost."""
        self._kind, self._second, self._cadence = old._kind, old._second, old._cadence
        self._last, self._grid = old._last, old._grid
        self._suspects, self._strays = old._suspects, old._strays
        if self._kind:
            self._follow_cadence()

    def place(self, index: int, time: Time | None, value: float, channels: Channels) -> Refusal | None:
        """Take a reading, and say why it released nothing, if so."""
        tick = math.nan if time is None else self._tick(time)
        reading = (index, tick, value, channels)
        self.note = None
        self.due = []
        if time is None:
            self._place_unstamped(reading)
        elif self._is_far(tick - self._last, tick):
            self._suspect(reading)
        elif tick <= self._last:
            self.note = (
                f"stamped no later than the reading at {self.time_of(self._last, time)}, so not learned"
            )
            if tick < self._last and not self._cadence.spacing:
                self.note += "; is the feed sorted newest first?"
            return "late"
        else:
            if self._strays:
                self._suspects, self._strays = [], 0
            self._accept(reading)
        return None if self.due else "held"

    def targets(self, time: Time | None, forecasts: list[float]) -> list[Time]:
        """The time that each forecast is for, just after the reading stamped `time`."""
        if time is None or not self.step:
            return []
        count = len(forecasts)
        if self._open:
            time = self.time_of((self._open.number - 1) * self.step, time)
        if not isinstance(time, datetime):
            step = int(self.step) if isinstance(time, int) and self.step.is_integer() else self.step
            return [time + ahead * step for ahead in range(1, count + 1)]
        try:
            if self._cadence.months and not self.every:
                months, day = self._cadence.months, 31 if (time + timedelta(1)).day == 1 else None
                return [time + relativedelta(months=(n + 1) * months, day=day) for n in range(count)]
            if count == 1:
                return [time + self._stride]
            return [time + ahead * self._stride for ahead in range(1, count + 1)]
        except (OverflowError, ValueError):  # past the year 9999
            return []

    def time_of(self, tick: float, like: Time) -> Time:
        """`tick` as a time of the same form as `like`."""
        if not isinstance(like, datetime):
            return int(tick) if isinstance(like, int) and tick.is_integer() else tick
        return like + timedelta(microseconds=tick - self._tick(like))

    def _tick(self, time: Time) -> float:
        if not isinstance(time, datetime):
            kind, tick = "numbers", float(time)
        elif time.tzinfo is None:
            kind, tick = "datetimes without an offset", (time - _EPOCH) / _MICROSECOND
        else:
            kind, tick = "datetimes with an offset", (time - _AWARE_EPOCH) / _MICROSECOND
        if kind != self._kind:
            if self._kind:
                raise ValueError(f"this stream's times are {self._kind}, and {time} is not one")
            self._kind = kind
            self._restart_cadence(tick)
        return tick

    def _ticks_per_second(self, tick: float) -> float:
        return epoch_units(tick) if self._kind == "numbers" else 1e6

    def _restart_cadence(self, tick: float) -> None:
        self._second = self._ticks_per_second(tick)
        self._cadence = Cadence(0.0 if self._kind == "numbers" else self._second)
        self._follow_cadence()

    def _follow_cadence(self) -> None:
        in_ticks = self._every_is_number and self._kind == "numbers"
        every = self.every * (1.0 if in_ticks else self._second)
        self.step = every or self._cadence.spacing
        self.averaging = self._cadence.spacing < 0.75 * every
        self._derive()

    def _is_far(self, jump: float, tick: float) -> bool:
        step = self.step
        if 0 <= jump <= 10 * step:
            return False
        if abs(jump) > DECADE * max(self._second, self._ticks_per_second(tick)):
            return True
        return step > 0 and (
            jump > FAR_AHEAD * step or jump < -FAR_BEHIND * step or self._is_autumn(jump, tick)
        )

    def _is_autumn(self, jump: float, tick: float) -> bool:
        """Whether local time has just repeated an hour of the night, or such a repeat is being confirmed."""
        spacing = self._cadence.spacing
        if self._kind != "datetimes without an offset" or not -_HOUR < jump <= 0 or spacing > _HOUR / 2:
            return False
        first = self._suspects[0][1] if self._suspects else tick
        hour, past = divmod(first % (24 * _HOUR), _HOUR)
        repeats = abs(first + _HOUR - self._last - spacing) < spacing / 2
        return repeats and past < 1.5 * spacing and hour in (23, 0, 1, 2, 3)

    def _suspect(self, reading: Reading) -> None:
        """Hold a reading whose stamp jumped far, and move the clock if it is the third that agrees."""
        self._strays += 1
        suspects = self._suspects = [*self._suspects[-2:], reading]
        intervals = sorted(later[1] - earlier[1] for earlier, later in pairwise(suspects))
        jump = reading[1] - self._last
        if len(intervals) == 2 and intervals[0] > 0:
            familiar, even = intervals[1] <= FAR_AHEAD * self.step, intervals[1] <= 2 * intervals[0]
            # Uneven stamps will do after a likely pause or ten strays, or bursts would be held for ever.
            if familiar or even or 0 < jump < DECADE * self._second or self._strays >= 10:
                self._move(intervals[0] if not self.step or (even and not familiar) else None)
                return
        self.note = (
            f"stamped {self._describe(jump)} {'ahead' if jump > 0 else 'back'}: held until later stamps agree"
        )

    def _move(self, new_spacing: float | None) -> None:
        suspects, self._suspects, self._strays = self._suspects, [], 0
        first = suspects[0][1]
        jump = first - self._last
        self._close()
        if new_spacing:
            self._restart_cadence(first)
            self._cadence.add(new_spacing)
            self._follow_cadence()
        self._skip(round(jump / self.step) - 1)
        self._last = self._grid = math.nan
        for reading in suspects:
            self._accept(reading)
        self.note = f"the clock moved {self._describe(jump)} {'ahead' if jump > 0 else 'back'}"
        if new_spacing:
            self.note += f", and a step is now {self.describe_step()}"

    def _place_unstamped(self, reading: Reading) -> None:
        if self._open:
            self._open.add(reading)
        else:
            self._grid += self.step
            self.due.append(reading)

    def _accept(self, reading: Reading) -> None:
        tick, cadence, earlier_step = reading[1], self._cadence, self.step
        interval, self._last = tick - self._last, tick
        if interval > 0:
            spacing = cadence.spacing
            if cadence.add(interval):
                self.note = f"readings now come every {self._describe(cadence.spacing)}"
            if cadence.spacing != spacing:
                self._follow_cadence()
        if self.averaging:
            self._average(reading)
            return
        if self._open:
            self._close()
        elapsed, self._grid = tick - self._grid, tick
        if elapsed != self.step and earlier_step and not math.isnan(elapsed):
            self._skip(self._count_steps(elapsed / self.step, interval / self.step) - 1)
        self.due.append(reading)

    def _count_steps(self, from_grid: float, from_last: float) -> int:
        """How many steps a stamp has moved on. The grid follows a quarter of its jitter."""
        cadence = self._cadence
        steps = max(1, round(from_grid)) if from_last >= 1.5 else 1
        jitter = from_grid - steps
        if cadence.irregular and not self.every:
            return steps if steps > _IRREGULAR_GAP else 1
        if not cadence.settled:
            return steps if self.every or steps > 3 or abs(jitter) < 0.07 else 1
        if abs(jitter) < 0.5:
            self._grid -= 0.75 * jitter * self.step
        return steps

    def _average(self, reading: Reading) -> None:
        number = math.floor(reading[1] / self.step + 1e-9)
        if self._open and self._open.number != number:
            empty = number - self._open.number - 1
            self._close()
            self._skip(empty)
        self._open = self._open or _Average(number, reading[0])
        self._open.add(reading)
        self._grid = reading[1]

    def _close(self) -> None:
        if self._open:
            self.due.append(self._open.result(self.step))
            self._open = None

    def _skip(self, steps: int) -> None:
        if steps > 0:
            self.due.append(min(steps, 2**40))
            self.note = self.note or f"a gap of {counted(steps, 'step')}, taken as missing"

    def _describe(self, ticks: float) -> str:
        if self._kind == "numbers":
            return f"{abs(ticks):g}"
        length = abs(ticks) / self._second
        name, unit = ("year", 12 * MONTH) if length > 11.9 * MONTH else largest_unit(length)
        return counted(length / unit, name)


class _Average(Stateful):
    """The readings of one interval of the clock, as running means that leave out missing values."""

    def __init__(self, number: int, index: int) -> None:
        self.number = number
        self._index = index
        self._means: dict[str | None, tuple[float, int]] = {}

    def add(self, reading: Reading) -> None:
        values: list[tuple[str | None, float]] = [(None, reading[2]), *(reading[3] or {}).items()]
        for name, value in values:
            if math.isfinite(value):
                mean, count = self._means.get(name, (0.0, 0))
                self._means[name] = (mean + (value - mean) / (count + 1), count + 1)

    def result(self, step: float) -> Reading:
        channels = {name: mean for name, (mean, _) in self._means.items() if name is not None}
        return (self._index, self.number * step, self._means.get(None, (math.nan,))[0], channels or None)
