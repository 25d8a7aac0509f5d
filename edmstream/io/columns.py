"""Decides which columns of a table hold the time, the stream's name, the target and other channels."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from edmstream.io.dates import is_date, is_time_of_day, resembles_time
from edmstream.io.layout import plain_name
from edmstream.io.numbers import NumberReader, is_missing, is_number
from edmstream.io.table import Table
from edmstream.times import is_time_name

_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_COUNTER = re.compile(r"(entry|row|record|sample|scan)?(id|no|nr|number)?|index|n|seq|table")
_ROW_LABEL = re.compile(r"|unnamed0\d?|indexlevel0")  # as pandas and R write them
_STREAM = re.compile(
    r"(stream|sensor|device|series|station|tag|topic|metric|symbol|entity|site|location|host|meter)(name|id)?"
    r"|uniqueid|field|measurement|variable|parameter|channel|room|ticker"
)
_DOTTED_CLOCK = re.compile(r"\d\d?\.\d\d\.\d\d")
_JUDGED_ROWS = 50


def find_name(names: Sequence[str], name: str) -> int | None:
    """The place of `name` among `names`, in any letter case and with or without its unit."""
    plain = plain_name(name)
    without_units = [plain_name(re.split(r"[(\[\uff08,]", each)[0]) for each in names]
    for key, keys in ((name, names), (plain, [*map(plain_name, names)]), (plain, without_units)):
        if keys.count(key) > 1:
            raise ValueError(f"{keys.count(key)} columns are named {name!r}: give its number, from 1")
        if key in keys:
            return keys.index(key)
    return None


def listed(names: Sequence[str]) -> str:
    """The first of `names`, for a message."""
    shown = (repr(name[:60]) if "," in name else name[:60] for name in names[:40])
    return ", ".join(shown) + ", ..." * (len(names) > 40)


def unreadable_times(column: str, example: str) -> ValueError:
    """The error for a column of times in a spelling that is not known."""
    return ValueError(
        f"the times in column {column!r}, such as {example!r:.50}, cannot be read: "
        "write them as in 2024-01-31 23:59, or pass --no-time"
    )


def _is_flag(cell: str) -> bool:
    return cell.casefold() in ("true", "false")


class Columns:
    """What a table's sample says of its columns, which are numbered from 0."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._plain = [plain_name(name) for name in table.names]
        self._all = range(len(table.names))

    def named(self, name: str) -> int:
        """The column called `name`, or of that number from 1."""
        found = find_name(self._table.names, name)
        if found is None and name.isdecimal() and int(name) - 1 in self._all:
            return int(name) - 1
        if found is None:
            raise ValueError(f"{self._table.name} has no column {name!r}; it has {self._list(self._all)}")
        return found

    def keys(
        self, time: Sequence[str] | None, stream: Sequence[str] | None, taken: Sequence[int], events: bool
    ) -> tuple[list[int], list[int]]:
        """The columns that give each row's time, and its stream. Those given as None are found."""
        naming = [self.named(name) for name in stream or ()]
        timing = self._time([*taken, *naming], events) if time is None else [*map(self.named, time)]
        if stream is None:
            naming = self._stream(timing, taken)
        if time is None and timing and not events and self._shares_times(timing, naming):
            raise ValueError(
                f"many rows of {self._table.name} share a time: pass --stream COL for each column that names "
                "their stream, --time COL for each that holds a part of the time, or --no-time"
            )
        return timing, naming

    def values(self, taken: Sequence[int]) -> list[int]:
        """The columns of values. Row counters and flags count only where there is nothing else."""
        free = [column for column in self._all if column not in taken]
        numeric = [column for column in free if self._mostly(column, is_number)]
        empty = [column for column in free if not self._cells(column) and self._plain[column]]
        values = [column for column in numeric if not self._is_counter(column)] or empty or numeric
        return [column for column in values if not self._mostly(column, _is_flag)] or values

    def target(self, taken: Sequence[int]) -> int:
        """The lone column of values."""
        values = self.values(taken)
        if len(values) == 1:
            return values[0]
        if not values:
            raise ValueError(
                f"{self._table.name} has no column of values among {self._list(self._all)}; "
                "pass --delimiter if they are not split, or --events for a list of event times"
            )
        raise ValueError(
            f"{self._table.name} has several columns; choose one with --target: {self._list(values)}"
        )

    def is_label(self, column: int) -> bool:
        """Whether `column` holds text."""
        return bool(self._cells(column)) and not self._mostly(column, is_number)

    def _time(self, taken: Sequence[int], lone: bool) -> list[int]:
        """The columns that together give the time. If `lone`, a table may hold nothing else."""
        free, names = self._filled(taken), self._table.names
        dated = (column for column in free if self._mostly(column, is_date))
        dates = sorted(dated, key=lambda column: -len(set(self._cells(column))))[:1]
        clocks = [column for column in free if self._mostly(column, is_time_of_day)][:1]
        if dates and ":" in "".join(self._cells(dates[0])):
            return dates
        if dates:
            others = [column for column in free if column not in dates]
            hours = (
                each
                for each in others
                if self._plain[each] == "hour" or self._mostly(each, _DOTTED_CLOCK.fullmatch)
            )
            return dates + (clocks or [*hours][:1])
        calendar = []
        for part in _CALENDAR:
            if part not in self._plain or self._plain.index(part) in taken:
                break
            calendar.append(self._plain.index(part))
        if len(calendar) > 1 and all(self._mostly(column, str.isdecimal) for column in calendar):
            return calendar
        if len(self._all) == 1 and lone:
            return free
        for column in free:
            if is_time_name(names[column]) and column not in clocks:
                if self._is_ordered(column) or self._mostly(column, re.compile(r"\d{8}T\d+Z?").fullmatch):
                    return [column]
                if self.is_label(column):
                    raise unreadable_times(names[column], self._cells(column)[0])
        if clocks:
            return clocks
        if not self._table.has_header and 0 in free and len(self._all) > 1 and self._is_clock(0):
            return [0]
        # To pass over times in an unknown spelling would hide gaps, and a file that runs backwards.
        for column in free if self.values(()) else ():
            cells = self._cells(column)
            if self._mostly(column, resembles_time) and len(set(cells)) > len(cells) / 10:
                raise unreadable_times(names[column], cells[0])
        return []

    def _stream(self, time: list[int], taken: Sequence[int]) -> list[int]:
        """The columns that together name each row's stream, if this is a long table."""
        free = self._filled([*time, *taken])
        labels = [each for each in free if self.is_label(each) and not self._mostly(each, resembles_time)]
        named = [
            column
            for column in free
            if _STREAM.fullmatch(self._plain[column])
            and (column in labels or self._plain[column].endswith(("id", "stream")))
        ]
        # Another shows itself: stamps repeat in the table, but not under any one of its labels.
        size = len(self._table.sample)
        if time and self._distinct([*time, *named]) <= 0.75 * size:
            for column in labels:
                told_apart = self._distinct([*time, *named, column]) >= 0.95 * size
                if told_apart and self._distinct([column]) <= size / 2:
                    return sorted([*named, column])
        return named

    def _shares_times(self, time: list[int], stream: list[int]) -> bool:
        """Whether so many different rows of a stream share a stamp that most would be dropped as late."""
        rows = sorted(self._table.sample, key=lambda row: [row[each] for each in stream])
        shared = sum(
            one != other and all(one[each] == other[each] for each in (*time, *stream))
            for one, other in pairwise(rows)
        )
        return shared >= max(10, 0.4 * (len(rows) - 1))

    def _filled(self, taken: Sequence[int]) -> list[int]:
        """The columns that are not taken, and hold more than an occasional remark."""
        least = min(len(self._table.sample), _JUDGED_ROWS) / 4
        return [each for each in self._all if each not in taken and len(self._cells(each)) > least]

    def _distinct(self, columns: Sequence[int]) -> int:
        return len({tuple(row[column] for column in columns) for row in self._table.sample})

    def _list(self, columns: Sequence[int]) -> str:
        shown = listed([self._table.names[column] or f"{column + 1}" for column in columns])
        return shown + " (it has no header)" * (not self._table.has_header)

    def _cells(self, column: int) -> list[str]:
        cells = (row[column].strip() for row in self._table.sample)
        return [cell for cell in cells if not is_missing(cell)][:_JUDGED_ROWS]

    def _mostly(self, column: int, test: Callable[[str], object]) -> bool:
        cells = self._cells(column)
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    def _numbers(self, column: int) -> list[float]:
        cells = [cell for cell in self._cells(column) if is_number(cell)]
        read = NumberReader(cells, "," if any("," in cell for cell in cells) else ".").read
        return [number for number in map(read, cells) if number is not None]

    def _rises(self, column: int) -> list[float]:
        return [later - earlier for earlier, later in pairwise(self._numbers(column))]

    def _is_ordered(self, column: int) -> bool:
        """Whether `column` can be a time. One named T may be a temperature, so it must also be regular."""
        if self._plain[column] == "t" and self._table.names[column] != "t":
            return self._is_clock(column)
        rises = self._rises(column)
        against = min(sum(rise < 0 for rise in rises), sum(rise > 0 for rise in rises))
        return self._mostly(column, is_number) and against <= 0.15 * len(rises) + 0.7

    def _is_clock(self, column: int) -> bool:
        """Whether `column` holds epoch times, or rises in even steps."""
        numbers, rises = self._numbers(column), sorted(self._rises(column))
        if numbers and all(1e9 < number < 2.2e9 or 1e12 < number < 2.2e12 for number in numbers):
            return not rises or rises[len(rises) // 10] >= 0
        return len(rises) > 1 and 0 < rises[-1 - len(rises) // 10] < 1.3 * rises[len(rises) // 10]

    def _is_counter(self, column: int) -> bool:
        name = self._plain[column]
        if _ROW_LABEL.fullmatch(name) and self._mostly(column, str.isdecimal):
            return len(set(self._cells(column))) == len(self._cells(column))
        return bool(_COUNTER.fullmatch(name)) and set(self._rises(column)) <= {0, 1}
