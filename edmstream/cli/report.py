"""``edmstream report``: one page about a file."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edmstream.cli import options
from edmstream.cli.terminal import announce_compiling, printable

_MOST_COLUMNS = 8


def report(
    file: options.File,
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to forecast.  [default: the first]")
    ] = None,
    channels: Annotated[
        list[str] | None,
        Option("--with", metavar="COL", help="Another column to study; may be repeated.  [default: all]"),
    ] = None,
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    horizon: Annotated[int, Option(metavar="H", help="Steps ahead to forecast.")] = 1,
    time: options.TimeColumns = None,
    no_time: options.NoTime = False,
    dates: options.Dates = None,
    decimal: options.Decimal = None,
    delimiter: options.Delimiter = None,
    encoding: options.Encoding = None,
) -> None:
    """Write one page on a file: what changed, what kind of system it is, and what drives it."""
    from edmstream.cli.whole import read_columns
    from edmstream.io.table import Table

    named = [name for name in (target, *(channels or ())) if name]
    with Table(file, encoding, options.separator(delimiter), [*named, *(time or ())]) as table:
        if out.is_file() and os.path.samestat(out.stat(), table.status):
            raise ValueError(f"{out} is the input, and would be overwritten")
        if out.is_dir() or not os.access(out.resolve().parent, os.W_OK):
            raise ValueError(
                f"{out} cannot be written: it is a folder, or its folder is missing or read-only"
            )
        if channels and not target:
            raise ValueError("--with needs --target, the column to forecast")
        most = len(named) if channels else _MOST_COLUMNS
        frame, times = read_columns(table, named, most, [] if no_time else time or None, dates, decimal)
    announce_compiling()
    name = frame.columns[0]
    title = f"{name if table.has_header else f'Column {name}'} in {Path(table.name).name}"
    write_report(out, frame, target=name, time=times or False, horizon=horizon, title=title)


def write_report(out: Path, data: Any, **settings: Any) -> None:
    """Make a `Report` with progress shown, save it, and print its headlines."""
    from edmstream.cli.whole import progress

    with progress() as show:
        from edmstream.report.report import Report

        made = Report(data, progress=show, **settings)
        made.save(out)
    for finding in made.findings:
        print(printable(f"  {finding.headline}."))
    print(printable(f"Wrote {out}: open it in a browser."))
