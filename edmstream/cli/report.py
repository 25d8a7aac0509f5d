"""``edmstream report``: one page about a file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edmstream.cli import options
from edmstream.cli.terminal import announce_compiling, printable

_MOST_COLUMNS = 8


@options.grouped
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
    *,
    reader: options.TableFlags,
) -> None:
    """Write one page on a file: what changed, what kind of system it is, and what drives it."""
    from edmstream.cli.whole import read_columns

    if channels and not target:
        raise ValueError("--with needs --target, the column to forecast")
    named = [name for name in (target, *(channels or ())) if name]
    with reader.open(file, *named) as table:
        table.check_output(out)
        frame, times = read_columns(table, reader, named, None if channels else _MOST_COLUMNS)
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
