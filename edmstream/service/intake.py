"""Turns messages into entries for the log, in the threads of the sources."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from threading import Condition, Event
from typing import Any, NamedTuple

from edmstream.io import messages
from edmstream.io.messages import Form, Message, RejectedError
from edmstream.io.transport import Acknowledge
from edmstream.service.config import Config
from edmstream.service.records import Entry
from edmstream.service.settings import Rules, StreamSettings

MAX_BACKLOG = 50_000  # readings logged ahead of the workers; past this, sources wait
_MOST_UNLOGGED = 10_000

_log = logging.getLogger(__name__)


class Route(NamedTuple):
    """Where the readings sent under one name go, how they are read, and whose valid range applies."""

    stream: str
    channel: str | None
    form: Form
    screen: Callable[[float], float]


def find_route(rules: Rules, name: str) -> Route:
    """The route of a topic, or of a stream named in a message.

    Examples
    --------
    >>> rules = Rules({}, {"pump-?": {"target": "flow", "channels": ["rpm"]}})
    >>> [find_route(rules, name)[:2] for name in ("pump-7/flow", "pump-7/rpm", "pump-7/oil")]
    [('pump-7', None), ('pump-7', 'rpm'), ('pump-7/oil', None)]
    """
    own, (parent, _, leaf) = rules.settings(name), name.rpartition("/")
    group = rules.settings(parent) if parent else StreamSettings()
    if not group.target or leaf not in (group.target, *group.channels):
        paths = () if own.target else own.channels
        return Route(name, None, Form(own.field, own.time_field, paths, own.events), own.screen)
    form = Form(own.field or group.field, own.time_field or group.time_field)
    # A group's pattern may match its topics too, but its range is the target's alone.
    has_range = (own.min, own.max) not in ((group.min, group.max), (None, None))
    if leaf == group.target:
        return Route(parent, None, form, (own if has_range else group).screen)
    return Route(parent, leaf, form, own.screen if has_range else float)


class Intake:
    """Holds what the sources offer until the service logs it.

    Attributes
    ----------
    counts, rejected
        Totals for the metrics; `rejected` is by reason.
    """

    def __init__(self, config: Config, streams: Iterable[str], wake: Callable[[], None]) -> None:
        self.counts, self.rejected = Counter[str](), Counter[str]()
        self.stopping = Event()
        self._most_streams, self._streams, self._wake = config.max_streams, set(streams), wake
        rules = config.rules()
        self._route = lru_cache(4 * config.max_streams)(lambda name: find_route(rules, name))
        self._room = Condition()
        self._entries: list[Entry] = []
        self._acknowledgements: list[Acknowledge] = []
        self._backlog = 0

    def offer(self, received: list[Message], acknowledge: Acknowledge | None) -> None:
        """Take messages. A rejected one is acknowledged too, since sending it again would not help."""
        arrival = time.time()
        with self._room:
            expected = self.has_waiting()  # if so, the service is due to come anyway
            for message in received:
                while self._is_full():
                    expected = False
                    self._wake()
                    self._room.wait(0.1)
                self._read(message, arrival)
            if acknowledge:
                self._acknowledgements.append(acknowledge)
        if not expected:
            self._wake()

    def has_waiting(self) -> bool:
        """Whether there is anything to `take`."""
        return bool(self._entries or self._acknowledgements)

    def take(self) -> tuple[list[Entry], list[Acknowledge]]:
        """What is to be logged, and what to call once it has been."""
        with self._room:
            taken = self._entries, self._acknowledgements
            self._entries, self._acknowledgements = [], []
            self._backlog += len(taken[0])
        return taken

    def update(self, backlog: int, present: Iterable[str], retired: Iterable[str]) -> None:
        """Hear how many logged readings are unanswered, and which streams there are."""
        with self._room:
            self._backlog = backlog
            self._streams.update(present)
            self._streams.difference_update(retired)
            self._room.notify_all()

    def _is_full(self) -> bool:
        # While draining, what a source has already received must be taken whatever the backlog.
        most = MAX_BACKLOG * (10 if self.stopping.is_set() else 1)
        return len(self._entries) >= _MOST_UNLOGGED or self._backlog + len(self._entries) >= most

    def _read(self, message: Message, arrival: float) -> None:
        if message.retained:
            self.counts["retained"] += 1
            return
        try:
            items = messages.items(message.payload)
        except RejectedError as error:
            self._reject(error, message.topic)
            return
        for item in items:
            name = message.topic
            try:
                name = messages.stream_name(item, message.topic)
                self._entries.append(self._entry(item, name, arrival))
            except RejectedError as error:
                self._reject(error, name)

    def _entry(self, item: Any, name: str, arrival: float) -> Entry:
        try:
            stream, channel, form, screen = self._route(name)
        except ValueError as error:  # patterns that are each sound may contradict one another
            raise RejectedError(str(error), "settings") from None
        reading = messages.reading(item, stream, form)
        if stream not in self._streams:
            if len(self._streams) >= self._most_streams:
                raise RejectedError(
                    f"there are already {self._most_streams:,} streams: retire some, or raise max_streams",
                    "too_many_streams",
                )
            self._streams.add(stream)
        value = screen(reading.value)
        if value != value and reading.value == reading.value:
            self.counts["out_of_range"] += 1
        return Entry(stream, arrival, value, reading.x, reading.time, reading.seq, channel)

    def _reject(self, error: RejectedError, name: str | None) -> None:
        self.rejected[error.reason] += 1
        origin = "" if name is None else f" for {name[:80]!r}"
        _log.warning("rejected%s: %s", origin, error, extra={"kind": error.reason})
