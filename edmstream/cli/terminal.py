"""One-line messages on standard error."""

import sys
from typing import Any


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return "".join(
        each if each.isprintable() else " " if each.isspace() else repr(each)[1:-1] for each in text
    )


def say(message: str) -> None:
    """Tell the user, whatever standard output is."""
    print(f"edmstream: {printable(message)}", file=sys.stderr)


def announce_compiling() -> None:
    """Explain the pause, once, if numba finds a kernel missing from its cache."""
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        given = False

        def on_start(self, _: Any) -> None:
            if not self.given:
                self.given = True
                say("compiling kernels for this machine: up to half a minute, on first use only")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Notice())
