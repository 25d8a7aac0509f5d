"""Turns what users pass into screened floats, one row a step, as a monitor would see them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from edmstream import frames
from edmstream.clock import Clock
from edmstream.forecast.readings import as_column
from edmstream.jit import Floats, Ints
from edmstream.space.history import LONGEST_GAP, History, robust_spread
from edmstream.space.screen import ABSURD, OVERLOAD
from edmstream.times import Time, counted, runs_backwards


class TooLittleError(ValueError):
    """The data is too short, too broken or too still for an analysis."""


def as_table(data: Any, names: Sequence[Any] | None = None) -> pd.DataFrame:
    """The named columns of `data`, or all its numeric ones but the time.

    If `data` has times, gaps become missing rows, late rows are dropped, and the times are the index.
    """
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
    for name in names or ():
        if name not in frame.columns:
            raise ValueError(f"no column is named {name!r}; there are {list(frame.columns)}")
    if frame.columns.has_duplicates:
        raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    time = frames.time_column(frame)
    if isinstance(time, str):
        time = None if time in (names or ()) else frame[time]
    if names is None:
        names = [name for name in frames.numbers_of(frame).columns if time is None or name != time.name]
    table = pd.DataFrame({name: screened(as_column(frame[name], name)) for name in names}, frame.index)
    if time is None and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        time = frame.index
    if time is None:
        return table
    table.index = pd.Index(time)
    index = table.index
    rising = index.dtype.kind in "iufM" and index.is_monotonic_increasing and index.is_unique
    if rising and len(np.unique(np.diff(index.to_numpy()))) == 1:
        return table
    return placed(table, frames.as_times(time))


def placed(table: pd.DataFrame, times: Sequence[Time | None]) -> pd.DataFrame:
    """`table` with one row for each step of its `times`."""
    rows = steps_of(times)
    # If each dropped row only leaves a gap at its own place, its stamp was mistyped and the row is sound.
    if len(rows) == len(table) and ((rows < 0) | (rows == np.arange(len(rows)))).all():
        return table
    return on_steps(table, rows)


def as_series(values: Any) -> Floats:
    """One channel, from a sequence, a Series or a frame with one column of values."""
    if not isinstance(values, pd.Series | pd.DataFrame):
        return screened(as_column(values, "the series"))
    table = as_table(values) if isinstance(values, pd.DataFrame) else as_table(values.to_frame(0), [0])
    if table.shape[1] != 1:
        raise ValueError(f"pass one column of the table, from {list(table.columns)}")
    return table.to_numpy()[:, 0].copy()


def steps_of(times: Sequence[Time | None]) -> Ints:
    """The row that the monitor's clock puts at each step, or -1 in a gap. Very long gaps are cut short."""
    if runs_backwards(times[:1000]):
        raise ValueError("the rows are sorted newest first: sort them oldest first")
    clock, rows, lengths = Clock(), [], []
    for row, time in enumerate(times):
        clock.place(row, time, 0.0, None)
        for item in clock.due:
            rows.append(-1 if isinstance(item, int) else item[0])
            lengths.append(item if isinstance(item, int) else 1)
    gaps = rows.count(-1)
    if len(rows) - gaps < 0.75 * len(times):
        raise ValueError(
            f"{len(times) - len(rows) + gaps:,} of {len(times):,} rows repeat or precede an earlier time: "
            "keep one stream, sorted by time, or leave out the times"
        )
    return np.repeat(
        np.array(rows, np.int64), np.minimum(lengths, LONGEST_GAP + 4 * len(times) // (gaps or 1))
    )


def on_steps(table: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """The `rows` of `table`, with a missing row, label included, for each -1."""
    labels = pd.Index(table.index.to_series().reset_index(drop=True).reindex(rows))
    return table.reset_index(drop=True).reindex(rows).set_axis(labels)


def screened(values: Floats) -> Floats:
    """A copy with NaN for the infinite and absurd readings that a forecaster would not learn."""
    values = np.where(np.isfinite(values), values, np.nan)
    ordered = np.sort(values[values == values])
    if len(ordered):
        tail = min(2 + len(ordered) // 100, len(ordered) // 2)
        margin = min(ABSURD * (ordered[-1 - tail] / 2 - ordered[tail] / 2), OVERLOAD)
        if ordered[0] < ordered[tail] - margin or ordered[-1] > ordered[-1 - tail] + margin:
            history = History(None)
            for value in values.tolist():
                history.append(value)
            values[:] = np.nan
            values[history.steps[: history.size]] = history.values[0, : history.size]
    return values


def spread(values: Floats) -> float:
    """The robust standard deviation of the known values, or 0 if they have none."""
    return robust_spread(np.sort(values[values == values]))


def require_variation(values: Floats, name: str, least: int) -> None:
    """Refuse a channel that is too short or too still to say anything about."""
    known = values[values == values]
    if len(known) < least:
        raise TooLittleError(f"{name} has {counted(len(known), 'reading')}, and at least {least} are needed")
    if known.min() == known.max():
        raise TooLittleError(f"{name} is constant, so it has no dynamics to study")


def evenly(rows: Ints, most: int) -> Ints:
    """At most `most` of `rows`, one from each equal stretch. A fixed stride could fall in with a cycle."""
    if len(rows) <= most:
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
