"""A worker process: it reads the log, answers for its share of the streams, and checkpoints them.

Its standard input brings its orders, then a byte whenever the log has changed. When that input closes, the
service has died, and the worker ends at once.
"""

import gc
import math
import os
import sqlite3
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection
from threading import Event, Thread
from time import monotonic, sleep

import msgspec

from edmstream.service.checkpoints import Writer
from edmstream.service.config import Config
from edmstream.service.crew import STOP
from edmstream.service.folder import describe_failure
from edmstream.service.log import Log
from edmstream.service.records import Answer, Entry, Report, decode_entries, encode
from edmstream.service.shard import Shard

_LEAD = 5000  # entries by which a worker may run ahead of the slowest
_PULSE = 5.0
_CHORE_SHARE = 0.075  # of the time, that checkpoints may take while readings wait
_LOG_ENTRIES = 100_000  # kept in the log, or else as many for each stream in memory as the next
_LOG_ENTRIES_A_STREAM = 100


class Worker:
    """Worker `number` of ``config.workers``."""

    def __init__(self, config: Config, number: int, link: Connection) -> None:
        self._config, self._number, self._link = config, number, link
        self._wake, self._stopping = Event(), False
        Thread(target=self._listen, daemon=True).start()
        self._log = Log(config.folder)
        self._writer = Writer(config.folder, self._wake)
        self._shard = Shard(config, self._writer)
        self._position = self._entries = self._stale = self._confirmed = 0
        self._unanswered: deque[tuple[int, int]] = deque()  # batches, and the count of entries up to each
        self._logged: deque[tuple[int, int]] = deque()
        self._credit, self._credited = 0.0, monotonic()
        self._reported = (-1, -1)

    def run(self) -> None:
        """Work until told to stop, then save what can be saved."""
        self._warm_up()
        self._recall()
        while not self._stopping:
            self._wake.clear()
            busy = self._answer_next()
            chores = self._do_chores(busy)
            if not busy:
                self._report()
                if not chores and not self._stopping:
                    self._wake.wait(0.25)
        self._save_all()
        self._report()

    def _save_all(self) -> None:
        answered = self._log.fact("answered")
        if any(each.position > answered for each in list(self._writer.unwritten)):
            return  # stopped amid a backlog: the log has it all
        for name in self._shard.savable(answered):
            while not self._writer.has_room():
                sleep(0.002)
            self._shard.save(name)
        while self._writer.unwritten:
            self._writer.has_room()
            sleep(0.002)

    def _listen(self) -> None:
        while orders := os.read(0, 4096):
            self._stopping |= STOP in orders
            self._wake.set()
        os._exit(1)

    def _warm_up(self) -> None:
        """Load the kernels, and have the models refuse bad settings, before any reading depends on it."""
        taught = []
        for settings in self._config.rules().each:
            monitor = settings.new_monitor()
            if settings.recipe()[0] not in taught:
                taught.append(settings.recipe()[0])
                for step in range(400):
                    monitor.update(math.sin(step * step / 7), None, step)
        # Young collections stay small, since readings wait for them. Older ones walk every monitor.
        gc.freeze()
        gc.set_threshold(5000, 200)

    def _recall(self) -> None:
        answered = self._log.fact("answered")
        while rows := [row for row in self._log.batches(self._position, 1000) if row[0] <= answered]:
            for batch, data in rows:
                for entry in self._read(batch, data):
                    self._shard.recall(batch, entry)
        self._position, self._confirmed = answered, self._entries

    def _read(self, batch: int, data: bytes) -> list[Entry]:
        entries, workers = decode_entries(data), self._config.workers
        self._position, self._entries = batch, self._entries + len(entries)
        self._logged.append((batch, self._entries))
        kept = max(_LOG_ENTRIES, _LOG_ENTRIES_A_STREAM * workers * len(self._shard))
        while self._entries - self._logged[0][1] > kept:
            self._stale = self._logged.popleft()[0]
        if workers == 1:
            return entries
        return [entry for entry in entries if zlib.crc32(entry.stream.encode()) % workers == self._number]

    def _answer_next(self) -> bool:
        if self._entries - self._confirmed > _LEAD:
            answered = self._log.fact("answered")
            while self._unanswered and self._unanswered[0][0] <= answered:
                self._confirmed = self._unanswered.popleft()[1]
            if self._entries - self._confirmed > _LEAD:
                return False
        for batch, data in self._log.batches(self._position, 1):
            self._report(self._shard.answer(batch, self._with_pulse(self._read(batch, data))))
            self._unanswered.append((batch, self._entries))
            return True
        return False

    def _with_pulse(self, entries: list[Entry]) -> Iterator[Entry]:
        """Show signs of life in a long batch, as when each of its streams relearns under new settings."""
        due = monotonic() + _PULSE
        for entry in entries:
            yield entry
            if monotonic() > due:
                due, self._reported = monotonic() + _PULSE, (-1, -1)
                self._report()

    def _do_chores(self, busy: bool) -> bool:
        """Do one chore, or while readings wait as many as their share of the time allows."""
        shard, now = self._shard, monotonic()
        # Unused time is not saved up, or chores would come in bursts.
        self._credit, self._credited = min(self._credit, 0.0) + _CHORE_SHARE * (now - self._credited), now
        while self._writer.has_room() and (self._credit > 0 or not busy):
            started = monotonic()
            if not (shard.save_one(self._stale) or shard.evict_one() or (not busy and shard.replay_one())):
                break
            if not busy:
                return True
            self._credit -= monotonic() - started
        return False

    def _report(self, answer: Answer | None = None) -> None:
        shard = self._shard
        standing = ((shard.first_needed() or self._position + 1) - 1, len(shard))
        if answer or shard.problems or standing != self._reported:
            self._link.send_bytes(encode(Report(*standing, answer, shard.problems)))
            self._reported, shard.problems = standing, []


def main() -> None:
    """Run as ``python -m edmstream.service.worker NUMBER DESCRIPTOR``."""
    link = Connection(int(sys.argv[2]))
    sys.setswitchinterval(0.001)  # the checkpoint writer waits this long after each system call
    try:
        config = msgspec.json.decode(link.recv_bytes(), type=Config)
        try:
            Worker(config, int(sys.argv[1]), link).run()
        except (OSError, sqlite3.Error) as error:
            link.send_bytes(encode(Report(0, 0, fatal=describe_failure(config.folder, error))))
        except ValueError as error:
            link.send_bytes(encode(Report(0, 0, fatal=str(error))))
    except (EOFError, OSError):
        os._exit(1)  # the service is gone
    os._exit(0)  # tearing down thousands of monitors would take seconds


if __name__ == "__main__":
    main()
