"""What the log holds, and what workers report. All of it travels as MessagePack."""

import math
from typing import Literal, TypeAlias

import msgspec

Action: TypeAlias = Literal["read", "backfill", "reset", "retire"]


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A reading or an operator's order, as logged.

    `arrival` is in seconds since 1970. `channel` is set where the value is another channel's, from a topic
    that is grouped with the stream.
    """

    stream: str
    arrival: float
    value: float = math.nan
    x: dict[str, float] | None = None
    time: str | int | float | None = None
    seq: int | None = None
    channel: str | None = None
    action: Action = "read"


class Summary(msgspec.Struct, array_like=True, gc=False):
    """What metrics and listings say of a stream, whether or not it is in memory.

    `alerts` counts by kind. `raised` is when each kind last was, with ``regime_return`` for a shift to a
    regime seen before.
    """

    readings: int = 0
    status: str = "warming_up"
    last_seen: float = math.nan
    silent_after: float = math.nan
    skill: float = math.nan
    usual_skill: float = math.nan
    drift: float = math.nan
    instability: float = math.nan
    regime: int = 0
    alerts: dict[str, int] = {}
    raised: dict[str, float] = {}
    repeats: int = 0
    missed: int = 0
    restarts: int = 0
    backfilled: int = 0


class Answer(msgspec.Struct, array_like=True):
    """One worker's share of the results of one batch. A summary of None is a retired stream's."""

    batch: int
    lines: bytes = b""
    alert_lines: bytes = b""
    summaries: dict[str, Summary | None] = {}
    counts: dict[str, int] = {}


class Report(msgspec.Struct, array_like=True):
    """A message from a worker, which no longer needs the batches up to `saved`."""

    saved: int
    resident: int
    answer: Answer | None = None
    problems: list[str] = []
    fatal: str | None = None


encode = msgspec.msgpack.encode
decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode
decode_summary = msgspec.msgpack.Decoder(Summary).decode
decode_report = msgspec.msgpack.Decoder(Report).decode
