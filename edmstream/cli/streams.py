"""``edmstream streams``: look after the service's streams, whether or not it is running."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import Argument, Context, Option, Typer

from edmstream.cli import options
from edmstream.cli.send import Name, default_name, table_readings
from edmstream.cli.terminal import log_to_terminal, printable, say
from edmstream.service import STATE

if TYPE_CHECKING:
    from edmstream.service.records import Summary

State: TypeAlias = Annotated[Path, Option(metavar="DIR", help="The service's state folder.")]
Names: TypeAlias = Annotated[
    list[str], Argument(metavar="NAME...", help="Streams, or patterns such as 'pump-*'.")
]

_HEADINGS = ("readings", "last seen", "status", "skill", "regime", "alerts", "seq gaps", "stream")

streams = Typer(
    help="List, reset, retire, back up and backfill the service's streams.", rich_markup_mode=None
)


@streams.callback(invoke_without_command=True)
def _help(context: Context) -> None:
    if context.invoked_subcommand is None:
        print(context.get_help())


@streams.command("list")
def list_streams(
    names: Annotated[list[str] | None, Argument(metavar="[NAME...]", help="Streams, or patterns.")] = None,
    state: State = Path(STATE),
    json: Annotated[
        bool, Option("--json", help="One JSON object for each stream, with every field.")
    ] = False,
) -> None:
    """Show each stream's readings, skill and alerts."""
    import msgspec

    from edmstream.service import admin

    with _storage(state):
        summaries = admin.summaries(state, names or ())
    if json:
        for name, summary in summaries.items():
            sys.stdout.buffer.write(
                msgspec.json.encode({"stream": name} | msgspec.structs.asdict(summary)) + b"\n"
            )
        return
    rows = [_HEADINGS, *(_row(name, summary) for name, summary in summaries.items())]
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADINGS) - 1)]
    for row in rows:
        print(*map(str.rjust, row, widths), row[-1], sep="  ")


@streams.command()
def reset(names: Names, state: State = Path(STATE)) -> None:
    """Make streams forget what they have learned, as after replacing a sensor."""
    from edmstream.service import admin

    with _storage(state):
        say(f"reset {_listed(admin.order(state, 'reset', names))}")


@streams.command()
def retire(names: Names, state: State = Path(STATE)) -> None:
    """Delete streams and their metrics. Another reading would start one afresh."""
    from edmstream.service import admin

    with _storage(state):
        say(f"retired {_listed(admin.order(state, 'retire', names))}")


@streams.command()
def backup(
    target: Annotated[Path, Argument(metavar="NEW_DIR", help="Serve with this as --state to restore.")],
    state: State = Path(STATE),
) -> None:
    """Copy the whole state, consistently, without stopping the service."""
    from edmstream.service import admin
    from edmstream.times import counted

    with _storage(state):
        say(f"backed up {counted(admin.backup(state, target), 'stream')} to {target}")


@streams.command()
@options.grouped
def backfill(
    file: options.File,
    state: State = Path(STATE),
    name: Name = None,
    replace: Annotated[bool, Option("--replace", help="Reset each stream first.")] = False,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings for a stopped service.  [default: as last served]")
    ] = None,
    target: options.Target = None,
    channels: options.Channels = None,
    *,
    reader: options.TableFlags,
) -> None:
    """Teach streams their past from a file. No results or alerts are sent for it."""
    from edmstream.service import admin
    from edmstream.times import counted

    with _storage(state), table_readings(file, name, target, channels, reader) as readings:
        if config:
            admin.prepare(state, config)
        outcomes = admin.backfill(state, readings, name or default_name(file), replace)
    given, learned = (sum(outcome[part] for outcome in outcomes.values()) for part in (0, 1))
    say(f"taught {_listed(list(outcomes))} {counted(learned, 'reading')}")
    if learned < given:
        say(
            f"{counted(given - learned, 'row')} skipped as no later than the stream's last reading; "
            "--replace starts a stream from the file"
        )


@contextmanager
def _storage(state: Path) -> Iterator[None]:
    import sqlite3

    log_to_terminal()
    try:
        yield
    except sqlite3.Error as error:
        raise ValueError(f"cannot use the state in {state}: {error}") from None


def _row(name: str, summary: "Summary") -> tuple[str, ...]:
    seen = summary.last_seen
    return (
        f"{summary.readings:,}",
        "-" if math.isnan(seen) else f"{datetime.fromtimestamp(seen):%Y-%m-%d %H:%M:%S}",
        summary.status,
        "-" if math.isnan(summary.skill) else f"{summary.skill:.3g}",
        str(summary.regime),
        str(sum(summary.alerts.values())),
        f"{summary.missed:,}",
        printable(name),
    )


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names)) if 0 < len(names) <= 5 else f"{len(names):,} streams"
