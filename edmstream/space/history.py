"""The readings of one stream, by channel, with each channel's robust spread."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pandas import NA

from edmstream.jit import Floats, Ints, kernel
from edmstream.space.screen import Screen
from edmstream.state import Stateful

TARGET = "target"
MAX_CHANNELS = 64
LONGEST_GAP = 64

Channels = Mapping[Any, Any]

_FIRST_ROWS = 64
_SCALE_SAMPLE = 16_384
_SCALE_EVERY = 1024
_CENTRAL_90 = 3.29  # standard deviations between a normal distribution's 5th and 95th percentiles


def as_number(value: Any, name: object = "a reading") -> float:
    """A reading as a float, with NaN for None."""
    try:
        return float(value)
    except OverflowError:
        return math.nan
    except (TypeError, ValueError):
        if value is None or value is NA or (isinstance(value, str) and not value.strip()):
            return math.nan
        raise ValueError(f"{name} must be a number or None; got {value!r:.60}") from None


def check_names(names: Sequence[Any]) -> None:
    """Refuse names that a stream's other channels cannot have."""
    if TARGET in names or not all(isinstance(name, str | int) for name in names):
        raise ValueError(f"channel names must be text or whole numbers, and not {TARGET!r}")
    if len(names) >= MAX_CHANNELS:
        raise ValueError(f"a stream has at most {MAX_CHANNELS} channels, the target included")


class Rows(Stateful):
    """A table that grows by one row a step and forgets its oldest rows.

    Attributes
    ----------
    values
        ``values[channel, row]`` for rows below `size`. NaN is missing. The array is replaced as it grows,
        and rows move down when old ones are dropped.
    steps
        The step of each row. Steps jump where a long gap was cut short.
    origin
        How many rows were dropped: ``origin + row`` names a row for good.
    step
        The latest step, counted from 0.
    revision
        Rises whenever an earlier row is rewritten.
    """

    def __init__(self, keep: int | None, channels: int = 1) -> None:
        self.keep = keep
        self.values: Floats = np.full((channels, _FIRST_ROWS), np.nan)
        self.steps: Ints = np.zeros(_FIRST_ROWS, np.int64)
        self.size = 0
        self.origin = 0
        self.step = -1
        self.revision = 0

    def __getstate__(self) -> dict[str, Any]:
        used = {"values": self.values[:, : self.size].copy(), "steps": self.steps[: self.size]}
        return super().__getstate__() | used

    def _derive(self) -> None:
        self._allocate(self.size + _FIRST_ROWS)

    def add_row(self) -> int:
        """Add a row of missing values for the next step, and return its number."""
        if self.keep is not None and self.size >= self.keep + self.keep // 8 + _FIRST_ROWS:
            dropped = self.size - self.keep
            self.values[:, : self.keep] = self.values[:, dropped : self.size]
            self.values[:, self.keep :] = np.nan
            self.steps[: self.keep] = self.steps[dropped : self.size]
            self.origin += dropped
            self.size = self.keep
        row = self.size
        if row == len(self.steps):
            self._allocate(row + row // 4 + _FIRST_ROWS)
        self.step += 1
        self.steps[row] = self.step
        self.size = row + 1
        return row

    def add_channel(self) -> None:
        """Add a channel whose past is missing."""
        self.values = np.vstack([self.values, np.full(len(self.steps), np.nan)])

    def items(self, first: int = 0) -> Iterator[tuple[int, list[float]]]:
        """The step and the values of each row from `first` on."""
        rows = slice(first, self.size)
        return zip(self.steps[rows].tolist(), self.values.T[rows].tolist(), strict=True)

    def row_before(self, steps: int) -> int:
        """The latest row at least `steps` steps old, or -1."""
        row = self.size - 1 - steps
        if row >= 0 and self.steps[row] == self.step - steps:
            return row
        return int(np.searchsorted(self.steps[: self.size], self.step - steps, "right")) - 1

    def _allocate(self, rows: int) -> None:
        values, steps = np.full((len(self.values), rows), np.nan), np.zeros(rows, np.int64)
        values[:, : self.size] = self.values[:, : self.size]
        steps[: self.size] = self.steps[: self.size]
        self.values, self.steps = values, steps


class History(Rows):
    """The screened readings of a stream. Channel 0 is the target; others join as they appear.

    Parameters
    ----------
    keep
        Rows to keep at least; None keeps all.
    span
        The longest lag in use. A gap is stored as at most ``max(span + 1, LONGEST_GAP)`` rows: enough that
        no state closes over it, and too few to push the history out.
    only
        The other channels to read; None reads all.

    Attributes
    ----------
    names
        Each channel's name, `TARGET` first.
    scales
        Each channel's robust spread, or 0 while it has none. The list is replaced, never changed, at row
        counts fixed in advance and when a channel joins.
    """

    def __init__(self, keep: int | None, span: int = 0, only: Sequence[Any] | None = None) -> None:
        super().__init__(keep)
        self.longest_gap = max(span + 1, LONGEST_GAP)
        self.names: list[Any] = [TARGET]
        self.scales = [0.0]
        self._screens = [Screen()]
        self._open = only is None
        self._gap = 0
        self._rescale_at = 2
        for name in only or ():
            self._join(name)

    def append(self, y: Any, x: Channels | None = None) -> float:
        """Store one step, and return `y` as stored: NaN if it is missing or absurd.

        Raises ValueError, and stores nothing, if a value is not a number.
        """
        value = y if type(y) is float else as_number(y)
        others = None if x is None else self._read(x)
        if value == value or (others and any(other == other for other in others)):
            self._gap = 0
        elif self._gap < self.longest_gap:
            self._gap += 1
        else:
            self.step += 1
            return math.nan
        row = self.add_row()
        self.values[0, row] = value
        if not self._screens[0].is_familiar(value):
            value = self._screen(0, row, value)
        if others:
            self.values[1:, row] = others
            for channel, screen in enumerate(self._screens[1:], 1):
                if not screen.is_familiar(others[channel - 1]):
                    self._screen(channel, row, others[channel - 1])
        if self.origin + row >= self._rescale_at:
            self._rescale()
        return value

    def skip(self, steps: int) -> None:
        """Pass over that many missing steps."""
        stored = min(steps, self.longest_gap - self._gap)
        for _ in range(stored):
            self.append(math.nan)
        self.step += steps - stored

    def _read(self, x: Channels) -> list[float]:
        if not hasattr(x, "items"):
            raise ValueError(f"x must map channel names to values; got {x!r:.60}")
        names = self.names[1:]
        values = [*map(x.get, names)]
        if len(x) == len(names) and {*map(type, values)} == {float}:
            return values  # type: ignore[return-value]
        if self._open and (len(x) != len(values) or any(value is None for value in values)):
            new = {name: value for name, value in x.items() if name not in names}
            check_names([*names, *new])
            names += new
            values += new.values()
        numbers = [v if type(v) is float else as_number(v, n) for n, v in zip(names, values, strict=True)]
        for name in names[len(self.names) - 1 :]:
            self._join(name)
        return numbers

    def _join(self, name: Any) -> None:
        self.add_channel()
        self.names.append(name)
        self.scales = [*self.scales, 0.0]
        self._screens.append(Screen())

    def _screen(self, channel: int, row: int, value: float) -> float:
        """Keep or blank an unfamiliar value that was just stored, and return what is left."""
        screen = self._screens[channel]
        if not screen.admit(value, self.origin + row):
            self.values[channel, row] = math.nan
            return math.nan
        if screen.doubted:
            for earlier, confirmed in screen.doubted:
                if earlier >= self.origin:
                    self.values[channel, earlier - self.origin] = confirmed
            screen.doubted = []
            self.revision += 1
        return value

    def _rescale(self) -> None:
        self._rescale_at += min(1 + self._rescale_at // 4, _SCALE_EVERY)
        scales = []
        for stored, screen in zip(self.values, self._screens, strict=True):
            recent = stored[max(0, self.size - _SCALE_SAMPLE) : self.size]
            ordered = np.sort(recent[recent == recent])
            if screen.review(ordered):
                recent[(recent < screen.low) | (recent > screen.high)] = np.nan
                ordered = ordered[(ordered >= screen.low) & (ordered <= screen.high)]
                self.revision += 1
            scales.append(robust_spread(ordered))
        self.scales = scales


def robust_spread(ordered: Floats) -> float:
    """The standard deviation of sorted values, judged from their central 90% if that has any width."""
    if len(ordered) == 0 or ordered[0] == ordered[-1]:
        return 0.0
    tail = len(ordered) // 20
    return float((ordered[-1 - tail] - ordered[tail]) / _CENTRAL_90 or ordered.std())


@kernel
def outcome(series: Floats, steps: Ints, size: int, row: int, ahead: int) -> float:
    """The value `ahead` steps after `row`, or NaN if it is not known."""
    # With no branch, numba need not count references to the arrays at each call.
    later = min(row + ahead, size - 1)
    value, known = float(series[later]), (later == row + ahead) & (steps[later] - steps[row] == ahead)
    return value if known else math.nan
