"""What operators do to a state folder, whether or not a service is running on it.

Orders go through the log like readings, so they are durable and take effect at a definite point.
"""

import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from edmstream.io.messages import checked_name
from edmstream.service import folder
from edmstream.service.checkpoints import refuse_newer
from edmstream.service.config import Config
from edmstream.service.intake import find_route
from edmstream.service.log import Log
from edmstream.service.records import Action, Entry, Summary
from edmstream.service.server import BusyError, Service

if TYPE_CHECKING:
    from edmstream.io.feed import Reading


def summaries(home: Path, patterns: Sequence[str] = ()) -> dict[str, Summary]:
    """The streams that `patterns` name, or all. A stream's exact name is never taken as a pattern."""
    with closing(Log(home)) as log:
        known = log.summaries()
    chosen = {} if patterns else known
    for pattern in patterns:
        names = [pattern] if pattern in known else [name for name in known if fnmatchcase(name, pattern)]
        if not names:
            raise ValueError(f"{home} has no stream {pattern!r}")
        chosen |= {name: known[name] for name in names}
    return chosen


def order(home: Path, action: Action, patterns: Sequence[str]) -> list[str]:
    """Reset or retire streams, and return their names once it is done."""
    refuse_newer(home)
    names = list(summaries(home, patterns))
    with closing(Log(home)) as log:
        _await(log, _submit(log, [Entry(name, time.time(), action=action) for name in names]))
    return names


def prepare(home: Path, settings: Path | None) -> None:
    """Make the state if there is none, and have later orders use the settings in that file."""
    Service(Config.read(settings, {"state": str(home)}, {}).without_transports()).run()


def backfill(
    home: Path, readings: Iterable["Reading"], name: str, replace: bool
) -> dict[str, tuple[int, int]]:
    """Teach streams their past. Returns, for each, the rows given and the rows learned.

    `name` is the stream of readings that name none. Nothing is logged until all have been read.
    """
    refuse_newer(home)
    if not (home / folder.STREAMS).exists():
        prepare(home, None)
    with closing(Log(home)) as log:
        config, known, now = _config(log), log.summaries(), time.time()
        rules, entries = config.rules(), dict[str, list[Entry]]()
        routes = {}
        for label, value, x, stamp in readings:
            label = name if label is None else label
            if label not in routes:
                routes[label] = find_route(rules, checked_name(label))
            stream, channel, _, screen = routes[label]
            text = stamp.isoformat() if isinstance(stamp, datetime) else stamp
            entry = Entry(stream, now, screen(value), x, text, None, channel, "backfill")
            entries.setdefault(stream, []).append(entry)
        if len(known.keys() | entries.keys()) > config.max_streams:
            raise ValueError(f"that would make over {config.max_streams:,} streams, which is max_streams")
        for stream, rows in entries.items():
            if not replace and rows[0].time is None and stream in known and known[stream].readings:
                raise ValueError(
                    f"{stream!r} already has readings, and these rows have no times to place them by: "
                    "pass --replace to start it from the file"
                )
        running = _is_running(home)
        for stream, rows in entries.items():
            batch = _submit(log, [Entry(stream, now, action="reset")] * replace + rows)
            if running:  # one stream at a time, so that live readings are answered in between
                _await(log, batch)
        if entries:
            _await(log, batch)
        after = log.summaries()
    before = {} if replace else known
    blank = Summary()
    return {
        stream: (
            sum(row.channel is None for row in rows),
            after.get(stream, blank).backfilled - before.get(stream, blank).backfilled,
        )
        for stream, rows in entries.items()
    }


def backup(home: Path, target: Path) -> int:
    """Copy the state to the new folder `target`, which can be served as it is. Returns the streams' count."""
    if target.exists():
        raise ValueError(f"{target} exists: name a new folder")
    with closing(Log(home)) as log:
        draft = Path(tempfile.mkdtemp(prefix=f".{target.name}-", dir=target.parent))
        try:
            pinned = folder.lock(home, folder.BACKUP, wait=True)
            assert pinned
            with pinned:
                # Checkpoints first: the log, kept whole meanwhile, then has all that followed each of them.
                (draft / folder.STREAMS).mkdir(0o700)
                for path in list((home / folder.STREAMS).glob("*.state")):
                    with suppress(FileNotFoundError):  # just retired
                        folder.sync(shutil.copyfile(path, draft / folder.STREAMS / path.name))
                log.copy(draft)
            folder.sync(draft / folder.STREAMS)
            folder.sync(draft)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return len(summaries(target))


def _submit(log: Log, entries: list[Entry]) -> int:
    with log.transaction():
        batch = log.append(entries)
    log.sync()
    return batch


def _await(log: Log, batch: int) -> None:
    """Wait for the service to reach `batch`, or if none is running, stand in for it."""
    while log.fact("answered") < batch:
        try:
            Service(_config(log)).run()
        except BusyError:
            time.sleep(0.05)


def _is_running(home: Path) -> bool:
    if lock := folder.lock(home, folder.SERVICE):
        lock.close()
    return lock is None


def _config(log: Log) -> Config:
    """The settings that this state was last served with."""
    config = msgspec.json.decode(log.fact("settings") or b"{}", type=Config)
    return msgspec.structs.replace(config, state=str(log.path.parent))
