"""The durable log, in SQLite: readings waiting for a checkpoint, and results waiting for a sink.

Batches of entries are numbered in order. A batch's results take its number, and are stored in the same
transaction that marks it answered, so after a crash each batch either has all its results or is run again.
"""

import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from edmstream.service.records import Entry, Summary, decode_summary, encode

NAME = "log.db"
VERSION = 1
BATCH = 500

_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE batches (batch INTEGER PRIMARY KEY AUTOINCREMENT, count INTEGER, arrival REAL, entries BLOB);
CREATE TABLE results (batch INTEGER PRIMARY KEY, stored REAL, count INTEGER, lines BLOB);
CREATE TABLE alerts (batch INTEGER PRIMARY KEY, stored REAL, lines BLOB);
CREATE TABLE places (sink TEXT PRIMARY KEY, alerts_only INTEGER, batch INTEGER, mark INTEGER) WITHOUT ROWID;
CREATE TABLE streams (name TEXT PRIMARY KEY, summary BLOB) WITHOUT ROWID;
INSERT INTO facts VALUES ('answered', 0), ('identity', '%s');
PRAGMA user_version = {VERSION};
COMMIT;
"""
# Where results were dropped to stay within the disk limit, the lines with alerts remain.
_WAITING = """
SELECT batch, stored, lines FROM alerts
    WHERE batch > :after AND batch < coalesce((SELECT min(batch) FROM results WHERE NOT :alerts_only), 1e18)
UNION ALL SELECT batch, stored, lines FROM results WHERE batch > :after AND NOT :alerts_only
ORDER BY batch
"""
_sync_data = getattr(os, "fdatasync", os.fsync)


class Place(NamedTuple):
    """The last batch that a sink has confirmed, and its own mark for that moment."""

    batch: int
    mark: int


class Log:
    """One thread's connection to the log in `folder`.

    A commit outlives the process at once, and the machine after `sync`.
    """

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.path = folder / NAME
        if not create and not self.path.is_file():
            raise ValueError(f"{folder} holds no state of the service")
        self._db = sqlite3.connect(self.path, timeout=60, isolation_level=None)
        version = self._one("PRAGMA user_version")
        if version > VERSION:
            raise ValueError(f"{self.path} comes from a newer release: upgrade edmstream")
        if create and not version:
            self._db.executescript(_SCHEMA % secrets.token_hex(8))
        self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216")

    def close(self) -> None:
        """Let go of the file."""
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the writes inside all happen, or none."""
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def sync(self) -> None:
        """Force every commit so far to the disk. Apart from the commit, this lets workers start meanwhile."""
        file = os.open(f"{self.path}-wal", os.O_RDONLY)
        try:
            _sync_data(file)
        finally:
            os.close(file)

    def copy(self, folder: Path) -> None:
        """Write a snapshot of the log into `folder`."""
        with closing(sqlite3.connect(folder / NAME)) as other:
            self._db.backup(other)

    def fact(self, name: str) -> Any:
        """``answered``, the last batch with results; ``identity``; or ``settings``, as last served."""
        return self._one("SELECT max(value) FROM facts WHERE name = ?", name)

    def set_fact(self, name: str, value: object) -> None:
        """Change a `fact`."""
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def append(self, entries: Sequence[Entry]) -> int:
        """Log entries, and return the number of their last batch."""
        number = None
        for start in range(0, len(entries), BATCH):
            batch = entries[start : start + BATCH]
            row = (len(batch), batch[0].arrival if batch[0].action == "read" else 0, encode(batch))
            number = self._db.execute("INSERT INTO batches VALUES (NULL, ?, ?, ?)", row).lastrowid
        return number or 0

    def headers(self, after: int) -> list[tuple[int, int, float]]:
        """The number, length and first arrival of each later batch. An operator's has the arrival 0."""
        query = "SELECT batch, count, arrival FROM batches WHERE batch > ? ORDER BY batch"
        return self._db.execute(query, (after,)).fetchall()

    def batches(self, after: int, most: int) -> list[tuple[int, bytes]]:
        """The number and encoded entries of the next batches."""
        query = "SELECT batch, entries FROM batches WHERE batch > ? ORDER BY batch LIMIT ?"
        return self._db.execute(query, (after, most)).fetchall()

    def store_results(self, batch: int, now: float, lines: bytes, alert_lines: bytes) -> None:
        """Keep a batch's results for the sinks, and mark it answered."""
        if lines:
            row = (batch, now, lines.count(b"\n"), lines)
            self._db.execute("INSERT INTO results VALUES (?, ?, ?, ?)", row)
        if alert_lines:
            self._db.execute("INSERT INTO alerts VALUES (?, ?, ?)", (batch, now, alert_lines))
        self.set_fact("answered", batch)

    def waiting(self, after: int, alerts_only: bool, size: int) -> tuple[int, float, bytes]:
        """About `size` bytes of later results: the last batch, when the first was stored, and the lines."""
        parts, oldest = [], 0.0
        with closing(self._db.execute(_WAITING, {"after": after, "alerts_only": alerts_only})) as rows:
            for batch, stored, lines in rows:
                after, oldest, size = batch, oldest or stored, size - len(lines)
                parts.append(lines)
                if size <= 0:
                    break
        return after, oldest, b"".join(parts)

    def summaries(self) -> dict[str, Summary]:
        """Every stream's summary, by name."""
        return {name: decode_summary(data) for name, data in self._db.execute("SELECT * FROM streams")}

    def summary(self, name: str) -> Summary | None:
        """One stream's summary, if there is such a stream."""
        data = self._one("SELECT max(summary) FROM streams WHERE name = ?", name)
        return decode_summary(data) if data else None

    def store_summaries(self, summaries: Mapping[str, Summary | None]) -> None:
        """Replace these streams' summaries. None removes one."""
        kept = [(name, encode(summary)) for name, summary in summaries.items() if summary]
        self._db.executemany("REPLACE INTO streams VALUES (?, ?)", kept)
        for name in (name for name, summary in summaries.items() if not summary):
            self._db.execute("DELETE FROM streams WHERE name = ?", (name,))

    def places(self) -> dict[str, tuple[bool, Place]]:
        """For each sink: whether it takes alerts only, and its place."""
        return {row[0]: (bool(row[1]), Place(*row[2:])) for row in self._db.execute("SELECT * FROM places")}

    def store_places(self, places: Mapping[str, tuple[bool, Place]]) -> None:
        """Replace all that `places` gives."""
        self._db.execute("DELETE FROM places")
        rows = [(sink, alerts_only, *place) for sink, (alerts_only, place) in places.items()]
        self._db.executemany("INSERT INTO places VALUES (?, ?, ?, ?)", rows)

    def results_size(self) -> int:
        """The bytes of all results kept."""
        return int(self._one("SELECT total(length(lines)) FROM results"))

    def trim_batches(self, saved: int) -> None:
        """Forget the batches up to `saved`."""
        self._db.execute("DELETE FROM batches WHERE batch <= ?", (saved,))

    def trim_results(self, excess: int) -> tuple[int, int]:
        """Forget what every sink has confirmed, and older results until `excess` bytes are freed.

        Returns the bytes freed, and how many results a sink will now never get.
        """
        slowest = "SELECT coalesce(min(batch), 1e18) FROM places"
        self._db.execute(f"DELETE FROM alerts WHERE batch <= ({slowest})")
        confirmed = self._one(f"{slowest} WHERE NOT alerts_only")
        last = freed = dropped = 0
        with closing(
            self._db.execute("SELECT batch, count, length(lines) FROM results ORDER BY batch")
        ) as rows:
            for batch, count, size in rows:
                if (batch > confirmed and freed >= excess) or freed > max(excess, 0) + (32 << 20):
                    break
                last, freed, dropped = batch, freed + size, dropped + count * (batch > confirmed)
        self._db.execute("DELETE FROM results WHERE batch <= ?", (last,))
        return freed, dropped

    def shrink(self) -> None:
        """Give back some of the space that a long backlog took."""
        if self._one("PRAGMA freelist_count") > 8192:
            self._db.executescript("PRAGMA incremental_vacuum(1024)")

    def _one(self, query: str, *arguments: object) -> Any:
        return self._db.execute(query, arguments).fetchall()[0][0]
