"""Options that several commands share: how to read a table, and which model to run."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from typer import Argument, Option

if TYPE_CHECKING:
    from edmstream.io.feed import Feed
    from edmstream.io.table import Table

File: TypeAlias = Annotated[
    str, Argument(metavar="FILE", help="CSV, TSV, JSON Lines, bare numbers, gzip or Parquet; - for a pipe.")
]
Target: TypeAlias = Annotated[str | None, Option(metavar="COL", help="The column to forecast.")]
Channels: TypeAlias = Annotated[
    list[str] | None,
    Option("--with", metavar="COL", help="Another column to forecast from; may be repeated."),
]


@dataclass
class TableFlags:
    """How to read a table."""

    time: Annotated[
        list[str] | None, Option(metavar="COL", help="The time column; twice for a date and a time.")
    ] = None
    no_time: Annotated[bool, Option("--no-time", help="Ignore times: every row is one step.")] = False
    stream: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column that names each row's stream; may be repeated."),
    ] = None
    no_stream: Annotated[bool, Option("--no-stream", help="Take all rows as one stream.")] = False
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="The order of day, month and year, where unclear.")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark, where unclear.")] = None
    delimiter: Annotated[str | None, Option(metavar="CHAR", help="The separator, or 'tab'.")] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="The text encoding, if not UTF-8.")] = None
    first_row: Annotated[
        Literal["names", "values"] | None, Option(help="What a first row of numbers holds, where unclear.")
    ] = None

    def __post_init__(self) -> None:
        self.time = [] if self.no_time else self.time or None
        self.stream = [] if self.no_stream else self.stream or None
        self.delimiter = "\t" if self.delimiter in ("tab", "\\t") else self.delimiter
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter must be one character, or 'tab'; got {self.delimiter!r}")

    def open(self, file: str, *columns: str | None) -> "Table":
        """The table in `file`, of which `columns` will be asked for."""
        from edmstream.io.table import Table

        wanted = filter(None, (*columns, *(self.stream or ()), *(self.time or ())))
        return Table(file, self.encoding, self.delimiter, wanted, self.first_row)

    def feed(
        self, table: "Table", target: str | None, channels: Sequence[str], events: bool = False
    ) -> "Feed":
        """The readings in `table`."""
        from edmstream.io.feed import Feed

        return Feed(
            table,
            target,
            channels,
            self.time,
            self.stream,
            events=events,
            dates=self.dates,
            decimal=self.decimal,
        )


@dataclass
class ModelFlags:
    """What to forecast with. None is a flag not given."""

    horizon: Annotated[int | None, Option(metavar="H", help="Steps ahead to forecast.  [default: 1]")] = None
    level: Annotated[float | None, Option(metavar="P", help="The intervals' coverage.  [default: 0.9]")] = (
        None
    )
    model: Annotated[
        Literal["auto", "simplex", "smap", "multiview"] | None,
        Option(help="The forecaster.  [default: auto]"),
    ] = None
    E: Annotated[int | None, Option("--E", metavar="N", help="A textbook model's dimension.")] = None
    tau: Annotated[int | None, Option(metavar="N", help="A textbook model's lag.")] = None
    theta: Annotated[float | None, Option(metavar="X", help="The S-map's locality.")] = None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer, which has no groups of options, each field of a dataclass parameter as a parameter."""
    parameters, groups = [], dict[str, Any]()
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        members = inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        parameters += [each.replace(kind=each.KEYWORD_ONLY) for each in members]

    @functools.wraps(command)
    def regroup(**flags: Any) -> None:
        made = {
            name: group(**{each.name: flags.pop(each.name) for each in fields(group)})
            for name, group in groups.items()
        }
        command(**flags, **made)

    vars(regroup)["__signature__"] = inspect.Signature(parameters)
    regroup.__annotations__ = {each.name: each.annotation for each in parameters}
    return regroup


def given(**flags: Any) -> dict[str, Any]:
    """The flags that are not None."""
    return {name: value for name, value in flags.items() if value is not None}


def span(text: str | None) -> float | str | None:
    """``60`` is a number, and ``1min`` stays text for the monitor to read."""
    try:
        return text and float(text)
    except ValueError:
        return text
