"""What the commands that study a whole table share: reading it, and showing progress."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeAlias

from edmstream.cli.options import TableFlags
from edmstream.cli.terminal import say
from edmstream.io.columns import Columns, find_name, listed
from edmstream.io.table import Table

if TYPE_CHECKING:
    import pandas as pd

_Rows: TypeAlias = list[tuple[Any, dict[str, float]]]  # one stream's times and values


def read_columns(
    table: Table, reader: TableFlags, names: Sequence[str], most: int | None
) -> tuple["pd.DataFrame", list[Any] | None]:
    """The named columns, then others up to `most` in all if that is given; and their times, if any.

    Each stream of a long table is a column, or if the table has several columns of values, ``stream/column``.
    """
    columns = Columns(table)
    taken = [found for name in names if (found := find_name(table.names, name)) is not None]
    time, stream = columns.keys(reader.time, reader.stream, taken, False)
    chosen = list(dict.fromkeys(taken if stream else map(columns.named, names)))
    if most or stream:  # one more than is used, so that the user hears of it
        chosen += columns.values([*chosen, *time, *stream])[: None if stream or not most else most + 1]
    used = [table.names[column] for column in chosen]
    feed = reader.feed(table, used[0] if used else None, used[1:])
    streams: dict[str | None, _Rows] = defaultdict(list)
    for name, y, x, stamp in feed:
        streams[name].append((stamp, {used[0]: y, **(x or {})}))
    if remarks := feed.remarks():
        say("; ".join(remarks))

    sources = {column: (rows, column) for rows in streams.values() for column in used}
    if len(streams) > 1:
        sources = {
            f"{name}/{column}" if len(used) > 1 else f"{name}": (rows, column)
            for column in used
            for name, rows in streams.items()
        }
        labels = [_stream_named(table, list(sources), name) for name in names]
    else:
        labels = [table.names[columns.named(name)] for name in names]
    if not sources or not set(labels) <= set(sources):
        raise ValueError(f"{table.name} holds no readings of {listed(labels or used)}")
    if most:
        labels += sorted(sources, key=lambda label: _is_constant(*sources[label]))
        if len(sources) > most:
            say(f"only {most} columns of values are used: name the ones you want")
    labels = list(dict.fromkeys(labels))[:most]

    import pandas as pd  # only now, so that a mistake in the file is reported at once

    first = sources[labels[0]][0]
    frame = pd.DataFrame({label: _aligned(*sources[label], first) for label in labels}, dtype=float)
    return frame, [stamp for stamp, _ in first] if feed.time else None


def _stream_named(table: Table, labels: list[str], name: str) -> str:
    found = find_name(labels, name)
    if found is None:
        raise ValueError(f"{table.name} has no stream {name!r}; it has {listed(labels)}")
    return labels[found]


def _is_constant(rows: _Rows, column: str) -> bool:
    return len({values[column] for _, values in rows if values[column] == values[column]}) < 2


def _aligned(rows: _Rows, column: str, first: _Rows) -> Any:
    """At each row of the `first` stream, the nearest reading of `rows` within half a step."""
    import pandas as pd

    def places(stream: _Rows) -> "pd.Series[float]":
        if isinstance(origin := first[0][0], datetime):
            return pd.Series([(stamp - origin).total_seconds() for stamp, _ in stream])
        return pd.Series(
            range(len(stream)) if origin is None else [stamp for stamp, _ in stream], dtype=float
        )

    readings = [values[column] for _, values in rows]
    if rows is first:
        return readings
    wanted = places(first)
    reach = abs(wanted.diff().median()) / 2 if len(first) > 1 else 0.0
    by_place = pd.Series(readings).groupby(places(rows)).first()
    return by_place.reindex(wanted, method="nearest", tolerance=reach).to_numpy()


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A function that shows a task and its share done: as a bar on a terminal, and else as a line a task."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description:32}"), BarColumn(30), TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        row = bar.add_task("Starting", total=1)

        def show(task: str, share: float) -> None:
            if bar.disable and task != bar.tasks[0].description:
                say(task.lower())
            bar.update(row, description=task, completed=share)

        yield show
