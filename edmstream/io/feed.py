"""Turns a table's rows into readings, and counts what it could not use."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, TypeAlias

from edmstream.io.columns import Columns
from edmstream.io.dates import TimeReader, date_order
from edmstream.io.layout import is_comment
from edmstream.io.numbers import AmbiguousError, NumberReader, decimal_mark
from edmstream.io.table import Row, Table
from edmstream.times import Time, counted, runs_backwards

# The stream's name, then the arguments of Monitor.update.
Reading: TypeAlias = tuple[str | None, float, dict[str, float] | None, Time | None]

_SUMMARIES = {"total", "totals", "sum", "mean", "average", "min", "max", "count"}
_OUTCOMES = {
    "blank": ("blank row", "skipped"),
    "foreign": ("row", "skipped as no reading"),
    "unreadable": ("unreadable value", "taken as missing"),
}


class Feed:
    """The readings in `table`. Columns that are not named are found; an empty `time` means there is none.

    Attributes
    ----------
    target, time, stream
        The names of the columns in use, or None.
    newest_first
        Whether the file runs backwards. It is then read whole, and given oldest first.
    """

    def __init__(
        self,
        table: Table,
        target: str | None = None,
        channels: Sequence[str] = (),
        time: Sequence[str] | None = None,
        stream: str | None = None,
        *,
        events: bool = False,
        dates: str | None = None,
        decimal: str | None = None,
    ) -> None:
        self._table, self._decimal = table, decimal
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        for line in table.below_header:
            self._count("foreign", line)
        columns, names = Columns(table), table.names
        others = list(dict.fromkeys(map(columns.named, channels)))
        self._target = None if target is None else columns.named(target)
        self._stream = None if stream is None else columns.named(stream)
        taken = [column for column in (*others, self._target, self._stream) if column is not None]
        self._time = columns.time(taken, events) if time is None else [columns.named(name) for name in time]
        if self._stream is None:
            self._stream = columns.stream(self._time, taken)
        if self._stream is None and time is None and self._time and not events:
            columns.require_distinct(self._time)
        if events and not self._time:
            raise ValueError(f"{table.name} has no column of event times: name it with --time")
        if self._target is None and not events:
            self._target = columns.target([*self._time, *others, self._stream])
        for column in (self._target, *others):
            if column is not None and columns.is_label(column):
                raise ValueError(f"column {names[column]!r} does not hold numbers")
        self.target = None if self._target is None else names[self._target]
        self.stream = None if self._stream is None else names[self._stream]
        self.time = " and ".join(names[column] for column in self._time) or None
        self._values = self._numbers(self._target or 0)
        self._channels = [(names[each], each, self._numbers(each)) for each in others if each != self._target]
        self.newest_first = False
        self._labels: dict[int, str] = {}
        if self._time:
            self._order = dates or self._date_order()
            self.newest_first = self._runs_backwards()
        if self._time and self._stream is None and table.sample:
            constant = (each for each in range(len(names)) if len({row[each] for row in table.sample}) == 1)
            labels = (each for each in constant if each not in self._time and columns.is_label(each))
            self._labels = {each: table.sample[0][each] for each in labels}
        if self.newest_first and table.live:
            raise ValueError(f"{table.name} is sorted newest first: sort it oldest first, or name the file")

    def __iter__(self) -> Iterator[Reading]:
        readings = self._readings(self._table.rows)
        return reversed(list(readings)) if self.newest_first else readings

    def remarks(self) -> list[str]:
        """What was skipped or could not be read, in words."""
        return [
            f"{counted(self._counts[kind], noun)} {outcome} (first on line {self._first[kind]})"
            for kind, (noun, outcome) in _OUTCOMES.items()
            if self._counts[kind]
        ]

    def _readings(self, rows: Iterable[Row]) -> Iterator[Reading]:
        width, target, stream = len(self._table.names), self._target, self._stream
        read_time = self._time_reader().read if self._time else None
        time = previous = naive = None
        for line, cells in rows:
            if cells is not None and (len(cells) != 1 or width > 1) and not "".join(cells).strip():
                self._count("blank", line)
                continue
            if cells is None or any(map(str.strip, cells[width:])):
                self._count("foreign", line, cells)
                continue
            cells += [""] * (width - len(cells))
            if read_time:
                time = read_time(self._stamp(cells))
            if time is None and (read_time or self._is_remark(cells)):
                self._count("foreign", line, cells)
                continue
            if isinstance(time, datetime) and (time.tzinfo is None) != naive:
                if naive is not None:
                    raise ValueError(f"{self._table.name}, line {line}: only some times have a UTC offset")
                naive = time.tzinfo is None
            if self._labels:
                self._check_one_stream(line, cells, time, previous)
                previous = time
            value = math.nan if target is None else self._read(self._values, cells[target], line)
            x = {name: self._read(reader, cells[column], line) for name, column, reader in self._channels}
            yield None if stream is None else cells[stream].strip(), value, x or None, time

    def _read(self, reader: NumberReader, cell: str, line: int) -> float:
        try:
            number = reader.read(cell)
        except AmbiguousError as error:
            raise ValueError(f"{self._table.name}, line {line}: {error}") from None
        if number is None:
            self._count("unreadable", line, [cell])
            return math.nan
        return number

    def _count(self, kind: str, line: int, cells: list[str] | None = None) -> None:
        self._counts[kind] += 1
        if kind not in self._first:
            self._first[kind] = f"{line}: {', '.join(cells)[:40]!r}" if cells else str(line)

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a row of a table without times is a comment, a total or the header again."""
        first = cells[0].strip().casefold()
        if first[:1].isdigit():
            return False
        repeated = self._table.has_header and first != "" and cells == self._table.names
        return repeated or is_comment(first) or first.rstrip(":") in _SUMMARIES

    def _check_one_stream(self, line: int, cells: list[str], time: Any, previous: Any) -> None:
        """Stop at a second stream that the sample did not show."""
        for column in [column for column, label in self._labels.items() if cells[column] != label]:
            del self._labels[column]  # if time goes on, this column is only a remark
            if previous is not None and time <= previous:
                name = self._table.names[column]
                raise ValueError(
                    f"{self._table.name}, line {line}: time starts again as {name!r} changes; "
                    f"if that column names the stream, pass --stream {name!r}"
                )

    def _numbers(self, column: int) -> NumberReader:
        sample = [row[column] for row in self._table.sample]
        around = (cell for row in self._table.sample[:20] for cell in row[:50])
        mark = self._decimal or decimal_mark(sample) or decimal_mark(around)
        return NumberReader(sample, mark, point_is_usual=self._table.delimiter != ";")

    def _stamp(self, cells: list[str]) -> str:
        """The time of a row as one text, though it may lie in several columns."""
        if len(self._time) == 1:
            return cells[self._time[0]]
        parts = [cells[column].strip() for column in self._time]
        if not all(map(str.isdecimal, parts)):
            return " ".join(parts) + (":00" if parts[-1].isdecimal() and len(parts[-1]) < 3 else "")
        return "{}-{:0>2}-{:0>2} {:0>2}:{:0>2}:{:0>2}".format(*parts, *"1000"[len(parts) - 2 :])

    def _time_reader(self) -> TimeReader:
        sample = [self._stamp(row) for row in self._table.sample[:50]]
        return TimeReader(sample, self.time or "", self._order, self._numbers(self._time[0]))

    def _date_order(self) -> str:
        try:
            return date_order(map(self._stamp, self._table.sample))
        except AmbiguousError:
            whole = self._table.again()
            if whole is None:
                raise
        with whole:
            rows = (cells for _, cells in whole.rows if cells and len(cells) > max(self._time))
            return date_order(map(self._stamp, rows))

    def _runs_backwards(self) -> bool:
        sample, stream = self._table.sample, self._stream
        rows = (row for row in sample if stream is None or row[stream] == sample[0][stream])
        times = map(self._time_reader().read, map(self._stamp, rows))
        return runs_backwards(
            time.replace(tzinfo=None) if isinstance(time, datetime) else time for time in times
        )
