"""Decides which columns of a table hold the time, the stream's name, the target and other channels."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from edmstream.io.dates import is_date, is_time_of_day
from edmstream.io.layout import plain_name
from edmstream.io.numbers import NumberReader, is_missing, is_number
from edmstream.io.table import Table
from edmstream.times import is_time_name

_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_COUNTER = re.compile(r"|index|id|no|nr|n|row|record|sample|seq|unnamed0|indexlevel0")
_STREAM = re.compile(r"(stream|sensor|device|series|station|tag|topic|metric|symbol)(name|id)?|uniqueid")
_JUDGED_ROWS = 50


def _is_flag(cell: str) -> bool:
    return cell.casefold() in ("true", "false")


class Columns:
    """What a table's sample says of its columns, which are numbered from 0."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._plain = [plain_name(name) for name in table.names]
        self._all = range(len(table.names))

    def named(self, name: str) -> int:
        """The column called `name`, in any letter case and with or without its unit, or of that number."""
        names = self._table.names
        without_units = [plain_name(re.split(r"[(\[\uff08]", each)[0]) for each in names]
        numbers = [str(column + 1) for column in self._all]
        for key, keys in ((name, names), (plain_name(name), self._plain), (plain_name(name), without_units)):
            if keys.count(key) > 1:
                raise ValueError(f"{keys.count(key)} columns are named {name!r}: give its number, from 1")
            if key in keys:
                return keys.index(key)
        if name in numbers:
            return numbers.index(name)
        raise ValueError(f"{self._table.name} has no column {name!r}; it has {self._list(self._all)}")

    def time(self, taken: Sequence[int], lone: bool) -> list[int]:
        """The columns that together give the time. If `lone`, a table may hold nothing else."""
        free = [column for column in self._all if column not in taken]
        dated = (column for column in free if self._mostly(column, is_date))
        dates = sorted(dated, key=lambda column: -len(set(self._cells(column))))[:1]
        clocks = [column for column in free if self._mostly(column, is_time_of_day)][:1]
        if dates and ":" in "".join(self._cells(dates[0])):
            return dates
        if dates:
            hours = [column for column in free if self._plain[column] == "hour"]
            return dates + (clocks or hours[:1])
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
            if is_time_name(self._table.names[column]) and self._cells(column) and column not in clocks:
                if self._is_ordered(column) or self._mostly(column, re.compile(r"\d{8}T\d+Z?").fullmatch):
                    return [column]
                if not self._mostly(column, is_number):
                    raise ValueError(
                        f"the times in column {self._table.names[column]!r}, such as "
                        f"{self._cells(column)[0]!r:.50}, cannot be read: write them as in "
                        "2024-01-31 23:59, or pass --no-time"
                    )
        unnamed = not self._table.has_header and 0 in free and len(self._all) > 1
        return clocks or ([0] if unnamed and self._is_clock(0) else [])

    def stream(self, time: list[int], taken: Sequence[int]) -> int | None:
        """The column that names each row's stream, if this is a long table."""
        free = [column for column in self._all if column not in (*time, *taken) and self._cells(column)]
        for column in free:
            name = self._plain[column]
            if _STREAM.fullmatch(name) and (name.endswith(("id", "stream")) or self.is_label(column)):
                return column
        # Otherwise it shows itself: stamps repeat in the table, but not under any one of its labels.
        sample = self._table.sample
        stamps = [tuple(row[column] for column in time) for row in sample]
        if time and len(set(stamps)) <= 0.75 * len(stamps):
            for column in sorted(free, key=self.is_label, reverse=True):
                groups = defaultdict(set)
                for row, stamp in zip(sample, stamps, strict=True):
                    groups[row[column]].add(stamp)
                told_apart = sum(map(len, groups.values())) >= 0.95 * len(sample)
                if told_apart and len(groups) <= len(sample) / 2 and self.is_label(column):
                    return column
        return None

    def require_distinct(self, time: list[int]) -> None:
        """Refuse a table in which so many different rows share a stamp that most would be dropped as late."""
        pairs = list(pairwise(self._table.sample))
        shared = sum(one != other and all(one[each] == other[each] for each in time) for one, other in pairs)
        if shared >= max(10, 0.4 * len(pairs)):
            raise ValueError(
                f"many rows of {self._table.name} share a time: pass --stream COL if a column names their "
                "stream, --no-time to take each as a step, or --time COL to keep the first of each"
            )

    def values(self, taken: Sequence[int | None]) -> list[int]:
        """The columns of values. Row counters and flags count only where there is nothing else."""
        free = [column for column in self._all if column not in taken]
        numeric = [column for column in free if self._mostly(column, is_number)]
        empty = [column for column in free if not self._cells(column) and self._plain[column]]
        values = [column for column in numeric if not self._is_counter(column)] or empty or numeric
        return [column for column in values if not self._mostly(column, _is_flag)] or values

    def target(self, taken: Sequence[int | None]) -> int:
        """The lone column of values."""
        values = self.values(taken)
        if len(values) == 1:
            return values[0]
        if not values:
            raise ValueError(
                f"{self._table.name} has no column of values among {self._list(self._all)}; "
                "for a list of event times, pass --events"
            )
        raise ValueError(
            f"{self._table.name} has several columns; choose one with --target: {self._list(values)}"
        )

    def is_label(self, column: int) -> bool:
        """Whether `column` holds text."""
        return bool(self._cells(column)) and not self._mostly(column, is_number)

    def _list(self, columns: Sequence[int]) -> str:
        shown = ", ".join(self._table.names[column][:60] or f"{column + 1}" for column in columns[:40])
        return shown + ", ..." * (len(columns) > 40) + " (it has no header)" * (not self._table.has_header)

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
        return bool(_COUNTER.fullmatch(self._plain[column])) and all(
            rise == 1 for rise in self._rises(column)
        )
