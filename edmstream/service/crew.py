"""The worker processes, as the service sees them."""

import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from threading import Thread
from time import monotonic
from typing import BinaryIO

import msgspec

from edmstream.service.config import Config
from edmstream.service.records import Answer, Report, decode_report

NUDGE, STOP = b".", b"!"

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# Has glibc reuse a checkpoint's buffers. Fresh pages from the system make each a third slower.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}


class Member:
    """One worker, and the latest that it reported."""

    def __init__(self, config: Config, number: int, lock: BinaryIO, wake: Callable[[], None]) -> None:
        self.answers: deque[Answer] = deque()
        self.problems: deque[str] = deque(maxlen=100)
        self.saved = self.resident = 0
        self.ready = self.ended = False
        self.heard = monotonic()
        self.fatal: str | None = None
        link, theirs = Pipe()
        # Supervisors signal the whole group, and a worker must go on while the service drains.
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "edmstream.service.worker", str(number), str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), lock.fileno()),
                env=_REUSE_MEMORY | os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        theirs.close()
        assert self.process.stdin
        self._orders = self.process.stdin.fileno()
        os.set_blocking(self._orders, False)
        # Sources and sinks are left out, since their URLs may hold secrets.
        orders = msgspec.json.encode(config.without_transports())
        self._listener = Thread(target=self._listen, args=(link, orders, wake), daemon=True)
        self._listener.start()

    def tell(self, order: bytes) -> None:
        """Send NUDGE or STOP."""
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self._orders, order)

    def end(self) -> None:
        """End the process now. A checkpoint that it was writing is left as a draft."""
        self.process.kill()
        self.process.communicate()
        self._listener.join()

    def _listen(self, link: Connection, orders: bytes, wake: Callable[[], None]) -> None:
        with link, suppress(EOFError, OSError):
            link.send_bytes(orders)
            while not self.fatal:
                self._hear(decode_report(link.recv_bytes()))
                wake()
        self.ended = True
        wake()

    def _hear(self, report: Report) -> None:
        self.fatal, self.heard = report.fatal, monotonic()
        if not report.fatal:
            self.saved, self.resident, self.ready = report.saved, report.resident, True
            self.problems += report.problems
            if report.answer:
                self.answers.append(report.answer)


def whole_answers(crew: list[Member]) -> Iterator[list[Answer]]:
    """The shares of each batch that every worker has now answered, in order."""
    for _ in range(min(len(member.answers) for member in crew)):
        yield [member.answers.popleft() for member in crew]
