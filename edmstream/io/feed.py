"""Turns a table's rows into readings, and counts what it could not use."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeAlias

from edmstream.io.columns import Columns, unreadable_times
from edmstream.io.dates import TimeReader, date_order
from edmstream.io.layout import is_comment
from edmstream.io.numbers import AmbiguousError, NumberReader, decimal_mark
from edmstream.io.table import Row, Table
from edmstream.times import Time, counted, runs_backwards

# The stream's name, then the arguments of Monitor.update.
Reading: TypeAlias = tuple[str | None, float, dict[str, float] | None, Time | None]

_SUMMARIES = {"total", "totals", "sum", "mean", "average", "min", "max", "count"}
_ZONE = re.compile(r"[A-Z]{1,3}T|GMT.*|UTC.*")
_TOO_MANY = 3  # cells in another unit or another language: one or two may be garbled
_OUTCOMES = {
    "blank": ("blank row", "skipped"),
    "empty": ("blank line", "taken as missing"),
    "foreign": ("row", "skipped as no reading"),
    "unreadable": ("unreadable value", "taken as missing"),
}


class Feed:
    """The readings in `table`. Columns that are not named are found; an empty `time` or `stream` is none.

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
        stream: Sequence[str] | None = None,
        *,
        events: bool = False,
        dates: str | None = None,
        decimal: str | None = None,
    ) -> None:
        self._table, self._decimal = table, decimal
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._misspelled = 0
        for line in table.below_header:
            self._count("foreign", line)
        columns, names = Columns(table), table.names
        others = list(dict.fromkeys(map(columns.named, channels)))
        self._target = None if target is None else columns.named(target)
        taken = others if self._target is None else [*others, self._target]
        self._time, self._stream = columns.keys(time, stream, taken, events)
        if events and not self._time:
            raise ValueError(f"{table.name} has no column of event times: name it with --time")
        if self._target is None and not events:
            self._target = columns.target([*self._time, *others, *self._stream])
        for column in (self._target, *others):
            if column is not None and columns.is_label(column):
                raise ValueError(f"column {names[column]!r} does not hold numbers")
        self.target = None if self._target is None else names[self._target]
        self.stream = " and ".join(names[column] for column in self._stream) or None
        self.time = " and ".join(names[column] for column in self._time) or None
        self._values = None if self._target is None else self._value_reader(self._target)
        self._channels = [
            (names[each], each, self._value_reader(each)) for each in others if each != self._target
        ]
        self.newest_first = False
        self._labels: list[int] = []  # columns of text that may yet turn out to name the stream
        if self._time:
            self._order = dates or self._date_order()
            self.newest_first = self._runs_backwards()
            free = (each for each in range(len(names)) if each not in (*self._time, *self._stream))
            self._labels = [each for each in free if stream is None and columns.is_label(each)]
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
        width, target, values = len(self._table.names), self._target, self._values
        read_time = self._time_reader().read if self._time else None
        time = naive = stream = None
        before: tuple[list[str], str | None, Any] | None = None
        if self._table.spacing and not read_time:
            rows = self._with_empty_cells(rows)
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
                self._check_language(cells)
                self._count("foreign", line, cells)
                continue
            if isinstance(time, datetime) and (time.tzinfo is None) != naive:
                if naive is not None:
                    raise ValueError(f"{self._table.name}, line {line}: only some times have a UTC offset")
                naive = time.tzinfo is None
            if self._stream:
                stream = self._name(cells)
            if self._labels:
                if before and before[1] == stream:
                    self._check_one_stream(line, cells, time, before[0], before[2])
                before = cells, stream, time
            value = self._read(values, cells[target], line) if values and target is not None else math.nan
            x = {name: self._read(reader, cells[column], line) for name, column, reader in self._channels}
            yield stream, value, x or None, time

    def _with_empty_cells(self, rows: Iterable[Row]) -> Iterator[Row]:
        """A spreadsheet writes a lone column's empty cell as a blank line, so between readings it is one.

        Blank lines that follow every reading are only spacing.
        """
        spacing, last, line = self._table.spacing, 0, 0
        for line, cells in rows:
            if not cells:
                continue
            if last:
                spacing = min(spacing, line - last)
                for blank in range(last + 1, line):
                    empty = not (blank - last) % spacing and not self._is_remark(cells)
                    if empty:
                        self._count("empty", blank)
                    yield blank, [""] if empty else []
            last = line
            yield line, cells
        yield from ((blank, []) for blank in range(last + 1, line + 1))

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

    def _check_language(self, cells: list[str]) -> None:
        """Stop at months that are not spelled as in English, where the first ones happened to be."""
        if self._time and re.search(r"[^\W\d]{3}", stamp := self._stamp(cells)):
            self._misspelled += _shape(stamp) == _shape(self._stamp(self._table.sample[0]))
            if self._misspelled >= _TOO_MANY:
                raise unreadable_times(self.time or "", stamp)

    def _check_one_stream(self, line: int, cells: list[str], time: Any, above: list[str], last: Any) -> None:
        """Stop at a second stream that neither the header nor the sample showed."""
        for column in [column for column in self._labels if cells[column] != above[column]]:
            self._labels.remove(column)  # if time goes on, this column is only a remark
            back, name = time - last if self.newest_first else last - time, self._table.names[column]
            # A column that names the time zone changes as the clock goes back.
            autumn = (
                isinstance(back, timedelta) and back <= timedelta(hours=1) and _ZONE.fullmatch(cells[column])
            )
            if (time >= last if self.newest_first else time <= last) and not autumn:
                raise ValueError(
                    f"{self._table.name}, line {line}: time starts again as {name!r} changes; "
                    f"if that column names the stream, pass --stream {name!r}, and if not, --no-stream"
                )

    def _name(self, cells: list[str]) -> str:
        return "/".join([cells[column].strip() for column in self._stream])

    def _value_reader(self, column: int) -> NumberReader:
        reader = self._numbers(column)
        if len(reader.units) > 1 and reader.units[1][1] >= _TOO_MANY:
            raise ValueError(
                f"column {self._table.names[column]!r} mixes units, such as {reader.units[0][0]!r} and "
                f"{reader.units[1][0]!r}: export it in one unit, or unformatted"
            )
        return reader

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
        sample = self._table.sample
        rows = (row for row in sample if self._name(row) == self._name(sample[0]))
        times = map(self._time_reader().read, map(self._stamp, rows))
        return runs_backwards(
            time.replace(tzinfo=None) if isinstance(time, datetime) else time for time in times
        )


def _shape(stamp: str) -> str:
    return re.sub(r"[^\W\d]+\.?", "a", re.sub(r"\d+", "0", stamp))
