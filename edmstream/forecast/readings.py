"""Turns arrays, Series, frames and lists into single readings."""

from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from edmstream.jit import Floats
from edmstream.space.history import Channels, as_number

Readings = Iterator[tuple[float, Channels | None]]

_CHUNK = 4096


def as_column(values: Any, name: object = "ys") -> Floats:
    """One channel's readings as floats, with NaN for missing ones."""
    array = np.asarray(list(values) if isinstance(values, Iterator) else values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one sequence of readings; got shape {array.shape}")
    if array.dtype.kind in "fiub":
        return array.astype(float, copy=False)
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not times")
    return np.array([as_number(value, name) for value in array.tolist()], float)


def rows(ys: Any, X: Any = None) -> Readings:
    """Each reading as ``(y, x)``. Everything is checked before the first is given.

    `X` is a frame, a mapping of names to columns, a sequence of mappings, or an array of numbered columns.
    """
    targets = as_column(ys)
    if X is None:
        return zip(_floats(targets), repeat(None))
    table = X if isinstance(X, Mapping | pd.DataFrame) else pd.DataFrame(_records(X))
    columns = {name: as_column(column, name) for name, column in table.items()}
    for name, column in columns.items():
        if len(column) != len(targets):
            raise ValueError(f"channel {name!r} has {len(column)} readings, and ys has {len(targets)}")
    together = zip(_floats(targets), *map(_floats, columns.values()), strict=True)
    return ((y, dict(zip(columns, others, strict=True))) for y, *others in together)


def _records(X: Any) -> Any:
    return X if isinstance(X, np.ndarray | pd.Series) else [{} if x is None else x for x in X]


def _floats(column: Floats) -> Iterator[float]:
    for start in range(0, len(column), _CHUNK):
        yield from column[start : start + _CHUNK].tolist()
