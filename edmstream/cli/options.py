"""Options that several commands share: how to read a table, and which model to run."""

from typing import Annotated, Literal, TypeAlias

from typer import Argument, Option

File: TypeAlias = Annotated[
    str, Argument(metavar="FILE", help="CSV, TSV, JSON Lines, bare numbers, gzip or Parquet; - for a pipe.")
]
Target: TypeAlias = Annotated[str | None, Option(metavar="COL", help="The column to forecast.")]
Channels: TypeAlias = Annotated[
    list[str] | None,
    Option("--with", metavar="COL", help="Another column to forecast from; may be repeated."),
]
TimeColumns: TypeAlias = Annotated[
    list[str] | None, Option("--time", metavar="COL", help="The time column; twice for a date and a time.")
]
NoTime: TypeAlias = Annotated[bool, Option("--no-time", help="Ignore times: every row is one step.")]
Stream: TypeAlias = Annotated[
    str | None, Option(metavar="COL", help="The column that names each row's stream.")
]
Dates: TypeAlias = Annotated[
    Literal["dmy", "mdy", "ymd"] | None, Option(help="The order of day, month and year, where it is unclear.")
]
Decimal: TypeAlias = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, where it is unclear.")
]
Delimiter: TypeAlias = Annotated[str | None, Option(metavar="CHAR", help="The separator, or 'tab'.")]
Encoding: TypeAlias = Annotated[str | None, Option(metavar="NAME", help="The text encoding, if not UTF-8.")]


def number_or_duration(text: str) -> float | str:
    """``60`` is a number, and ``1min`` stays text for the monitor to read."""
    try:
        return float(text)
    except ValueError:
        return text


def separator(text: str | None) -> str | None:
    """The character that --delimiter names."""
    character = "\t" if text in ("tab", "\\t") else text
    if character is not None and (len(character) != 1 or character in '"\r\n'):
        raise ValueError(f"--delimiter must be one character, or 'tab'; got {text!r}")
    return character


Horizon = Annotated[int | None, Option(metavar="H", help="Steps ahead to forecast.  [default: 1]")]
Level = Annotated[float | None, Option(metavar="P", help="Coverage of the intervals.  [default: 0.9]")]
Model = Annotated[
    Literal["auto", "simplex", "smap", "multiview"] | None,
    Option(help="The forecaster.  [default: auto]"),
]
Dimension = Annotated[int | None, Option("--E", metavar="N", help="A textbook model's dimension.")]
Delay = Annotated[int | None, Option(metavar="N", help="A textbook model's lag.")]
Theta = Annotated[float | None, Option(metavar="X", help="The S-map's locality.")]
