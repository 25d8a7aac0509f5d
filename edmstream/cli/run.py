"""``edmstream run``: monitor a file or a live pipe."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from edmstream.cli import options
from edmstream.cli.terminal import announce_compiling


@options.grouped
def run(
    file: options.File,
    target: options.Target = None,
    channels: options.Channels = None,
    events: Annotated[
        bool, Option("--events", help="Rows are events: forecast the wait to the next.")
    ] = False,
    every: Annotated[
        str | None, Option(metavar="STEP", help="The step, such as 1min; faster readings are averaged.")
    ] = None,
    false_alarm_every: Annotated[
        str | None, Option(metavar="SPAN", help="Readings, or a duration such as 30d.  [default: 100000]")
    ] = None,
    form: Annotated[
        Literal["jsonl", "csv"] | None, Option("--format", help="The output.  [default: by --out, or jsonl]")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Resume from this file, and save to it.")
    ] = None,
    *,
    forecasting: options.ModelFlags,
    reader: options.TableFlags,
) -> None:
    """Forecast a file or a live pipe, and raise alerts.

    Writes a line for each reading. On a terminal it shows progress, alerts and a summary instead.
    """
    spans = {"every": options.span(every), "false_alarm_every": options.span(false_alarm_every)}
    settings = options.given(**vars(forecasting), **spans, events=events)
    with reader.open(file, target, *channels or ()) as table:
        feed = reader.feed(table, target, channels or (), events)

        from edmstream.cli.job import Job  # slow to import, and a mistake in the file is reported at once

        announce_compiling()
        Job(table, feed, settings, state, out, form).run()
