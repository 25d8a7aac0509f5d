"""Writes streams' checkpoints in the background, so that a worker does not wait for the disk."""

import os
import sqlite3
from collections import deque
from contextlib import closing
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

from edmstream import state
from edmstream.service.folder import STREAMS, checkpoint_path, sync
from edmstream.service.log import Log

_MOST_BYTES = 32 << 20
_MOST_FILES = 256


class Checkpoint(NamedTuple):
    """A stream's snapshot after batch `position`; no `data` if retired. The log is needed from `since` on."""

    stream: str
    since: int
    position: int
    data: bytes | None


def refuse_newer(folder: Path) -> None:
    """Raise if a newer release wrote any checkpoint. Streams load lazily, which would be too late to tell."""
    for path in (folder / STREAMS).glob("*.state"):
        try:
            with path.open("rb", buffering=0) as file:
                state.check_version(file.read(state.HEADER_BYTES), str(path))
        except state.NewerStateError as error:
            raise ValueError(f"{error}, or serve a backup from before. Nothing has been changed") from None
        except FileNotFoundError:
            pass  # a running service may retire a stream


class Writer:
    """Writes checkpoints in order, each only once its results are safely in the log.

    A checkpoint that ran ahead of them would keep a replay from making them again.

    Attributes
    ----------
    unwritten
        The checkpoints that are not yet on disk, oldest first.
    """

    def __init__(self, folder: Path, wake: Event) -> None:
        self.unwritten: deque[Checkpoint] = deque()
        self._folder, self._wake, self._added = folder, wake, Event()
        self._failure: Exception | None = None
        Thread(target=self._run, daemon=True).start()

    def has_room(self) -> bool:
        """Whether the disk is keeping up. Raises whatever stopped the writing."""
        if self._failure:
            raise self._failure
        unwritten = list(self.unwritten)
        return len(unwritten) < _MOST_FILES and sum(len(each.data or b"") for each in unwritten) < _MOST_BYTES

    def add(self, checkpoint: Checkpoint) -> None:
        """Have `checkpoint` written."""
        self.unwritten.append(checkpoint)
        self._added.set()

    def _run(self) -> None:
        try:
            with closing(Log(self._folder)) as log:
                while True:
                    self._added.wait(0.01 if self.unwritten else None)
                    self._added.clear()
                    self._write_answered(log)
        except (OSError, sqlite3.Error, ValueError) as error:
            self._failure = error
            self._wake.set()

    def _write_answered(self, log: Log) -> None:
        answered, due = log.fact("answered"), []
        for checkpoint in list(self.unwritten):
            if checkpoint.position > answered:
                break
            due.append(checkpoint)
        if not due:
            return
        files = {checkpoint_path(self._folder, each.stream): each.data for each in due}
        drafts = {path: path.with_suffix(".new") for path, data in files.items() if data}
        try:
            for path, draft in drafts.items():
                draft.write_bytes(state.seal(files[path] or b""))
            for draft in drafts.values():
                sync(draft)
            log.sync()
            for path in files:
                if path in drafts:
                    os.replace(drafts.pop(path), path)
                else:
                    path.unlink(missing_ok=True)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
        sync(self._folder / STREAMS)
        for _ in due:
            self.unwritten.popleft()
        self._wake.set()
