"""Opens a file or a pipe as named columns and rows of text, whatever its format."""

import csv
import gzip
import io
import json
import os
import stat
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, Self, TypeAlias

from edmstream.io.layout import FirstRow, find_layout, holds_data

Row: TypeAlias = tuple[int, list[str] | None]  # a line number and its cells; None if it cannot be parsed

MAX_LINE = 1 << 20
MAX_COLUMNS = 4096
_SAMPLE_LINES = 500


class Table:
    """A table, read a row at a time. Use it in a ``with`` block.

    Parameters
    ----------
    path
        CSV or the like, JSON Lines or bare numbers, perhaps gzipped, or Parquet. ``-`` is standard input.
    wanted
        Column names that the caller will ask for. They help to tell the header from a title.
    first_row
        Whether a first row of numbers holds ``"names"`` or ``"values"``, where that is unclear.

    Attributes
    ----------
    names
        The columns' names; their numbers, from 1, if the table has no header. A name that
        repeats is followed by its number, as in ``flow (3)``.
    below_header
        The lines, such as units, that were left out between the header and the data.
    spacing
        In a text table of one column, the fewest lines from one row of the sample to the next. Otherwise 0.
    sample
        The first rows. Of a live pipe it holds only what had arrived with the first reading.
    rows
        All rows, the sample included.
    """

    def __init__(
        self,
        path: str,
        encoding: str | None = None,
        delimiter: str | None = None,
        wanted: Iterable[str] = (),
        first_row: FirstRow = None,
    ) -> None:
        self.path, self.encoding, self.delimiter, self._wanted = path, encoding, delimiter, list(wanted)
        self._first_row = first_row
        self.name = "standard input" if path == "-" else path
        self.names: list[str] = []
        self.has_header = True
        self.below_header: list[int] = []
        self.spacing = 0
        self.sample: list[list[str]] = []
        self.rows: Iterator[Row] = iter(())
        self._parquet_share: float | None = None
        with ExitStack() as self._opened:
            source = sys.stdin.fileno() if path == "-" else path
            self._file = self._opened.enter_context(
                open(source, "rb", buffering=1 << 16, closefd=path != "-")
            )
            self._status = os.fstat(self._file.fileno())
            self.live = not stat.S_ISREG(self._status.st_mode)
            self._start()
            self._opened = self._opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    def again(self) -> "Table | None":
        """A second reader from the top, unless this is a pipe."""
        if self.live or self.path == "-":
            return None
        return Table(self.path, self.encoding, self.delimiter, self._wanted, self._first_row)

    def check_output(self, path: Path) -> None:
        """Refuse, before any work is done, a path that is this table or cannot be written."""
        if path.is_file() and os.path.samestat(path.stat(), self._status):
            raise ValueError(f"{path} is the input, and would be overwritten")
        if path.is_dir() or not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
            raise ValueError(f"{path} cannot be written: it is a folder, is read-only or lies in no folder")

    def share_read(self) -> float | None:
        """How much of the file has been read, from 0 to 1. None for a pipe."""
        return None if self.live else self._parquet_share or self._file.tell() / max(self._status.st_size, 1)

    def _start(self) -> None:
        assert isinstance(self._file, io.BufferedReader)
        arrived = self._file.peek()
        if arrived.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ValueError(f"{self.name} is a workbook or a zip archive: save the table as CSV")
        if arrived.startswith(b"PAR1\x15"):
            rows, count = self._parquet_rows(), _SAMPLE_LINES
        else:
            packed = arrived.startswith(b"\x1f\x8b")
            lines = self._lines(gzip.GzipFile(fileobj=self._file) if packed else self._file)
            # Waiting for more lines than have arrived would keep a live pipe's first reading unanswered.
            ready = arrived.count(b"\n") if self.live and not packed else _SAMPLE_LINES
            head = _head(lines, min(ready, _SAMPLE_LINES))
            head += islice(lines, self._first_row == "names")  # those names were taken for data
            rows, count = self._text_rows(head, lines)
        if len(self.names) > MAX_COLUMNS:
            raise ValueError(f"{self.name} has more than {MAX_COLUMNS:,} columns")
        uses = Counter(filter(None, self.names))
        self.names = [f"{name} ({at})" if uses[name] > 1 else name for at, name in enumerate(self.names, 1)]
        first = list(islice(rows, count))
        if len(self.names) == 1 and self.delimiter:
            filled = (line for line, cells in first if cells)
            self.spacing = min(
                (later - earlier for earlier, later in pairwise(filled)), default=_SAMPLE_LINES
            )
        width = len(self.names)
        self.sample = [cells + [""] * (width - len(cells)) for _, cells in first if cells and any(cells)]
        self.rows = chain(first, rows)

    def _lines(self, binary: Any) -> Iterator[str]:
        try:
            text = io.TextIOWrapper(binary, self.encoding or "utf-8-sig", newline="")
            self._opened.enter_context(text)
            while line := text.readline(MAX_LINE):
                if len(line) == MAX_LINE:
                    raise ValueError(f"{self.name} has a line of over {MAX_LINE:,} characters")
                yield line
        except UnicodeError:
            raise self._wrong_encoding() from None
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not the name of an encoding") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.name} is a damaged gzip file: {error}") from None

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"{self.name} is not {self.encoding or 'UTF-8'} text: pass --encoding, such as cp1252 for "
            "Excel's CSV, utf-16 for its Unicode Text, or utf-16-le"
        )

    def _text_rows(self, head: list[str], rest: Iterator[str]) -> tuple[Iterator[Row], int]:
        """The rows, and how many of them lie within `head`."""
        records = [record for record in map(_record, head) if record]
        if 2 * len(records) >= sum(bool(line.strip()) for line in head) and records:
            wanted = self._wanted if self.live else []  # on a live pipe they may be yet to come
            self.names = list(dict.fromkeys(chain(*records)))
            self.names += [name for name in wanted if name.casefold() not in map(str.casefold, self.names)]
            return self._json_rows(chain(head, rest)), len(head)
        if "".join(head[:2]).lstrip().replace("\n", "").replace(" ", "").startswith(("[{", '{"')):
            raise ValueError(f"{self.name} is not JSON Lines: each line must be one whole JSON object")
        layout = find_layout(head, self.delimiter, self._wanted, self._first_row)
        if layout is None and "\0" in "".join(head):
            raise self._wrong_encoding()
        if layout is None:
            raise ValueError(f"{self.name} holds no readings: no row of numbers was found")
        self.delimiter, self.has_header = layout.delimiter, layout.header is not None
        self.below_header = layout.below_header
        self.names = layout.header or [str(number + 1) for number in range(layout.width)]
        return self._csv_rows(chain(head[layout.start :], rest), layout.start), layout.rows

    def _csv_rows(self, lines: Iterable[str], skipped: int) -> Iterator[Row]:
        if self.delimiter == " ":
            lines = (line.strip().replace("\t", " ") for line in lines)
        lines = ("\n" if line.isspace() else line for line in lines)  # unlike "", which is an empty cell
        reader = csv.reader(lines, delimiter=self.delimiter or ",", skipinitialspace=True, strict=True)
        number = skipped
        try:
            for cells in reader:
                number = skipped + reader.line_num
                yield number, cells
        except csv.Error as error:
            raise ValueError(f"{self.name}, line {number + 1}: a quote is out of place ({error})") from None

    def _json_rows(self, lines: Iterable[str]) -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if record := _record(line):
                yield number, [record.get(name, "") or "null" for name in self.names]
            else:
                yield number, None if line.strip() else []

    def _parquet_rows(self) -> Iterator[Row]:
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError:
            raise ValueError("reading Parquet needs pyarrow: pip install pyarrow") from None
        if self.live:
            raise ValueError("Parquet cannot be read from a pipe: name the file")

        def rows() -> Iterator[Row]:
            number = 0
            try:
                file = pyarrow.parquet.ParquetFile(self._file)
                self.names = file.schema_arrow.names
                yield 0, []
                for batch in file.iter_batches(4096, use_threads=False):
                    self._parquet_share = (number + 1) / file.metadata.num_rows
                    for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                        number += 1
                        yield number, [str(cell) for cell in cells]
            except (pyarrow.ArrowException, OSError, OverflowError) as error:
                raise ValueError(f"{self.name} is a damaged Parquet file: {error}") from None

        started = rows()
        next(started)
        return started


def _head(lines: Iterator[str], count: int) -> list[str]:
    """The first `count` lines, or as many more as it takes to reach data, within a bound on their size."""
    head, size, reached = [], 0, False
    for line in lines:
        head.append(line)
        size += len(line) + 100
        reached = reached or holds_data(line)
        if size > MAX_LINE or (reached and len(head) >= count):
            break
    return head


# Numbers stay text, as in any other table. Unlike msgspec, json accepts the NaN that Python writes.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def _record(line: str) -> dict[str, str] | None:
    """A line of JSON as cells, with the fields of inner objects named ``outer.inner``."""
    try:
        return (
            dict(_fields(_decode(line.rstrip().removesuffix(",")), ""))
            if line.lstrip().startswith("{")
            else None
        )
    except (ValueError, RecursionError):
        return None


def _fields(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, str(value)
