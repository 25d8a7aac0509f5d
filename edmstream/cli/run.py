"""``edmstream run``: monitor a file or a live pipe."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from edmstream.cli import options
from edmstream.cli.terminal import announce_compiling


def run(
    file: options.File,
    target: options.Target = None,
    channels: options.Channels = None,
    time: options.TimeColumns = None,
    no_time: options.NoTime = False,
    stream: options.Stream = None,
    events: Annotated[
        bool, Option("--events", help="Rows are events: forecast the wait to the next.")
    ] = False,
    every: Annotated[
        str | None, Option(metavar="STEP", help="The step, such as 1min; faster readings are averaged.")
    ] = None,
    horizon: options.Horizon = None,
    level: options.Level = None,
    false_alarm_every: Annotated[
        str | None, Option(metavar="SPAN", help="Readings, or a duration such as 30d.  [default: 100000]")
    ] = None,
    model: options.Model = None,
    E: options.Dimension = None,
    tau: options.Delay = None,
    theta: options.Theta = None,
    form: Annotated[
        Literal["jsonl", "csv"] | None, Option("--format", help="The output.  [default: by --out, or jsonl]")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Resume from this file, and save to it.")
    ] = None,
    dates: options.Dates = None,
    decimal: options.Decimal = None,
    delimiter: options.Delimiter = None,
    encoding: options.Encoding = None,
) -> None:
    """Forecast a file or a live pipe, and raise alerts.

    Writes a line for each reading. On a terminal it shows progress, alerts and a summary instead.
    """
    from edmstream.io.feed import Feed
    from edmstream.io.table import Table

    wanted = [name for name in (target, stream, *(channels or ()), *(time or ())) if name]
    with Table(file, encoding, options.separator(delimiter), wanted) as table:
        times = [] if no_time else time or None
        feed = Feed(table, target, channels or (), times, stream, events=events, dates=dates, decimal=decimal)

        # Only now the slow imports, so that a mistake in the file is reported at once.
        from edmstream.cli.job import Job
        from edmstream.cli.settings import Settings

        settings = Settings(model, E, tau, theta, horizon, level, false_alarm_every, every, events)
        announce_compiling()
        Job(table, feed, settings, state, out, form).run()
