"""The service's streams on Spark: a DataFrame of readings in, a DataFrame of steps out.

Rows cross between Java and Python as the JSON that the service reads and writes, so both accept the same
readings and give the same answers.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import msgspec
import pandas as pd
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.streaming.stateful_processor import StatefulProcessor

from edmstream import state
from edmstream.io import messages
from edmstream.io.writers import json_line
from edmstream.patches import Patches
from edmstream.service.records import Entry
from edmstream.service.settings import Rules
from edmstream.service.stream import Stream
from edmstream.space.history import check_names
from edmstream.times import Duration, seconds

_STEP = """
    index long, time {time}, value double, status string, expected double,
    forecast array<double>, lower array<double>, upper array<double>, forecast_times array<{other_time}>,
    rho double, mae double, rmse double, skill double,
    jacobian array<double>, jacobian_drift double, eigenvalue double, instability double, regime int,
    alerts array<struct<
        kind string, index long, time {other_time}, start long, start_time {other_time},
        evidence string, message string, id string, returning boolean
    >>,
    gap long, average double, note string
"""
_ANSWERS = "stream string, step string"
_ROWS_AT_ONCE = 10_000
_NOT_CHANNELS = ("stream", "time", "value", "x", "seq")
_SERVICE_ONLY = ("field", "time_field", "target", "channels", "silent_after")
_AS_JSON = {
    "ignoreNullFields": "false",
    "timeZone": "UTC",
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_STORE = {
    "spark.sql.streaming.stateStore.providerClass": (
        "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
    ),
    "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": "true",
}
_NUMBERS = (types.NumericType, types.BooleanType)


def monitor(
    readings: DataFrame,
    *,
    channels: Sequence[str] | None = None,
    streams: Mapping[str, Mapping[str, Any]] | None = None,
    expire_after: Duration | None = None,
    **settings: Any,
) -> DataFrame:
    """Run a monitor for each stream of a streaming or static DataFrame.

    Unless the session has chosen otherwise, a streaming DataFrame sets its state store to RocksDB with
    changelog checkpoints.

    Parameters
    ----------
    readings
        Has the columns ``stream``, ``time`` (a timestamp, a date or a number) and ``value``, and may have
        ``x``, a map or struct of other channels.
    channels
        The columns that are other channels. By default every other numeric column but ``seq`` is one.
    streams
        Settings for the streams whose names match a pattern, as in ``{"pump-*": {"every": "1min"}}``.
    expire_after
        Forget a stream that has had no row for this long by the wall clock, as in ``"30d"``.
    **settings
        The service's settings for every stream, such as `horizon`, `every`, `model` or `max`.

    Returns
    -------
    DataFrame
        One row for each reading: ``stream`` and the fields of `Step`, with null for NaN. A row that no
        monitor took has the status ``"repeat"`` or ``"rejected"``, and no index. A stream that expires adds
        a row with the status ``"expired"``.

    Examples
    --------
    >>> from pyspark.sql import SparkSession
    >>> rows = [("pump-7", second, float(second % 3)) for second in range(60)]
    >>> readings = SparkSession.active().createDataFrame(rows, "stream string, time long, value double")
    >>> monitor(readings, model="simplex", horizon=2).where("index = 59").first().forecast
    [0.0, 1.0]
    """
    rules = _rules(settings, streams)
    lifetime = None if expire_after is None else seconds(expire_after, "expire_after")
    kinds = {field.name.lower(): field.dataType for field in readings.schema}
    for name in (
        ("stream", "time") if all(each.events for each in rules.each) else ("stream", "time", "value")
    ):
        if name not in kinds:
            raise ValueError(f"no column is named {name!r}; there are {readings.columns}")
    time_type = _time_type(kinds["time"])
    reading = sql.struct(
        sql.col("time").try_cast(time_type).alias("time"),
        (_number(readings, "value") if "value" in kinds else sql.lit(None)).alias("value"),
        *_channels(readings, kinds.get("x"), channels),
    )
    # Text that is not valid UTF-8 could not cross to Python. Like null, it becomes a name that is refused.
    name = sql.coalesce(sql.try_validate_utf8(sql.col("stream").cast("string")), sql.lit(""))
    grouped = readings.select(name.alias("stream"), sql.to_json(reading, _AS_JSON).alias("reading")).groupBy(
        "stream"
    )

    def backfill(key: tuple[Any, ...], rows: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        yield from _Batch(key[0], rules, None).answer(rows)

    if readings.isStreaming:
        for key, value in _STORE.items():
            if readings.sparkSession.conf.get(key, None) is None:
                readings.sparkSession.conf.set(key, value)
        # Timers make Spark run batches that have no rows, so they are used only when asked for.
        clock = "None" if lifetime is None else "ProcessingTime"
        answers = grouped.transformWithStateInPandas(_Processor(rules, lifetime), _ANSWERS, "Append", clock)
    else:
        answers = grouped.applyInPandas(backfill, _ANSWERS)
    schema = _STEP.format(time=time_type, other_time="double" if time_type == "long" else time_type)
    # Selecting the struct's fields, instead of `inline`, would let a later filter parse each row again.
    return answers.select("stream", sql.inline(sql.array(sql.from_json("step", schema))))


def _rules(settings: Mapping[str, Any], streams: Mapping[str, Mapping[str, Any]] | None) -> Rules:
    """The streams' settings, checked here so that a wrong one is not met on an executor."""
    for keys in (settings, *(streams or {}).values()):
        for name in _SERVICE_ONLY:
            if name in keys:
                raise ValueError(f"{name} is a setting of the service alone: on Spark, use a query")
    rules = Rules(settings, streams)
    for each in rules.each:
        each.new_monitor()
    return rules


def _time_type(kind: types.DataType) -> str:
    if isinstance(kind, types.TimestampType):
        return "timestamp"
    if isinstance(kind, types.TimestampNTZType | types.DateType):
        return "timestamp_ntz"
    if isinstance(kind, types.NumericType):
        return "long" if isinstance(kind, types.IntegralType) else "double"
    raise ValueError(
        f"time must be a timestamp, a date or a number, not {kind.simpleString()}: see try_to_timestamp"
    )


def _number(readings: DataFrame, name: str) -> Column:
    """A column as doubles. Text stays as it is, so that a bad value can be told from a missing one."""
    quoted = "`" + name.replace("`", "``") + "`"
    kind = readings.select(quoted).schema[0].dataType
    if not isinstance(kind, (*_NUMBERS, types.StringType, types.NullType)):
        raise ValueError(f"{name} must hold numbers or text, not {kind.simpleString()}")
    return sql.col(quoted) if isinstance(kind, types.StringType) else sql.col(quoted).cast("double")


def _channels(readings: DataFrame, x: types.DataType | None, names: Sequence[str] | None) -> list[Column]:
    """The parts of a reading that hold other channels: ``x`` as it is, and ``columns``."""
    if not isinstance(x, types.MapType | types.StructType | None) and "x" not in (names or ()):
        raise ValueError('x must be a map or a struct of channels, or be named in channels=["x"]')
    if names is None:
        numeric = (field.name for field in readings.schema if isinstance(field.dataType, _NUMBERS))
        names = [name for name in numeric if name.lower() not in _NOT_CHANNELS]
    elif isinstance(names, str) or not set(names) <= set(readings.columns):
        raise ValueError(f"channels must list some of the columns {readings.columns}, not be {names!r}")
    check_names(names)
    parts = [sql.col("x").alias("x")] if isinstance(x, types.MapType | types.StructType) else []
    if names:
        parts.append(sql.struct(*(_number(readings, name).alias(name) for name in names)).alias("columns"))
    return parts


class _Batch:
    """One stream's share of a batch. `stream` is None until the stream has had a sound reading."""

    def __init__(self, name: str, rules: Rules, stream: Stream | None) -> None:
        self.name, self.stream, self._rules = name, stream, rules
        self._counts = Counter[str]()

    def answer(self, rows: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """A row for each of `rows`, which Spark gives in no order."""
        sound, refused = [], []
        for text in (text for chunk in rows for text in chunk["reading"].tolist()):
            item = msgspec.json.decode(text)
            try:
                sound.append((item["time"], text, self._entry(item)))
            except ValueError as error:
                refused.append(_unanswered("rejected", str(error), item["time"]))
        for start in range(0, len(refused), _ROWS_AT_ONCE):
            yield _answers(self.name, refused[start : start + _ROWS_AT_ONCE])
        # Stamps have one width and zone, so they sort as text. Content settles ties, so a retry agrees.
        sound.sort(key=itemgetter(0, 1))
        for start in range(0, len(sound), _ROWS_AT_ONCE):
            yield _answers(self.name, [self._take(each[2]) for each in sound[start : start + _ROWS_AT_ONCE]])

    def _entry(self, item: dict[str, Any]) -> Entry:
        if not self.name:
            raise ValueError("a reading's stream is null, empty or not valid Unicode")
        settings = self._rules.settings(messages.checked_name(self.name))
        if "columns" in item:
            item["x"] = (item.get("x") or {}) | item["columns"]
        reading = messages.reading(item, self.name, messages.Form(events=settings.events))
        if reading.time is None:
            raise ValueError("a reading has no time, so its place among the others is unknown")
        if self.stream is None:
            self.stream = Stream(self.name, settings)
        self.stream.adopt(settings)
        # When a row arrived would differ on a retry, and a stamped reading's answer does not depend on it.
        return Entry(self.name, 0.0, settings.screen(reading.value), reading.x, reading.time)

    def _take(self, entry: Entry) -> bytes:
        assert self.stream is not None
        try:
            step = self.stream.take(entry, self._counts, 0.0)
        except (ValueError, ArithmeticError) as error:  # anything else is no fault of the row: Spark retries
            return _unanswered("rejected", str(error), entry.time)
        if step is None:
            return _unanswered(
                "repeat", "the same as an earlier row, so not learned", entry.time, entry.value
            )
        if isinstance(entry.time, int):
            step.time = entry.time  # a change of unit is converted, which would not fit a column of integers
        return json_line(step)


class _Processor(StatefulProcessor):  # type: ignore[misc]
    """Keeps each stream in a list state, since Spark writes a value state whole whenever it changes."""

    def __init__(self, rules: Rules, lifetime: float | None) -> None:
        self._rules, self._lifetime = rules, lifetime

    def init(self, handle: Any) -> None:
        self._handle = handle
        self._patches = handle.getListState("patches", "patch binary")

    def handleInputRows(
        self, key: Any, rows: Iterator[pd.DataFrame], timerValues: Any
    ) -> Iterator[pd.DataFrame]:
        (name,) = key
        source = f"the state of the stream {name!r}"
        # PySpark takes any failure to read a list for its end, which must not pass for a new stream.
        exists = self._patches.exists()
        patches = Patches((patch for (patch,) in self._patches.get()) if exists else (), source)
        stream = state.loads(patches.latest or b"", Stream, source) if exists else None
        batch = _Batch(name, self._rules, stream)
        yield from batch.answer(rows)
        if batch.stream is None:
            return
        patch, replaces = patches.patch(state.dumps(batch.stream))
        (self._patches.put if replaces else self._patches.appendList)([(patch,)])
        if self._lifetime is not None:
            for due in list(self._handle.listTimers()):
                self._handle.deleteTimer(due)
            self._handle.registerTimer(
                timerValues.getCurrentProcessingTimeInMs() + round(1000 * self._lifetime)
            )

    def handleExpiredTimer(self, key: Any, timerValues: Any, expiredTimerInfo: Any) -> Iterator[pd.DataFrame]:
        self._patches.clear()
        yield _answers(key[0], [_unanswered("expired", "idle for longer than expire_after, so forgotten")])


def _unanswered(status: str, note: str, time: object = None, value: float | None = None) -> bytes:
    return msgspec.json.encode({"time": time, "value": value, "status": status, "note": note})


def _answers(name: str, steps: list[bytes]) -> pd.DataFrame:
    return pd.DataFrame({"stream": name, "step": [step.decode() for step in steps]})
