"""``edmstream demo``: a change that no threshold would see, caught live."""

from typing import Annotated

from typer import Option

from edmstream.cli.terminal import announce_compiling


def demo(
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed gives another feed.")] = 0,
    rate: Annotated[float, Option(metavar="N", min=1, help="Readings a second, on a terminal.")] = 250,
) -> None:
    """Watch a chaotic sensor change its dynamics, and the alert that catches it."""
    from edmstream.cli.show import play

    announce_compiling()
    play(seed, rate)
