"""Reads the messages that arrive on a bus, and refuses those that are malformed or past a limit."""

import json
import math
from typing import Any, NamedTuple

import msgspec

from edmstream.times import as_time

MAX_BYTES = 1 << 20
MAX_BATCH = 10_000
MAX_NAME = 256
MAX_OTHER_CHANNELS = 63

_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0, "": math.nan, "null": math.nan}
_ABSENT = object()


class Message(NamedTuple):
    """What a transport received. The topic names the stream, unless the payload does."""

    topic: str | None
    payload: bytes
    retained: bool = False


class Reading(msgspec.Struct):
    """One reading of a message. Its time is a number or ISO 8601 text, as it was sent."""

    stream: str
    value: float
    x: dict[str, float] | None = None
    time: str | int | float | None = None
    seq: int | None = None


class RejectedError(ValueError):
    """A message, or one reading of a batch, cannot be used. `reason` is a label for metrics."""

    def __init__(self, text: str, reason: str = "malformed") -> None:
        super().__init__(text)
        self.reason = reason


class Form(NamedTuple):
    """Where a device's own JSON keeps things. Each path is keys or list positions, joined by dots."""

    field: str | None = None
    time_field: str | None = None
    channels: tuple[str, ...] = ()
    events: bool = False


def items(payload: bytes) -> list[Any]:
    """The objects or bare values that a payload holds: one, or those of a batch."""
    if len(payload) > MAX_BYTES:
        raise RejectedError(f"a message is over {MAX_BYTES:,} bytes", "too_large")
    try:
        text = payload.decode("utf-8-sig").strip()
        # Unlike msgspec, json accepts the NaN that Python writes.
        content = json.loads(text) if text.startswith(("{", "[", '"')) else text
    except (ValueError, RecursionError) as error:
        raise RejectedError(f"a message is not JSON ({error}): {payload[:60]!r}") from None
    if not text:
        raise RejectedError("a message is empty")
    if not isinstance(content, list):
        return [content]
    if len(content) > MAX_BATCH:
        raise RejectedError(f"a batch has over {MAX_BATCH:,} readings", "batch_too_long")
    return content


def stream_name(item: Any, topic: str | None) -> str:
    """The stream that one of `items` belongs to."""
    name = item.get("stream", topic) if type(item) is dict else topic
    if name is None:
        raise RejectedError('a reading names no stream: send {"stream": "pump-7", "value": 3.2}')
    return checked_name(str(name) if type(name) is int else name)


def checked_name(name: Any) -> str:
    """`name`, if a stream or a channel can have it."""
    if type(name) is not str or not name:
        raise RejectedError(f"a name must be text, not {_shown(name)}")
    if len(name) > MAX_NAME:
        raise RejectedError(f"a name is over {MAX_NAME} characters: {_shown(name)}", "name_too_long")
    if not name.isascii() and name.encode(errors="replace").decode() != name:
        raise RejectedError(f"a name is not valid Unicode: {_shown(name)}")
    return name


def reading(item: Any, stream: str, form: Form) -> Reading:
    """One of `items` as a reading.

    Examples
    --------
    >>> (item,) = items(b'{"ts": 1700000000, "data": {"flow": "3.2", "rpm": [980]}}')
    >>> reading(item, "pump-7", Form("data.flow", "ts", ("data.rpm.0",)))
    Reading(stream='pump-7', value=3.2, x={'data.rpm.0': 980.0}, time=1700000000, seq=None)
    """
    if type(item) is not dict:
        return Reading(stream, math.nan if form.events else _number(item))
    value, x, time = item.get("value", _ABSENT), item.get("x"), item.get("time")
    # A message in the standard form is read as one, whatever paths are set for devices.
    if value is _ABSENT or "stream" not in item:
        if form.field:
            value = _follow(item, form.field)
            found = ((path, _follow(item, path)) for path in form.channels)
            x = {path: each for path, each in found if each is not _ABSENT}
        if form.time_field and (time := _follow(item, form.time_field)) is _ABSENT:
            raise RejectedError(f"a reading has no {form.time_field!r}")
    if value is _ABSENT and not form.events:
        raise RejectedError(f"a reading has no {form.field or 'value'!r}, only {_shown(', '.join(item))}")
    seq = item.get("seq")
    if seq is not None and not (type(seq) is int and -(2**63) <= seq < 2**64):
        raise RejectedError(f"seq must be a whole number of at most 64 bits, not {_shown(seq)}")
    return Reading(stream, math.nan if form.events else _number(value), _channels(x), _time(time), seq)


def _number(value: Any) -> float:
    if type(value) is float:
        return value
    if value is None:
        return math.nan
    if type(value) is str and (word := value.strip().lower()) in _WORDS:
        return _WORDS[word]
    try:
        return float(value)
    except OverflowError:
        return math.nan
    except (TypeError, ValueError):
        raise RejectedError(f"a value must be a number, not {_shown(value)}") from None


def _channels(x: Any) -> dict[str, float] | None:
    if x is None:
        return None
    if type(x) is not dict:
        raise RejectedError(f"x must map channel names to values, not be {_shown(x)}")
    if len(x) > MAX_OTHER_CHANNELS:
        raise RejectedError(f"x has over {MAX_OTHER_CHANNELS} channels", "too_many_channels")
    return {checked_name(name): _number(value) for name, value in x.items()} or None


def _time(time: Any) -> str | int | float | None:
    if time is None:
        return None
    try:
        if type(time) is str and len(time) <= 64 and time.isascii():
            if time.replace(".", "", 1).isdecimal() and len(time) != 8:  # eight digits are a date
                return _time(float(time) if "." in time else int(time))
            as_time(time)
            return time
        if type(time) in (int, float) and -(2**63) < time < 2**63:
            return time  # type: ignore[no-any-return]
    except ValueError:
        pass
    raise RejectedError(f"time must be a number or ISO 8601 text, not {_shown(time)}")


def _follow(content: Any, path: str) -> Any:
    if path in content:  # a key may itself hold dots
        return content[path]
    for key in path.split("."):
        if type(content) is list and key.isdecimal() and int(key) < len(content):
            content = content[int(key)]
        elif type(content) is dict and key in content:
            content = content[key]
        else:
            return _ABSENT
    return content


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return repr(value[:60]) if isinstance(value, str) else repr(value)[:60]
