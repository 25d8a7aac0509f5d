"""The monitor's door to pandas: readings from arrays, Series and DataFrames, and a DataFrame of steps."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from edmstream.forecast.readings import rows
from edmstream.step import Step
from edmstream.times import Time, as_time, is_time_name, runs_backwards

_SAVED_INDEX = "Unnamed: 0"  # what `read_csv` calls the row numbers that `to_csv` wrote


def readings(data: Any, X: Any, target: Any, time: Any, events: bool) -> list[tuple[Any, Any, Time | None]]:
    """The arguments of `Monitor.update` for each row. See `Monitor.replay`."""
    if isinstance(data, dict) or (isinstance(data, np.ndarray) and data.ndim == 2):
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame):
        if time is None:
            time = time_column(data.drop(columns=target, errors="ignore") if target is not None else data)
        if isinstance(time, str):
            time, data = _column(data, time), data.drop(columns=time)
    if time is None and isinstance(getattr(data, "index", None), pd.DatetimeIndex | pd.PeriodIndex):
        time = data.index
    if isinstance(data, pd.DataFrame):
        data, X = _split(data, X, target, events and time is not None)
    elif isinstance(data, Iterator):
        data = list(data)
    if events and (time is None or pd.api.types.is_datetime64_any_dtype(data)):
        time = data
    times = [None] * len(data) if time is None or time is False else as_times(time)
    if len(times) != len(data):
        raise ValueError(f"there are {len(data)} values but {len(times)} times")
    if runs_backwards(times[:1000]):
        raise ValueError("the rows are sorted newest first: sort them oldest first")
    pairs = rows(np.zeros(len(data)) if events else data, X)
    return [(None if events else y, x, stamp) for (y, x), stamp in zip(pairs, times, strict=True)]


def table(steps: list[Step]) -> pd.DataFrame:
    """One row for each step, labelled by its index."""
    frame = pd.DataFrame(map(msgspec.structs.astuple, steps), columns=Step.__struct_fields__)
    frame["note"] = frame["note"].astype("string")  # the same type whether or not there are notes
    return frame.set_axis(frame["index"].rename(None))


def time_column(frame: pd.DataFrame) -> Any:
    """A column of datetimes, or else the name of a column that holds the time, or None."""
    stamped = list(frame.select_dtypes(["datetime", "datetimetz"]).columns)
    if stamped:
        return frame[stamped[0]]
    if isinstance(frame.index, pd.DatetimeIndex) or frame.shape[1] < 2:
        return None
    return next((name for name in frame.columns if is_time_name(name) and _is_ordered(frame[name])), None)


def numbers_of(frame: pd.DataFrame, target: Any = None) -> pd.DataFrame:
    """The numeric columns, less row numbers that pandas saved, unless they are the target or alone."""
    numeric = frame.select_dtypes(["number", "bool"])
    saved = _SAVED_INDEX in numeric and target != _SAVED_INDEX and numeric.shape[1] > 1
    return numeric.drop(columns=_SAVED_INDEX) if saved and _is_ordered(numeric[_SAVED_INDEX]) else numeric


def _is_ordered(column: "pd.Series[Any]") -> bool:
    """Whether a column runs one way, as a time does and a temperature named T does not."""
    if not pd.api.types.is_numeric_dtype(column) or len(column) < 2:
        return True
    return abs(float(np.sign(column.astype(float).diff()).mean())) > 0.8


def _column(frame: pd.DataFrame, name: Any) -> "pd.Series[Any]":
    if name not in frame.columns:
        raise ValueError(f"no column is named {name!r}; there are {list(frame.columns)}")
    column: pd.Series[Any] = frame[name]
    return column


def _split(frame: pd.DataFrame, X: Any, target: Any, only_channels: bool) -> tuple[Any, Any]:
    """The values and the other channels."""
    numeric = numbers_of(frame, target)
    if only_channels:
        values = np.zeros(len(frame))
    else:
        choices = list(numeric.columns if numeric.shape[1] else frame.columns)
        if target is None and len(choices) != 1:
            raise ValueError(f"choose the column to forecast with target=, one of {choices}")
        target = choices[0] if target is None else target
        values, numeric = _column(frame, target).to_numpy(), numeric.drop(columns=target, errors="ignore")
    return values, numeric.rename(columns=str) if X is None and numeric.shape[1] else X


def as_times(times: Iterable[Any]) -> list[Time | None]:
    """Each of `times` as the clock takes it."""
    index = pd.Index(list(times) if isinstance(times, Iterator) else times)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    stamps = index.to_pydatetime() if isinstance(index, pd.DatetimeIndex) else index.tolist()
    return [as_time(stamp) for stamp in stamps]
