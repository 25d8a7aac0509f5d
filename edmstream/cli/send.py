"""``edmstream send``: replay a file, or the demo, onto a bus."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import Argument, Option

from edmstream.cli import options
from edmstream.cli.terminal import log_to_terminal, say

if TYPE_CHECKING:
    from edmstream.io.feed import Reading

Name: TypeAlias = Annotated[
    str | None,
    Option(
        "--name", metavar="NAME", help="The stream, unless a column names it.  [default: the file's name]"
    ),
]

_LINES_AT_ONCE = 200


@options.grouped
def send(
    to: Annotated[
        str,
        Option(metavar="URL", help="zmq-push://, zmq-pub://, mqtt://, mqtts://, or - for standard output."),
    ],
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Any table that `run` reads; - for a pipe.")
    ] = None,
    demo: Annotated[
        bool, Option("--demo", help="Send the demo's feed, which shifts, instead of a file.")
    ] = False,
    loop: Annotated[bool, Option("--loop", help="Repeat the demo until stopped.")] = False,
    name: Name = None,
    rate: Annotated[
        float | None, Option(metavar="N", min=0.001, help="Readings a second.  [default: no limit]")
    ] = None,
    target: options.Target = None,
    channels: options.Channels = None,
    *,
    reader: options.TableFlags,
) -> None:
    """Replay a file, or the demo, onto a bus."""
    if demo == (file is not None) or (loop and not demo):
        raise ValueError("give either a FILE or --demo, and --loop only with --demo")
    if file is None:
        _send(_demo(loop), name or "demo", to, rate, live=False)
        return
    with table_readings(file, name, target, channels, reader) as readings:
        _send(readings, name or default_name(file), to, rate, live=not Path(file).is_file())


def default_name(file: str) -> str:
    """The stream that a file feeds: ``pump-7`` for ``logs/pump-7.csv.gz``."""
    return "stdin" if file == "-" else Path(file.removesuffix(".gz")).stem


@contextmanager
def table_readings(
    file: str, name: str | None, target: str | None, channels: list[str] | None, reader: options.TableFlags
) -> Iterator[Iterable["Reading"]]:
    """The readings of a table. Afterwards, says what could not be read."""
    with reader.open(file, target, *channels or ()) as table:
        feed = reader.feed(table, target, channels or ())
        if name and feed.stream:
            raise ValueError(
                f"column {feed.stream!r} names the streams: leave out --name, or add --no-stream"
            )
        yield feed
    if remarks := feed.remarks():
        say("; ".join(remarks))


def _demo(loop: bool) -> Iterator["Reading"]:
    from edmstream.signals import demo_feed

    for seed in count() if loop else (0,):
        yield from ((None, value, None, None) for value in demo_feed(seed)[0].tolist())


def _send(readings: Iterable["Reading"], name: str, url: str, rate: float | None, live: bool) -> None:
    import secrets
    from threading import Timer

    import msgspec

    from edmstream.io.address import Address, Security
    from edmstream.io.connect import open_sink
    from edmstream.times import counted

    address = Address.read(url)
    if address.is_webhook or (address.scheme == "file" and url != "-"):
        raise ValueError("--to takes zmq-push://, zmq-pub://, mqtt://, mqtts:// or -")
    log_to_terminal()
    sink = open_sink(address, Security.read({}))
    notice = Timer(3, say, [f"waiting for a receiver at {address}"])
    notice.daemon = True
    notice.start()
    sink.wait_for_receiver()
    notice.cancel()
    # Counting from anywhere keeps a second replay from being taken for a second delivery of the first.
    first_seq, sent, lines, started = secrets.randbits(48), dict[str, int](), list[bytes](), monotonic()
    try:
        for number, (label, value, x, time) in enumerate(readings):
            stream = name if label is None else label
            sent[stream] = sent.get(stream, 0) + 1
            known = {key: each for key, each in (("time", time), ("x", x)) if each is not None}
            message = {"stream": stream, "value": value, "seq": first_seq + sent[stream], **known}
            lines.append(msgspec.json.encode(message) + b"\n")
            pause = started + (number + 1) / rate - monotonic() if rate else 0.0
            if live or pause > 0 or len(lines) == _LINES_AT_ONCE:
                due, lines = b"".join(lines), []
                sink.send(due)
            if pause > 0:
                sleep(pause)
    except ValueError:  # the rows before a bad one are delivered, as they would be from a pipe
        sink.send(b"".join(lines))
        sink.confirm()
        raise
    sink.send(b"".join(lines))
    sink.confirm()
    sink.close()
    if url != "-":
        say(f"sent {counted(sum(sent.values()), 'reading')} of {counted(len(sent), 'stream')} to {address}")
