"""Feeds each sink from its own place in the log, in a thread of its own."""

import hashlib
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from threading import Event, Thread

from edmstream.io.address import Address
from edmstream.io.transport import Sink
from edmstream.service.log import Log, Place

_CHUNK = 1 << 18
_CONFIRM_EVERY = 0.2
_LONGEST_PAUSE = 10.0

_log = logging.getLogger(__name__)


class Outlet:
    """Delivers results to `sink`, and tries again for as long as it fails.

    Attributes
    ----------
    place
        What the sink has confirmed. The service stores it.
    waiting_since
        When the oldest result that the sink has not taken was stored, or 0.
    failure
        What ended the thread, if anything did.
    """

    def __init__(self, address: Address, sink: Sink) -> None:
        self.name, self.alerts_only, self.sink = str(address), address.is_webhook, sink
        if self.alerts_only:  # its path is hidden, and two may share a host
            self.name += "#" + hashlib.sha256(address.path.encode()).hexdigest()[:4]
        self.place = Place(0, 0)
        self.waiting_since, self.progressed, self.errors = 0.0, time.monotonic(), 0
        self.failure: Exception | None = None
        self.finished = False
        self._wake, self._finishing = Event(), Event()

    def start(self, folder: Path, wake: Callable[[], None]) -> None:
        """Begin after `place`."""
        Thread(target=self._run, args=(folder, wake), daemon=True).start()

    def nudge(self) -> None:
        """Hear that there are new results."""
        self._wake.set()

    def finish(self) -> None:
        """Close the sink once it has every result."""
        self.progressed = time.monotonic()
        self._finishing.set()
        self._wake.set()

    def _run(self, folder: Path, wake: Callable[[], None]) -> None:
        try:
            with closing(Log(folder)) as log:
                self._persist(log)
            self.sink.close()
        except Exception as error:
            self.failure = error
        self.finished = True
        wake()

    def _persist(self, log: Log) -> None:
        pause = 0.25
        while True:
            before = self.place
            try:
                self._deliver(log)
                return
            except OSError as error:
                if self.name == "-":
                    raise
                self.errors += 1
                _log.warning("%s: %s; retrying", self.name, error, extra={"kind": self.name})
            pause = min(2 * pause, _LONGEST_PAUSE) if self.place == before else 0.25
            if self._finishing.is_set():
                time.sleep(0.5)
            self._finishing.wait(pause)

    def _deliver(self, log: Log) -> None:
        self.sink.resume(self.place.mark)
        sent, confirm_at = self.place.batch, 0.0
        while True:
            self._wake.clear()
            finishing = self._finishing.is_set()
            sent, self.waiting_since, lines = log.waiting(
                sent, self.alerts_only, 1 if self.alerts_only else _CHUNK
            )
            if lines:
                self.sink.send(lines)
                self.progressed = time.monotonic()
            due = time.monotonic() >= confirm_at or self.alerts_only or (finishing and not lines)
            if sent > self.place.batch and due:
                self.waiting_since = self.waiting_since or time.time()
                self.place = Place(sent, self.sink.confirm())
                confirm_at = time.monotonic() + _CONFIRM_EVERY
            elif not lines:
                if finishing:
                    return
                self._wake.wait(_CONFIRM_EVERY if sent > self.place.batch else None)


def assign_places(outlets: list[Outlet], log: Log) -> None:
    """Give each outlet its stored place. A new one takes over what a removed one of its kind had not got."""
    stored: Mapping[str, tuple[bool, Place]] = log.places()
    removed = {name: each for name, each in stored.items() if name not in {outlet.name for outlet in outlets}}
    inherited = set()
    for outlet in outlets:
        if outlet.name in stored:
            outlet.place = stored[outlet.name][1]
            continue
        alike = {name: place.batch for name, (kind, place) in removed.items() if kind == outlet.alerts_only}
        outlet.place = Place(min(alike.values(), default=log.fact("answered")), outlet.sink.confirm())
        inherited |= set(alike)
    for name, (alerts_only, place) in removed.items():
        if name not in inherited and log.waiting(place.batch, alerts_only, 1)[2]:
            _log.warning("%s is no longer a sink, so what it had not received is discarded", name)
