"""One worker's streams: which are in memory, which are due a checkpoint, and which must be replayed."""

import time
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from edmstream import state
from edmstream.io.writers import json_line
from edmstream.service.checkpoints import Checkpoint, Writer
from edmstream.service.config import Config
from edmstream.service.folder import checkpoint_path
from edmstream.service.records import Answer, Entry, Summary
from edmstream.service.stream import Stream
from edmstream.step import Step
from edmstream.times import seconds

_MOST_PROBLEMS = 5


@dataclass(slots=True)
class _Slot:
    name: str
    stream: Stream | None = None
    position: int = 0  # the last batch applied
    since: int = 0  # the first batch that no checkpoint has
    cost: float = 0.0  # seconds that replaying those would take
    used: float = 0.0
    tuned: bool = False  # whether it has been given today's settings since it was loaded
    replay: list[tuple[int, Entry]] = field(default_factory=list)


class Shard:
    """Applies entries to streams, loading each when it is first needed.

    Attributes
    ----------
    problems
        What went wrong with single streams, for the caller to report and clear.
    """

    def __init__(self, config: Config, writer: Writer) -> None:
        self.problems: list[str] = []
        self._folder, self._rules, self._writer = config.folder, config.rules(), writer
        self._idle_after = seconds(config.idle_after, "idle_after")
        self._replay_within = seconds(config.replay_within, "replay_within")
        self._resident: OrderedDict[str, _Slot] = OrderedDict()  # least recently used first
        self._unsaved: OrderedDict[str, _Slot] = OrderedDict()  # in order of `since`
        self._unreplayed: dict[str, _Slot] = {}
        self._costliest: list[_Slot] = []
        self._cost = 0.0

    def __len__(self) -> int:
        return len(self._resident)

    def recall(self, batch: int, entry: Entry) -> None:
        """Note an entry that was answered before a restart. It is replayed when its stream is loaded."""
        if entry.stream not in self._unreplayed:
            self._unsaved[entry.stream] = self._unreplayed[entry.stream] = _Slot(entry.stream, since=batch)
        self._unreplayed[entry.stream].replay.append((batch, entry))

    def answer(self, batch: int, entries: Iterable[Entry]) -> Answer:
        """Apply this shard's entries of one batch."""
        steps, counts, now = [], Counter[str](), time.time()
        summaries: dict[str, Summary | None] = {}
        for entry in entries:
            slot = self._resident.get(entry.stream) or self._load(entry.stream)
            if step := self._apply(slot, batch, entry, counts, now):
                steps.append((step, entry.stream))
            summaries[entry.stream] = slot.stream.summary if slot.stream else None
        for name in summaries:
            self._resident.move_to_end(name)
        # Written in one go, since each monitor's update pushes this code out of the processor's caches.
        lines = [json_line(*each) for each in steps]
        alert_lines = [line for line, (step, _) in zip(lines, steps, strict=True) if step.alerts]
        counts["answered"] = len(lines)
        if alert_lines:
            counts.update(f"alert {alert.kind}" for step, _ in steps for alert in step.alerts)
        return Answer(batch, b"".join(lines), b"".join(alert_lines), summaries, counts)

    def first_needed(self) -> int | None:
        """The first batch that a restart would have to replay."""
        needed = [checkpoint.since for checkpoint in list(self._writer.unwritten)]
        if self._unsaved:
            needed.append(next(iter(self._unsaved.values())).since)
        return min(needed, default=None)

    def replay_one(self) -> bool:
        """Bring one stream up to date after a restart, and say whether any was left."""
        if not self._unreplayed:
            return False
        self._load(next(iter(self._unreplayed)))
        return True

    def save_one(self, stale: int) -> bool:
        """Start the most urgent checkpoint, if any is due. Batches up to `stale` should leave the log."""
        if not self._unsaved:
            return False
        slot = next(iter(self._unsaved.values()))
        if slot.since > stale:
            if self._cost <= self._replay_within:
                return False
            if not self._costliest:  # chosen several at a time, since each search visits every stream
                count = 1 + len(self._unsaved) // 20
                self._costliest = sorted(self._unsaved.values(), key=attrgetter("cost"))[-count:]
            slot = self._costliest.pop()
        self._save(self._load(slot.name) if slot.replay else slot)
        return True

    def evict_one(self) -> bool:
        """Drop the stream that has been idle longest from memory, if it is due, and say whether it was."""
        slot = next(iter(self._resident.values()), None)
        if slot is None or time.monotonic() - slot.used < self._idle_after:
            return False
        self._save(slot)
        del self._resident[slot.name]
        self._costliest = []  # or it might keep the stream in memory
        return True

    def savable(self, answered: int) -> list[str]:
        """The streams in memory that have changed, and whose results are all in the log."""
        return [name for name, slot in self._unsaved.items() if not slot.replay and slot.position <= answered]

    def save(self, name: str) -> None:
        """Start a checkpoint of one of `savable`."""
        self._save(self._unsaved[name])

    def _save(self, slot: _Slot) -> None:
        if not slot.since:
            return
        if slot.stream:
            slot.stream.position = slot.position
        data = state.snapshot(slot.stream) if slot.stream else None
        self._writer.add(Checkpoint(slot.name, slot.since, slot.position, data))
        self._settle(slot)

    def _settle(self, slot: _Slot) -> None:
        del self._unsaved[slot.name]
        self._cost = self._cost - slot.cost if self._unsaved else 0.0
        slot.since, slot.cost = 0, 0.0

    def _load(self, name: str) -> _Slot:
        slot = self._resident[name] = self._unreplayed.pop(name, _Slot(name))
        slot.used, path = time.monotonic(), checkpoint_path(self._folder, name)
        unwritten = [
            checkpoint.data for checkpoint in list(self._writer.unwritten) if checkpoint.stream == name
        ]
        try:
            data = unwritten[-1] and state.seal(unwritten[-1]) if unwritten else path.read_bytes()
            if data is not None:
                slot.stream = state.loads(data, Stream, "its checkpoint")
                slot.position = slot.stream.position
        except FileNotFoundError:
            pass
        except state.NewerStateError as error:
            raise ValueError(f"stream {name!r}: {error}") from None
        except state.StateError as error:
            kept = path.replace(path.with_suffix(f".{int(time.time())}.damaged"))
            self._complain(name, f"{error}. It is kept as {kept.name}, and the stream starts afresh")
        replay = [(batch, entry) for batch, entry in slot.replay if batch > slot.position]
        slot.replay, reported = [], len(self.problems)
        if slot.since and not replay:
            self._settle(slot)
        for batch, entry in replay:
            self._apply(slot, batch, entry, Counter(), entry.arrival)
        del self.problems[reported:]  # they were reported the first time
        return slot

    def _apply(self, slot: _Slot, batch: int, entry: Entry, counts: Counter[str], now: float) -> Step | None:
        started, step = time.monotonic(), None
        if not slot.since:
            slot.since, self._unsaved[slot.name] = batch, slot
        try:
            step = self._act(slot, entry, counts, now)
        except Exception as error:  # one stream's trouble must not stop the others
            counts["failed"] += 1
            self._complain(slot.name, str(error) if type(error) is ValueError else repr(error))
        slot.position, slot.used = batch, time.monotonic()
        slot.cost += slot.used - started
        self._cost += slot.used - started
        return step

    def _act(self, slot: _Slot, entry: Entry, counts: Counter[str], now: float) -> Step | None:
        if entry.action == "retire":
            slot.stream = None
            slot.cost += self._replay_within  # so that its file goes now
            self._cost += self._replay_within
            return None
        if slot.stream is None or entry.action == "reset":
            resets = slot.stream.resets + 1 if slot.stream else 0
            slot.stream = Stream(slot.name, self._rules.settings(slot.name), resets)
        elif not slot.tuned:
            slot.stream.adopt(self._rules.settings(slot.name))
        slot.tuned = True
        if entry.action == "backfill":
            slot.stream.backfill(entry)
        return slot.stream.take(entry, counts, now) if entry.action == "read" else None

    def _complain(self, name: str, text: str) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(f"stream {name!r}: {text}")
