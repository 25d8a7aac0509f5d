"""Finds the delimiter, the header and the first row of data among a text table's first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Literal, TypeAlias, TypeVar

from edmstream.io.dates import is_date, is_time_of_day
from edmstream.io.numbers import is_missing, is_number
from edmstream.times import is_time_name

_DELIMITERS = "\t;|,"
_TYPICAL_ROWS = 20
_NONE = "\x1f"  # the delimiter of a table with one column

FirstRow: TypeAlias = Literal["names", "values"] | None
_Row = TypeVar("_Row")


@dataclass
class Layout:
    """`start` lines precede the data, of which `rows` rows were seen. `below_header` are lines left out."""

    delimiter: str
    header: list[str] | None
    width: int
    start: int
    rows: int
    below_header: list[int]


def plain_name(name: str) -> str:
    """`name` without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_comment(line: str) -> bool:
    """Whether `line` is a comment, and not a row that opens with a spreadsheet's ``#N/A``."""
    return line.lstrip().startswith("#") and not is_missing(re.split(f"[{_DELIMITERS}]", line)[0])


def holds_data(line: str) -> bool:
    """Whether `line` may be a row of readings, rather than a title or a header."""
    if is_comment(line) or line.lstrip().startswith("{"):
        return not is_comment(line)
    cells = re.split(f"[{_DELIMITERS}]", line.replace('"', ""))[:100]
    return any(map(_is_data, cells)) or _is_spaced(line)


def find_layout(
    lines: list[str], delimiter: str | None, wanted: list[str], first_row: FirstRow = None
) -> Layout | None:
    """The layout of a table that starts with `lines`, or None if they hold no data.

    `first_row` says what the first row of numbers holds, where no header is above it.
    """
    typical = _latter([line for line in lines if holds_data(line)])
    if not typical:
        return None
    chosen = delimiter or _find_delimiter(typical)
    layout = _measure(lines, chosen, wanted, first_row)
    if layout and layout.header and len(layout.header) < layout.width:
        if chosen == "," and not delimiter and (len(layout.header), layout.width) == (1, 2):
            return _measure(lines, _NONE, wanted, first_row)  # one column with decimal commas
        raise ValueError(
            f"the header has {len(layout.header)} columns and the rows have {layout.width}: "
            "name every column, or pass the separator with --delimiter"
        )
    return layout


def _latter(rows: list[_Row]) -> list[_Row]:
    """Rows that are past any title, and before any total."""
    return rows[len(rows) // 2 :][:_TYPICAL_ROWS]


def _find_delimiter(typical: list[str]) -> str:
    for delimiter in _DELIMITERS:
        split = [cells for _, cells in _split(typical, delimiter) if len(cells) > 1]
        within_dates = delimiter == "," and all(re.search(r"[a-z] \d+$", cells[0]) for cells in split)
        if len(split) > len(typical) / 2 and not (within_dates and all(map(is_date, typical))):
            return delimiter
    return " " if sum(map(_is_spaced, typical)) > len(typical) / 2 else _NONE


def _is_spaced(line: str) -> bool:
    cells = line.split()[:100]
    return len(cells) > 1 and all(_is_data(cell) or is_missing(cell) for cell in cells) and not is_date(line)


def _split(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row, after the number of lines that precede it."""
    if delimiter == " ":
        lines = [line.strip().removeprefix("# ").strip().replace("\t", " ") for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in reader:
            rows.append((start, [cell.strip() for cell in cells]))
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {start + 1} is not a row of a table: {error}") from None
    return rows


def _measure(lines: list[str], delimiter: str, wanted: list[str], first_row: FirstRow) -> Layout | None:
    rows = _split(lines, delimiter)
    filled = [cells for start, cells in rows if any(map(_is_data, cells[:100])) and holds_data(lines[start])]
    typical = _latter(filled)
    if not typical:
        return None
    width = Counter(map(_width, typical)).most_common(1)[0][0]
    kinds = Counter(_key_column(cells) for cells in typical)
    key, dated = kinds.most_common(1)[0][0]

    def is_reading(start: int, cells: list[str]) -> bool:
        if len(cells) <= key or is_comment(lines[start]) or len(cells) < min(width, 2):
            return False
        if is_missing(cells[key]):  # a row that opens with a gap, or else a row of units
            marked = not dated and cells[key] not in ("", "-")
            return marked or any(map(is_number, cells[key:width]))
        return is_number(cells[key]) if not dated else _is_data(cells[key]) and not is_number(cells[key])

    last = next(number for number, (_, cells) in enumerate(rows) if cells is typical[0])
    top = _below_metadata([cells for _, cells in rows[: min(last, _TYPICAL_ROWS)]], width)
    first = next((number for number in range(top, last) if is_reading(*rows[number])), last)
    while first and lines[rows[first - 1][0]].strip() == '""':  # how a lone column spells an empty cell
        first -= 1
    above = [row for row in rows[:first] if any(row[1])]
    header = _find_header([cells for _, cells in rows[:first]], width, wanted)
    if header is None and first + 1 < len(rows):
        numbers, *others = (cells for _, cells in rows[first:])
        if first_row == "names" or (not first_row and _numbers_the_columns(numbers, others)):
            return Layout(delimiter, numbers, width, rows[first + 1][0], len(others), [])
    if header is None:
        return Layout(delimiter, None, max(map(len, typical)), rows[first][0], len(rows) - first, [])
    below = [start + 1 for start, _ in takewhile(lambda row: row[1] is not header, reversed(above))]
    names = [header[0].removeprefix("# "), *header[1:]]
    return Layout(delimiter, names, width, rows[first][0], len(rows) - first, below[::-1])


def _numbers_the_columns(top: list[str], below: list[list[str]]) -> bool:
    """Whether `top` is the 0, 1, ... that pandas writes over unnamed columns. Raises if it may be either."""
    indexed = top[0] == ""
    if top[indexed:] != [str(place) for place in range(max(1, len(top) - indexed))]:
        return False
    if indexed and below[0] and (below[0][0] == "0" or is_date(below[0][0])):
        return True
    values = [cell for cells in below for cell in cells[indexed:] if is_number(cell)]
    if not values or any(re.fullmatch(r"-?\d+", cell) for cell in values):
        return False
    # A program that writes 3.0 would have written 0.0. Spreadsheets write a reading of zero as 0.
    if any(re.fullmatch(r"-?\d+[.,]0", cell) for cell in values):
        return True
    raise ValueError(
        f"the first row, {', '.join(top[:9])}, may be a reading, or the header that pandas gives unnamed "
        "columns: pass --first-row values or --first-row names"
    )


def _below_metadata(rows: list[list[str]], width: int) -> int:
    """Where a new header follows a blank row, what is above it describes the table, numbers and all."""
    for number in reversed(range(1, len(rows))):
        cells = rows[number]
        names = sum(not (_is_data(cell) or is_missing(cell)) for cell in cells)
        if names >= max(2, width) and not any(rows[number - 1]) and cells not in rows[:number]:
            return number
    return 0


def _key_column(cells: list[str]) -> tuple[int, bool]:
    """The column that marks a row as data, a date or time if there is one, and whether there is."""
    columns = [column for column, cell in enumerate(cells[:100]) if _is_data(cell)]
    dated = [column for column in columns if not is_number(cells[column])]
    return (dated or columns)[0], bool(dated)


def _width(cells: list[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)


def _find_header(above: list[list[str]], width: int, wanted: list[str]) -> list[str] | None:
    """The row that names most columns. Titles name few, and units repeat themselves or leave gaps."""
    asked = set(map(plain_name, wanted))

    def fitness(cells: list[str]) -> tuple[bool, int, int, bool]:
        names = {plain_name(cell) for cell in cells if not _is_data(cell)} - {""}
        named_time = any(map(is_time_name, cells))
        return len(cells) >= width, len(asked & names), min(len(names), width), named_time

    block: list[list[str]] = []
    for cells in reversed(above):
        if any(cells):
            block.insert(0, cells)
        elif block:
            break
    header = max(block, key=fitness, default=None)
    if header is None or (len(header) < width and header[0].count(" ") > 1):
        return None  # only a title
    return header


@lru_cache(maxsize=4096)
def _is_short_data(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or is_time_of_day(cell)


def _is_data(cell: str) -> bool:
    return len(cell) < 400 and _is_short_data(cell)
