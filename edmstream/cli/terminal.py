"""One-line messages on standard error."""

import logging
import sys
from contextlib import suppress
from time import monotonic
from typing import Any

_COMPLAIN_EVERY = 10.0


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

        def on_start(self, started: Any) -> None:
            if not self.given:
                self.given = True
                cached = started.data["dispatcher"].stats.cache_path
                often = (
                    "on first use only"
                    if cached
                    else "at every run until NUMBA_CACHE_DIR names a writable folder"
                )
                say(f"compiling kernels for this machine: up to half a minute, {often}")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Notice())


def log_to_terminal() -> None:
    """Have the service's and the transports' messages said on standard error."""
    logger = logging.getLogger("edmstream")
    logger.handlers, logger.propagate = [_Complaints()], False
    logger.setLevel(logging.INFO)


class _Complaints(logging.Handler):
    """Says each `kind` of message at most once in ten seconds, so that a flood cannot fill a disk."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: dict[object, tuple[float, int]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        kind, now = getattr(record, "kind", None), monotonic()
        quiet_until, unsaid = self._kinds.get(kind, (0.0, 0))
        if kind and now < quiet_until:
            self._kinds[kind] = (quiet_until, unsaid + 1)
            return
        self._kinds[kind] = (now + _COMPLAIN_EVERY, 0)
        with suppress(OSError):
            say(record.getMessage()[:1000] + f" ({unsaid:,} more like this were not shown)" * bool(unsaid))
