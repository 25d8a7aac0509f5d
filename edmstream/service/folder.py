"""The layout of the state folder, and the locks on it. The system frees a lock however its holder ends."""

import errno
import fcntl
import hashlib
import os
import sqlite3
from pathlib import Path
from typing import BinaryIO

SERVICE = "service.lock"  # held by the one process that serves
WORKERS = "workers.lock"  # shared with its workers, which may outlive it by a moment
BACKUP = "backup.lock"  # held while a backup needs the log to stay whole
STREAMS = "streams"


def lock(folder: Path, name: str, wait: bool = False) -> BinaryIO | None:
    """The lock of that name, held until the file is closed. None if another holds it."""
    file = open(os.open(folder / name, os.O_RDONLY | os.O_CREAT, 0o644), "rb")  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        file.close()
        return None
    return file


def checkpoint_path(folder: Path, stream: str) -> Path:
    """Where a stream is saved. A name is never a path."""
    return folder / STREAMS / f"{hashlib.sha256(stream.encode()).hexdigest()[:40]}.state"


def sync(path: Path) -> None:
    """Force a file, or a folder's list of names, to the disk."""
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
    finally:
        os.close(file)


def describe_failure(folder: Path, error: OSError | sqlite3.Error) -> str:
    """Why the state could not be read or written, in words."""
    code = error.errno if isinstance(error, OSError) else getattr(error, "sqlite_errorname", "")
    if code in (errno.ENOSPC, errno.EDQUOT, "SQLITE_FULL"):
        cause = "the disk is full"
    elif code == errno.EFBIG or str(code).startswith("SQLITE_IOERR"):
        cause = f"the disk is full or failing ({error})"
    else:
        return f"cannot use the state in {folder}: {error}"
    return f"cannot write to {folder}: {cause}. Intake has stopped; every acknowledged reading is kept"
