"""Lines of JSON from standard input, and to standard output or a file."""

import os
import select
import stat
from threading import Event

from edmstream.io.messages import MAX_BYTES, Message
from edmstream.io.transport import Offer, Sink, Source

_OPENING = b'{"stream":'


class StandardInput(Source):
    """A message a line. Bare numbers belong to the stream ``stdin``."""

    def run(self, offer: Offer, stopping: Event) -> None:
        rest = b""
        while not stopping.is_set():
            if not select.select([0], [], [], 0.1)[0]:
                continue
            chunk = os.read(0, 1 << 16)
            *lines, rest = (rest + (chunk or b"\n")).split(b"\n")
            rest = rest[: MAX_BYTES + 1]  # enough to be refused
            offer([Message("stdin", line) for line in lines if line.strip()], None)
            if not chunk:
                return


class StandardOutput(Sink):
    """Writes to whatever standard output is."""

    def send(self, lines: bytes) -> None:
        _write(1, lines)

    def confirm(self) -> int:
        return 0


class FileSink(Sink):
    """Appends to a file, each line once, and follows the path when the file is rotated.

    The mark is the file's length. What lies past it after a crash is what will be sent again, so it is
    compared, not written.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._position = self._length = 0
        self._open()

    def resume(self, mark: int) -> None:
        self._reopen()
        self._position = min(mark, self._length)

    def send(self, lines: bytes) -> None:
        if not os.path.exists(self._path) or not os.path.samestat(os.stat(self._path), self._status):
            self.confirm()
            self._reopen()
        if self._position < self._length:
            written = os.pread(self._file, min(len(lines), self._length - self._position), self._position)
            if written and lines.startswith(written):
                self._position += len(written)
                lines = lines[len(written) :]
        if lines:
            _write(self._file, lines)
            self._position = self._length = os.fstat(self._file).st_size

    def confirm(self) -> int:
        if stat.S_ISREG(self._status.st_mode):
            os.fsync(self._file)
        return self._position

    def close(self) -> None:
        os.close(self._file)

    def _reopen(self) -> None:
        earlier = self._file
        self._open()
        os.close(earlier)

    def _open(self) -> None:
        file = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            _mend(file)
        except OSError:
            os.close(file)
            raise
        self._file, self._status = file, os.fstat(file)
        self._position = self._length = self._status.st_size


def _mend(file: int) -> None:
    """Remove a torn last line of ours. Anyone else's is kept, and ended."""
    length = os.fstat(file).st_size
    start = max(0, length - MAX_BYTES)
    torn = os.pread(file, length - start, start).rpartition(b"\n")[2] if length else b""
    if torn and _OPENING.startswith(torn[: len(_OPENING)]):
        os.ftruncate(file, length - len(torn))
    elif torn:
        _write(file, b"\n")


def _write(file: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]
