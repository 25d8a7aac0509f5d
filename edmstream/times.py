"""Times and durations: the forms they are given in, and the words they are reported in."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta, timezone
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

Time: TypeAlias = datetime | float
TimeLike: TypeAlias = datetime | date | np.datetime64 | str | float | None
Duration: TypeAlias = timedelta | str

_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3}
_SPELLINGS = _UNITS | {"year": 31_556_952, "y": 31_556_952, "w": 604_800, "d": 86_400, "h": 3600, "hr": 3600}
_SPELLINGS |= {"min": 60, "m": 60, "sec": 1, "s": 1, "ms": 1e-3, "us": 1e-6}
_TIME_NAME = re.compile(
    r"(unix|epoch|utc|local|elapsed|event|sample)? ?"
    r"(date ?time|time ?stamp|time|date|epoch|unix|elapsed|seconds|millis|year|step|ts|t|zeit|datum)"
    r"( (s|sec|seconds|ms|us|ns|min|h|hours|d|days|years|utc|unix|epoch|step))?"
    r"|\w+ (time ?stamp|datum)|(created|recorded|measured|observed|received) at"
)


def as_time(time: Any) -> Time | None:
    """`time` as a number, or a datetime with a fixed offset or none. NaN and NaT are no time."""
    if type(time) is datetime and (time.tzinfo is None or type(time.tzinfo) is timezone):
        return time
    if isinstance(time, int | float | np.integer | np.floating):
        if not -(2**63) < time < 2**63:
            return None
        return int(time) if isinstance(time, int | np.integer) else float(time)
    if time is None or (isinstance(time, datetime | np.datetime64) and time != time):
        return None
    if isinstance(time, datetime):
        offset = time.utcoffset()
        return datetime.combine(time.date(), time.time(), None if offset is None else timezone(offset))
    if isinstance(time, date):
        return datetime(time.year, time.month, time.day)
    if isinstance(time, str | np.datetime64):
        try:
            return datetime.fromisoformat(time if isinstance(time, str) else str(time.astype("M8[us]")))
        except ValueError:
            pass
    raise ValueError(f"time must be a datetime, a number or ISO 8601 text, not {time!r:.60}")


def seconds(duration: object, name: str) -> float:
    """The length of a duration such as ``"30d"`` or ``"1h 30min"``. `name` is the setting's, for errors."""
    total = math.nan
    if isinstance(duration, timedelta):
        total = duration.total_seconds()
    elif isinstance(duration, str) and re.fullmatch(r"( *\d+(\.\d+)? *(?!M\b)[A-Za-z]+)+ *", duration):
        terms = re.findall(r"([\d.]+) *([a-z]+)", duration.lower())
        total = sum(
            float(count) * _SPELLINGS.get(unit, _SPELLINGS.get(unit.removesuffix("s"), math.nan))
            for count, unit in terms
        )
    if not 0 < total < 1e11:
        raise ValueError(f"{name} must be a positive number or a duration such as '1min', not {duration!r}")
    return total


def epoch_units(number: float) -> float:
    """How many make a second, where `number` counts seconds, ms, us or ns since 1970."""
    size = abs(number)
    return 1.0 if size < 1e11 else 1e3 if size < 1e14 else 1e6 if size < 1e17 else 1e9


def largest_unit(length: float) -> tuple[str, float]:
    """The name and length of the largest everyday unit that `length` seconds (nearly) fill."""
    filled = (unit for unit in _UNITS.items() if length >= 0.99 * unit[1])
    return next(filled, ("millisecond", 1e-3))


def counted(count: float, noun: str) -> str:
    """``1 gap``, ``2 gaps``."""
    number = f"{count:,}" if isinstance(count, int) else f"{round(count, 1):,g}"
    return f"{number} {noun}{'' if number == '1' else 's'}"


def when(time: Time | None, index: int) -> str:
    """A reading's place in words, by its time if it has one."""
    if isinstance(time, datetime):
        return f"{time:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")
    return f"reading {index:,}" if time is None or time != time else f"time {time:.15g}"


def is_time_name(name: object) -> bool:
    """Whether a column of this name holds the time, as ``Time (s)`` does and ``response time`` does not."""
    return bool(_TIME_NAME.fullmatch(" ".join(re.findall(r"[^\W_]+", str(name).casefold()))))


def runs_backwards(times: Iterable[Any]) -> bool:
    """Whether `times` are sorted newest first, as opposed to holding a late stamp or two."""
    pairs = list(pairwise(time for time in times if time is not None))
    falls = sum(later < earlier for earlier, later in pairs)
    return falls >= 2 and falls > 4 * sum(later > earlier for earlier, later in pairs)
