"""Dates and times as loggers and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from dateutil import parser

from edmstream.io.numbers import AmbiguousError, NumberReader, is_number
from edmstream.times import Time

ORDERS = ("dmy", "mdy", "ymd")

_USUAL_ORDERS = {".": {"dmy"}, "/": {"dmy", "mdy"}, "-": set(ORDERS)}
_NUMERIC_DATE = re.compile(
    r"(\d{1,4})([./年년-]) ?(\d{1,2})(?:\2|[月월]) ?(\d{1,4})"
    r"(?:[.日일]| ?\u0433\.)?(?:[T_, ]+(?:- |klo |kl\. )?(\S.*))?"
)
# Clocks of other countries, and how each is respelled.
_CLOCK_SPELLINGS = (
    (re.compile(r"^(\d\d?)([.-])(\d\d)\2(\d\d)"), r"\1:\3:\4"),
    (re.compile(r"^(\d\d?)\.(\d\d)\b"), r"\1:\2"),
    (re.compile(r"(\d\d?)[时時시] ?(\d\d?)[分분]$"), r"\1:\2"),
    (re.compile(r"(\d\d?)[时時시] ?(\d\d?)[分분] ?(\d\d?)[秒초]"), r"\1:\2:\3"),
    (re.compile(r"^(?:上午|午前|오전) ?(.*)"), r"\1 AM"),
    (re.compile(r"^(?:下午|午後|오후) ?(.*)"), r"\1 PM"),
)
_YEAR_FIRST_MONTH = re.compile(r"(?P<year>\d{4})(?:[-/M](?P<month>\d\d?)|[- ]?Q(?P<quarter>[1-4]))")
_MONTH_FIRST = re.compile(r"(\d\d?)[-/](\d{4})|([A-Za-z]{3})-(\d\d)")
_MONTH_NAME = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_TIME_OF_DAY = re.compile(
    r"(?:(\d{1,5}) days?,? )?(\d{1,5}):(\d\d)(?::(\d\d))?(?:[.,](\d+))?(?: ?([AP])M)?", re.IGNORECASE
)
_PLAIN_CLOCK = re.compile(r"(?<!\S)(\d\d?):(\d\d)(?::(\d\d))?(?: ?([AP])M)?$", re.IGNORECASE)
_TIME_LIKE = re.compile(
    r"(?<![\w:])\d\d?:\d\d(:\d\d)?(?![\w:])|(?<![^\W_])(19|20)\d\d\D{1,3}\d|\D(19|20)\d\d$"
)
_OFFSET = re.compile(r":\d\d([.,]\d+)? ?([AP]M )?(Z|[-+]\d\d?:?(\d\d)?)$")
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)[T_ ]?(\d{4}|\d{6}Z?)?")
_COMPACT_MONTH = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])")
_COMPACT_HOUR = re.compile(r"(19|20)\d\d[01]\d[0-3]\d[0-2]\d")
_DEFAULT = datetime(2000, 1, 1)  # a leap year, for stamps that name none
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_LONGEST = 64


def is_date(cell: str) -> bool:
    """Whether `cell` is a date in some spelling. A bare number is not."""
    cell = cell.strip()
    if len(cell) > _LONGEST or (is_number(cell) and not re.search("-|Q|M0|M1", cell[1:])):
        return False
    return any(_parse(cell, order) for order in ORDERS)


def is_time_of_day(cell: str) -> bool:
    """Whether `cell` is a time with no date, or an elapsed time."""
    return bool(_TIME_OF_DAY.fullmatch(cell.strip()))


def resembles_time(cell: str) -> bool:
    """Whether `cell` is text with a clock or a year in it, though perhaps in no spelling that can be read."""
    return bool(_TIME_LIKE.search(cell[:200])) and not is_number(cell)


def date_order(cells: Iterable[str]) -> str:
    """The order of day, month and year in a column, from as few of its cells as settle it."""
    possible, usual, first, moved = set(ORDERS), set(ORDERS), None, False
    for match in filter(None, map(_NUMERIC_DATE.fullmatch, map(str.strip, cells))):
        if len(match[1]) == 4 or match[2] not in _USUAL_ORDERS:
            return "ymd"
        fitting = {order for order in ORDERS if _date(*match.group(1, 3, 4), order)}
        possible = possible & fitting or possible
        if first is None:
            first, usual = match, _USUAL_ORDERS[match[2]]
        elif not moved and match.group(1, 3, 4) != first.group(1, 3, 4):
            moved = True
            if match.group(1, 3) == first.group(1, 3):  # a yearly feed, or the last field is the day
                usual = usual | {"ymd"}
        if moved and len(possible & usual or possible) == 1:
            break
    possible = possible & usual or possible
    if first is None or len(possible) == 1:
        return max(possible)
    choices = " or ".join(f"--dates {order}" for order in sorted(possible))
    raise AmbiguousError(f"the order of day and month in dates like {first[0]!r} is unclear: pass {choices}")


class TimeReader:
    """Reads one column of times: dates, times of day, or numbers, whichever its `sample` mostly holds."""

    def __init__(self, sample: list[str], name: str, order: str, numbers: NumberReader) -> None:
        cells = [cell.strip() for cell in sample if cell.strip()]
        self._order, self._numbers = order, numbers
        self._turns = timedelta()
        self._previous = _DEFAULT

        def mostly(tests: Iterable[object]) -> bool:
            return 2 * sum(map(bool, tests)) > len(cells)

        self.read: Callable[[str], Time | None] = self._number
        if mostly(map(is_time_of_day, cells)):
            self.read = self._time_of_day
        elif mostly(is_date(cell) or (_COMPACT.fullmatch(cell) and _parse(cell, order)) for cell in cells):
            self.read = self._datetime
        elif re.search("date|datum|month", name.casefold()):  # only the name tells these from plain numbers
            if mostly(re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell) for cell in cells):
                self.read = self._spreadsheet_days
            elif mostly(map(_COMPACT_MONTH.fullmatch, cells)):
                self.read = lambda cell: self._datetime(cell.strip() + "01")
            elif mostly(map(_COMPACT_HOUR.fullmatch, cells)):
                self.read = lambda cell: self._datetime(cell.strip() + "00")

    def _datetime(self, cell: str) -> Time | None:
        return _parse(cell.strip(), self._order)

    def _time_of_day(self, cell: str) -> Time | None:
        match = _TIME_OF_DAY.fullmatch(cell.strip())
        if not match:
            return None
        days, first, second, third, fraction, half = match.groups()
        # Spreadsheets shorten fast stamps to minutes and seconds, as in 59:58.5.
        hours, minutes, seconds = ("0", first, second) if fraction and not third else (first, second, third)
        stamp = _DEFAULT + timedelta(
            days=int(days or 0),
            hours=int(hours) % 12 + 12 * (half in "Pp") if half else int(hours),
            minutes=int(minutes),
            seconds=float(f"{seconds or 0}.{fraction or 0}"),
        )
        turn = timedelta(hours=1 if fraction and not third else 24)
        if self._previous - stamp > turn / 2:
            self._turns += turn
        self._previous = stamp
        return stamp + self._turns

    def _spreadsheet_days(self, cell: str) -> Time | None:
        days = self._numbers.read(cell)
        if days is None or not 0 < days < 1e6:
            return None
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86_400))

    def _number(self, cell: str) -> Time | None:
        if cell.isdecimal() and len(cell) < 20:
            return int(cell)
        number = self._numbers.read(cell)
        if number is None or not abs(number) < 2.0**63:
            return None
        return int(number) if number.is_integer() else number


def _parse(cell: str, order: str) -> datetime | None:
    if cell[4:5] == "-":
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            pass
    if len(cell) > _LONGEST:
        return None
    if match := _NUMERIC_DATE.fullmatch(cell):
        day, clock = _date(match[1], match[3], match[4], order), _clock(match[5] or "00:00")
        if day and match[5] in ("24:00", "24:00:00") and day < date.max:
            return datetime.combine(day + timedelta(1), time())
        return datetime.combine(day, clock) if day and clock else None
    with suppress(ValueError):
        if match := _COMPACT.fullmatch(cell):
            return datetime.fromisoformat(f"{match[1]}T{match[2] or '00'}")
        if match := _YEAR_FIRST_MONTH.fullmatch(cell):
            return datetime(int(match["year"]), int(match["month"] or 3 * int(match["quarter"]) - 2), 1)
        if match := _MONTH_FIRST.fullmatch(cell):
            return datetime.strptime(cell.replace("/", "-"), "%m-%Y" if match[1] else "%b-%y")
    if not _MONTH_NAME.search(cell) or not re.search(r"\d", cell):
        return None
    # dateutil takes 30 µs a stamp, so where it can, it reads only the day, and each day once.
    if (match := _PLAIN_CLOCK.search(cell)) and ":" not in (words := cell[: match.start()]):
        day, clock = _in_words(words), _clock(match[0])
        return datetime.combine(day, clock) if day and clock else None
    return _in_words(cell)


@lru_cache(maxsize=16)
def _date(first: str, second: str, third: str, order: str) -> date | None:
    if len(first) == 4:
        order = "ymd"
    fields = dict(zip(order, (first, second, third), strict=True))
    pattern = "%Y %m %d" if len(fields["y"]) == 4 else "%y %m %d"
    try:
        return datetime.strptime("{y} {m} {d}".format_map(fields), pattern).date()
    except ValueError:
        return None


@lru_cache(maxsize=2048)
def _clock(text: str) -> time | None:
    for spelling, usual in () if ":" in text[1:3] else _CLOCK_SPELLINGS:
        text = spelling.sub(usual, text)
    try:
        if match := _PLAIN_CLOCK.fullmatch(text):
            hour, half = int(match[1]), match[4]
            hour = hour % 12 + 12 * (half in "Pp") if half and hour <= 12 else hour
            return time(hour, int(match[2]), int(match[3] or 0))
        return time.fromisoformat(text)
    except ValueError:
        stamp = _in_words(text) if re.match(r"\d\d?(:| ?[AaPp][Mm])", text) else None
        return stamp.timetz() if stamp else None


@lru_cache(maxsize=16)
def _in_words(text: str) -> datetime | None:
    # A zone's abbreviation is ambiguous, and dateutil reads GMT+1 as an hour west: only offsets count.
    text = re.sub(r"(GMT|UTC)(?=[-+]\d)|@", "", text)
    try:
        stamp = parser.parse(text, default=_DEFAULT, ignoretz=not _OFFSET.search(text))
        stamp.utcoffset()  # raises for an offset of a day or more
    except (ValueError, ArithmeticError):
        return None
    return stamp
