"""The service's main loop, which alone moves the log forward.

A reading is logged, synced, and only then acknowledged. Workers read it from the log; their results go back
into the log; sinks read them from there. No step depends on anything that only memory holds.
"""

import logging
import math
import sqlite3
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from queue import Empty, SimpleQueue
from threading import Thread

import msgspec

from edmstream.io.address import Security
from edmstream.io.connect import open_sink, open_source
from edmstream.io.transport import Source
from edmstream.service import folder, metrics
from edmstream.service.checkpoints import refuse_newer
from edmstream.service.config import Config
from edmstream.service.crew import NUDGE, STOP, Member, whole_answers
from edmstream.service.intake import Intake
from edmstream.service.log import BATCH, NAME, Log
from edmstream.service.outlet import Outlet, assign_places
from edmstream.service.records import Summary
from edmstream.times import counted

DRAIN_SECONDS = 20.0
SINK_PATIENCE = 3.0

_GATHER, _LONGEST_GATHER = 0.004, 0.02
_TIDY_EVERY = 0.25
_STALLED = 600.0

_log = logging.getLogger(__name__)


class BusyError(ValueError):
    """Another process serves this state."""


class Service:
    """Serves `config`. With no sources, it only answers what the log holds, and leaves the sinks' places."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.sources: dict[str, Source] = {}
        self.outlets: list[Outlet] = []
        self.crew: list[Member] = []
        self.summaries: dict[str, Summary] = {}
        self.counts, self.latency = Counter[str](), metrics.Latency()
        self.backlog = self.results_size = 0
        self._wakes: SimpleQueue[None] = SimpleQueue()  # unlike an Event, safe in a signal handler
        self._receivers: list[Thread] = []
        self._failure: Exception | None = None
        self._unanswered: deque[tuple[int, int, float]] = deque()
        self._newest = self._answered = 0
        self._tidied = self._gathered = self._caught_up = time.monotonic()
        self._deadline = math.inf
        self._working = self._announced = False

    def stop(self) -> None:
        """Start to drain. Safe in a signal handler."""
        self._deadline = min(self._deadline, time.monotonic() + DRAIN_SECONDS)
        self._wake()

    def run(self) -> None:
        """Serve until `stop`, or until the sources end."""
        try:
            with ExitStack() as opened:
                self._open(opened)
                self._serve()
                self._finish()
        except sqlite3.Error as error:
            raise ValueError(folder.describe_failure(self.config.folder, error)) from None

    def _open(self, opened: ExitStack) -> None:
        config, home = self.config, self.config.folder
        (sources, sinks), listening = config.addresses(), config.metrics_address()
        security = Security.read(config.security)
        home.mkdir(0o700, parents=True, exist_ok=True)
        if not (mine := folder.lock(home, folder.SERVICE)):
            raise BusyError(f"{home} is in use by another edmstream process")
        opened.enter_context(mine)
        shared = folder.lock(home, folder.WORKERS, wait=True)
        assert shared
        opened.enter_context(shared)
        (home / folder.STREAMS).mkdir(0o700, exist_ok=True)
        if not (home / NAME).exists() and any((home / folder.STREAMS).iterdir()):
            raise ValueError(f"{home} has lost its {NAME}: restore a backup, or name another folder")
        refuse_newer(home)
        for draft in (home / folder.STREAMS).glob("*.new"):
            draft.unlink()
        log = self._store = opened.enter_context(closing(Log(home, create=True)))
        self._newest = self._answered = log.fact("answered")
        self.summaries, self.results_size = log.summaries(), log.results_size()
        self.intake = Intake(config, self.summaries, self._wake)
        opened.callback(self.intake.stopping.set)
        for number in range(config.workers):
            self.crew.append(Member(config, number, shared, self._wake))
            opened.callback(self.crew[-1].end)
        self.outlets = [Outlet(address, open_sink(address, security)) for address in sinks]
        for address in sources:
            self.sources[str(address)] = open_source(address, security, log.fact("identity"))
            opened.callback(self.sources[str(address)].close)
        if listening:
            checks = {"/healthz": self._ailments, "/readyz": self._obstacles}
            server = metrics.serve(listening, metrics.ServiceCollector(self), checks)
            opened.callback(server.server_close)
            opened.callback(server.shutdown)
        if sources:
            assign_places(self.outlets, log)
        self._tidy()
        self._sync()
        folder.sync(home)
        for outlet in self.outlets:
            outlet.start(home, self._wake)
        for source in self.sources.values():
            self._receivers.append(Thread(target=self._receive, args=(source,), daemon=True))
            self._receivers[-1].start()

    def _serve(self) -> None:
        slow_start = time.monotonic() + 10
        while True:
            if self._deadline < math.inf:
                self.intake.stopping.set()
            receiving = any(thread.is_alive() for thread in self._receivers)
            self._advance(gathering=receiving and time.monotonic() < self._gathered)
            self._check()
            now = time.monotonic()
            if not self._announced and all(member.ready for member in self.crew):
                self._announce()
            elif now > slow_start and not self._working:
                slow_start = math.inf
                _log.info("still starting: the first start on a machine compiles kernels for up to a minute")
            # Even with nothing to answer, the workers' verdict on the settings is worth waiting for.
            settled = not self.backlog and (self._working or self._deadline < math.inf)
            if not receiving and (settled or now > self._deadline):
                return
            if now > self._tidied + _TIDY_EVERY:
                self._tidy()
            pause = _TIDY_EVERY if receiving else 0.02
            self._sleep(max(0.0, self._gathered - now) if self.intake.has_waiting() else pause)

    def _advance(self, gathering: bool) -> None:
        """Store what has been answered and, unless more is being gathered, log what has arrived."""
        log, now = self._store, time.time()
        entries, acknowledgements = ([], []) if gathering else self.intake.take()
        answers = list(whole_answers(self.crew))
        changed: dict[str, Summary | None] = {}
        if entries or answers:
            with log.transaction():
                for shares in answers:
                    lines = b"".join(share.lines for share in shares)
                    alert_lines = b"".join(share.alert_lines for share in shares)
                    log.store_results(shares[0].batch, now, lines, alert_lines)
                    self.results_size += len(lines)
                    for share in shares:
                        changed |= share.summaries
                        self.counts.update(share.counts)
                log.store_summaries(changed)
                log.append(entries)
            self.counts["logged"] += len(entries)
        for member in self.crew if entries or (answers and self.backlog > BATCH) else ():
            member.tell(NUDGE)
        for outlet in self.outlets if answers else ():
            if not outlet.alerts_only or any(share.alert_lines for shares in answers for share in shares):
                outlet.nudge()
        self._take_stock(len(answers), changed)
        if entries:
            # Each batch has a fixed cost, so they are spaced, and more so when the workers are behind.
            self._gathered = time.monotonic() + min(_GATHER + 1e-5 * self.backlog, _LONGEST_GATHER)
            self._sync()
        for acknowledge in acknowledgements:
            acknowledge()

    def _take_stock(self, answered: int, changed: dict[str, Summary | None]) -> None:
        for header in self._store.headers(self._newest):  # `edmstream streams` appends batches too
            self._unanswered.append(header)
            self._newest, self.backlog = header[0], self.backlog + header[1]
        for _ in range(answered):
            self._answered, count, arrival = self._unanswered.popleft()
            self.backlog -= count
            if arrival:
                self.latency.add(time.time() - arrival, count)
        if not self.backlog:
            self._caught_up = time.monotonic()
        retired = [name for name, summary in changed.items() if summary is None]
        self.summaries.update({name: summary for name, summary in changed.items() if summary})
        for name in retired:
            self.summaries.pop(name, None)
        self.intake.update(self.backlog, changed, retired)

    def _tidy(self) -> None:
        """Store the sinks' places, and forget what nobody needs."""
        log, self._tidied = self._store, time.monotonic()
        saved = min(self._answered, *(member.saved for member in self.crew))
        # Asked after `saved` is known: a backup that starts later copies checkpoints at least that new.
        if no_backup := folder.lock(self.config.folder, folder.BACKUP):
            no_backup.close()
        places = {outlet.name: (outlet.alerts_only, outlet.place) for outlet in self.outlets}
        with log.transaction():
            if self.sources and places != log.places():
                log.store_places(places)
            if no_backup:
                log.trim_batches(saved)
            freed, dropped = log.trim_results(self.results_size - int(1e6 * self.config.max_results_mb))
        log.shrink()
        self.results_size -= freed
        if dropped:
            self.counts["dropped"] += dropped
            text = "a sink is over max_results_mb behind, so its oldest results are dropped; alerts are kept"
            _log.warning(text, extra={"kind": "dropped"})
        for outlet in self.outlets:
            if not outlet.errors and 0 < outlet.waiting_since < time.time() - 60:
                text = "%s is over a minute behind; its results wait on disk"
                _log.warning(text, outlet.name, extra={"kind": outlet.name})

    def _check(self, working: bool = True) -> None:
        if self._failure:
            raise self._failure
        for member in self.crew:
            while member.problems:
                _log.warning("%s", member.problems.popleft(), extra={"kind": "failed"})
            if member.fatal:
                raise ValueError(member.fatal)
            if member.ended and (working or member.process.wait()):
                raise ValueError(f"a worker ended with status {member.process.wait()}; the log is intact")
        for outlet in self.outlets:
            if outlet.failure and not isinstance(outlet.failure, BrokenPipeError):
                raise outlet.failure
            if outlet.failure and self._deadline == math.inf:  # whoever read standard output has left
                self.stop()

    def _announce(self) -> None:
        if not self._working:  # the workers have accepted the settings
            self._working = True
            self._store.set_fact("settings", msgspec.json.encode(self.config.without_transports()))
        if self.sources and not any(self._obstacles()):
            self._announced = True
            streams, workers = counted(len(self.summaries), "stream"), counted(len(self.crew), "worker")
            _log.info("ready on %s, with %s and %s", ", ".join(self.sources), streams, workers)

    def _finish(self) -> None:
        for outlet in self.outlets:
            outlet.finish()
        crew = [member for member in self.crew if member.ready]
        while not all(member.ended for member in crew) or any(
            not outlet.finished and time.monotonic() < outlet.progressed + SINK_PATIENCE
            for outlet in self.outlets
            if time.monotonic() < self._deadline + SINK_PATIENCE
        ):
            for member in crew:
                member.tell(STOP)
            self._sleep(0.1)
            self._check(working=False)
        self._check(working=False)
        self._tidy()
        self._sync()
        if self.backlog:
            _log.info(
                "%s are logged, and will be answered at the next start", counted(self.backlog, "reading")
            )
        for outlet in self.outlets:
            if not outlet.finished:
                _log.warning(
                    "%s has not taken all its results; they are kept for the next start", outlet.name
                )

    def _receive(self, source: Source) -> None:
        try:
            source.run(self.intake.offer, self.intake.stopping)
        except Exception as error:
            self._failure = error
        self._wake()

    def _sync(self) -> None:
        try:
            self._store.sync()
        except OSError as error:
            raise ValueError(folder.describe_failure(self.config.folder, error)) from None

    def _wake(self) -> None:
        if self._wakes.empty():
            self._wakes.put(None)

    def _sleep(self, seconds: float) -> None:
        try:
            self._wakes.get(timeout=seconds)
        except Empty:
            return

    def _ailments(self) -> Iterator[str]:
        if time.monotonic() - max(self._caught_up, min(member.heard for member in self.crew)) > _STALLED:
            yield f"a worker has made no progress for {_STALLED:g} seconds"

    def _obstacles(self) -> Iterator[str]:
        if self.intake.stopping.is_set():
            yield "stopping"
        if not all(member.ready for member in self.crew):
            yield "the workers are starting"
        yield from (f"{name} is not connected" for name, each in self.sources.items() if not each.connected)
