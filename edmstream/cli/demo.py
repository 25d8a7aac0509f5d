"""``edmstream demo``: a change that no threshold would see, caught live."""

from itertools import chain, count
from pathlib import Path
from typing import Annotated

from typer import Option

from edmstream.cli.report import write_report
from edmstream.cli.terminal import announce_compiling


def demo(
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed gives another feed.")] = 0,
    rate: Annotated[float, Option(metavar="N", min=1, help="Readings a second, on a terminal.")] = 250,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The report to write.  [default: a new edmstream-demo.html]")
    ] = None,
) -> None:
    """Watch a chaotic sensor change its dynamics, and the alert that catches it."""
    from edmstream.cli.show import play
    from edmstream.signals import demo_feed

    announce_compiling()
    play(seed, rate)
    print("\nThe same feed, as `edmstream report` sees it:")
    names = chain(["edmstream-demo.html"], (f"edmstream-demo-{number}.html" for number in count(2)))
    out = out or next(Path(name) for name in names if not Path(name).exists())
    write_report(out, demo_feed(seed)[0], title="A chaotic sensor")
