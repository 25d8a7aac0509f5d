"""What the commands that study a whole table share: reading it, and showing progress."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from edmstream.cli.terminal import say
from edmstream.io.columns import Columns
from edmstream.io.feed import Feed
from edmstream.io.table import Table
from edmstream.times import Time

if TYPE_CHECKING:
    import pandas as pd


def read_columns(
    table: Table,
    names: Sequence[str],
    most: int,
    time: Sequence[str] | None,
    dates: str | None,
    decimal: str | None,
) -> tuple["pd.DataFrame", list[Time | None] | None]:
    """The named columns, then other columns of values up to `most` in all; and their times, if any."""
    columns = Columns(table)
    chosen = list(dict.fromkeys(map(columns.named, names)))
    timing = columns.time(chosen, False) if time is None else [columns.named(name) for name in time]
    stream = columns.stream(timing, chosen)
    if stream is not None and len({row[stream] for row in table.sample}) > 1:
        raise _several_streams(table, table.names[stream])
    others = columns.values([*chosen, *timing, stream]) if len(chosen) < most else []
    room = max(0, most - len(chosen))
    if len(others) > room:
        say(f"only the first {most} columns of values are used: name the ones you want")
    used = [table.names[column] for column in (*chosen, *others[:room])]
    feed = Feed(table, used[0] if used else None, used[1:], time, dates=dates, decimal=decimal)
    readings = list(feed)
    if len({reading[0] for reading in readings}) > 1:
        raise _several_streams(table, feed.stream)
    if remarks := feed.remarks():
        say("; ".join(remarks))

    import pandas as pd  # only now, so that a mistake in the file is reported at once

    frame = pd.DataFrame([{feed.target: y, **(x or {})} for _, y, x, _ in readings], dtype=float)
    return frame, [reading[3] for reading in readings] if feed.time else None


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


def _several_streams(table: Table, column: str | None) -> ValueError:
    return ValueError(
        f"{table.name} holds several streams, named in {column!r}: keep one, or give each a column of its own"
    )
