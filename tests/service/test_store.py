"""The log, checkpoints and the file sink, at each point where a process could die."""

import errno
import sqlite3
from contextlib import closing
from threading import Event

import msgspec
import pytest

from edmstream import state
from edmstream.io.address import Address
from edmstream.io.lines import FileSink
from edmstream.service.checkpoints import Checkpoint, Writer
from edmstream.service.config import Config
from edmstream.service.folder import STREAMS, checkpoint_path, describe_failure
from edmstream.service.log import NAME, Log, Place
from edmstream.service.outlet import Outlet, assign_places
from edmstream.service.records import Entry, Summary, decode_entries
from edmstream.service.shard import Shard
from edmstream.signals import logistic
from tests.service.harness import ROOT, wait_for

LINES = b"".join(b'{"stream":"a","index":%d}\n' % index for index in range(4))


@pytest.fixture
def log(tmp_path):
    (tmp_path / STREAMS).mkdir()
    with closing(Log(tmp_path, create=True)) as log:
        yield log


def test_the_file_sink_writes_each_line_once_wherever_it_was_cut(tmp_path):
    path, earlier = tmp_path / "out", b'{"stream":"z"}\n'
    for cut in range(len(LINES) + 1):
        path.write_bytes(earlier + LINES[:cut])
        with closing(FileSink(str(path))) as sink:
            sink.resume(len(earlier))
            sink.send(LINES[:50])
            sink.send(LINES[50:])
            assert sink.confirm() == len(earlier + LINES)
        assert path.read_bytes() == earlier + LINES


def test_the_file_sink_keeps_what_is_not_its_own_and_follows_rotation(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"notes")
    with closing(FileSink(str(path))) as sink:
        sink.resume(0)
        sink.send(LINES)
        path.rename(tmp_path / "old")
        sink.send(LINES)
    assert ((tmp_path / "old").read_bytes(), path.read_bytes()) == (b"notes\n" + LINES, LINES)


def test_results_wait_for_the_slowest_sink_and_alerts_outlast_the_limit(log):
    for batch in range(1, 6):
        log.store_results(batch, 1.0, b"alert %d\nplain\n" % batch, b"alert %d\n" % batch)
    log.store_places(
        {"quick": (False, Place(5, 0)), "slow": (False, Place(1, 0)), "hook": (True, Place(2, 0))}
    )
    assert log.trim_results(-99) == (14, 0)
    assert log.trim_results(20) == (28, 4)
    assert log.waiting(1, False, 999) == (5, 1.0, b"alert 2\nalert 3\nalert 4\nplain\nalert 5\nplain\n")
    assert log.waiting(2, True, 1) == (3, 1.0, b"alert 3\n")
    log.store_places({})
    log.trim_results(0)
    assert (log.results_size(), log.waiting(0, True, 999)[2]) == (0, b"")


def test_a_corrected_sink_takes_over_and_an_added_one_starts_now(log, tmp_path):
    log.store_results(9, 1.0, b"x\n", b"x\n")
    log.store_places({"http://typo": (True, Place(4, 0))})
    with closing(FileSink(str(tmp_path / "out"))) as sink:
        outlets = [Outlet(Address.read(url), sink) for url in ("http://127.0.0.1/right", "out")]
        assign_places(outlets, log)
    assert [outlet.place.batch for outlet in outlets] == [4, 9]


def test_a_checkpoint_never_runs_ahead_of_the_stored_results(log, tmp_path):
    writer = Writer(tmp_path, Event())
    log.set_fact("answered", 1)
    writer.add(Checkpoint("a", 1, 1, b"one"))
    writer.add(Checkpoint("a", 2, 2, b"two"))
    wait_for(lambda: len(writer.unwritten) == 1)
    assert checkpoint_path(tmp_path, "a").read_bytes() == state.seal(b"one")
    log.set_fact("answered", 2)
    wait_for(lambda: not writer.unwritten)
    assert checkpoint_path(tmp_path, "a").read_bytes() == state.seal(b"two")


def batches():
    values = iter(logistic(99).tolist())
    actions = ["read"] * 4 + ["reset"] + ["read"] * 3 + ["retire"] + ["read"] * 3
    return [
        [Entry("a", 0.0, next(values), action=action), *(Entry(name, 0.0, next(values)) for name in "bb")]
        for action in actions
    ]


@pytest.mark.parametrize("saved", range(12))
def test_replay_from_any_checkpoint_continues_exactly(log, tmp_path, saved):
    config, writer = Config(str(tmp_path), defaults={"E": 1}), Writer(tmp_path, Event())
    first, expected = Shard(config, writer), []
    log.set_fact("answered", 99)
    for number, entries in enumerate(batches(), 1):
        expected.append(first.answer(number, entries).lines)
        for name in first.savable(99) if number == saved else ():
            first.save(name)
    wait_for(lambda: not writer.unwritten)
    assert first.first_needed() == saved + 1
    for answered in range(saved, 12):
        second = Shard(config, writer)
        for number, entries in enumerate(batches()[:answered], 1):
            for entry in entries:
                second.recall(number, entry)
        later = [
            second.answer(number, entries).lines
            for number, entries in enumerate(batches(), 1)
            if number > answered
        ]
        assert later == expected[answered:]


def test_an_idle_stream_comes_back_even_before_its_checkpoint_is_written(log, tmp_path):
    writer = Writer(tmp_path, Event())
    shard, reference = (Shard(Config(str(tmp_path), idle_after="1us"), writer) for _ in range(2))
    for number, entries in enumerate(batches(), 1):
        assert shard.answer(number, entries).lines == reference.answer(number, entries).lines
        wait_for(lambda: shard.evict_one() and not len(shard))
    assert shard.first_needed() == 1


def test_a_damaged_checkpoint_or_a_failing_stream_harms_no_other(log, tmp_path):
    checkpoint_path(tmp_path, "torn").write_bytes(b"edmstream\n\0\0\0\1")
    shard = Shard(Config(str(tmp_path)), Writer(tmp_path, Event()))
    answer = shard.answer(
        1, [Entry("torn", 0, 1.0), Entry("bad", 0, 1.0, {"target": 1.0}), Entry("fine", 0, 1.0)]
    )
    assert answer.counts == {"answered": 2, "failed": 1}
    assert "damaged" in shard.problems[0] and "'bad'" in shard.problems[1]
    assert [path.read_bytes() for path in tmp_path.glob("streams/*.damaged")] == [b"edmstream\n\0\0\0\1"]


def test_a_newer_checkpoint_is_not_taken_for_a_damaged_one(log, tmp_path):
    path, newer = checkpoint_path(tmp_path, "a"), state.MAGIC + (state.VERSION + 1).to_bytes(4)
    path.write_bytes(newer)
    with pytest.raises(ValueError, match=r"'a'.*upgrade edmstream"):
        Shard(Config(str(tmp_path)), Writer(tmp_path, Event())).answer(1, [Entry("a", 0, 1.0)])
    assert path.read_bytes() == newer


def test_a_log_of_version_1_still_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / NAME)) as database:
        database.executescript((ROOT / "tests" / "data" / "log-1.sql").read_text())
    with closing(Log(tmp_path, create=True)) as log:
        entries = [entry for _, batch in log.batches(0, 9) for entry in decode_entries(batch)]
        assert entries == [
            Entry("pump-7", arrival=10.0, value=1.5, x={"rpm": 980}, time="2024-03-01T12:00:00Z", seq=41),
            Entry("pump-7", arrival=10.0, value=2.5, time=1709294460, channel="rpm"),
            Entry("fan", arrival=11.0, value=0.0, action="reset"),
        ]
        assert log.summary("pump-7") == Summary(
            readings=1, status="ok", last_seen=10.0, silent_after=900.0, skill=0.1, usual_skill=0.2,
            drift=0.3, instability=0.4, regime=2, alerts={"anomaly": 1}, raised={"anomaly": 10.5},
            repeats=3, missed=4, restarts=5, backfilled=6,
        )  # fmt: skip
        assert (log.fact("answered"), log.places()) == (1, {"/results.jsonl": (False, Place(0, 120))})
        assert [log.waiting(0, only, 99)[2] for only in (False, True)] == [b"alert\nplain\n", b"alert\n"]
        settings = msgspec.json.decode(log.fact("settings"), type=Config).rules().settings("pump-7")
        assert (settings.horizon, settings.max) == (2, 9)
        assert log.append(entries) == 3


def test_a_newer_log_is_refused(log, tmp_path):
    with closing(sqlite3.connect(log.path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="newer release"):
        Log(tmp_path, create=True)


def test_a_full_disk_is_named(log, tmp_path):
    with closing(sqlite3.connect(log.path)) as database, pytest.raises(sqlite3.Error) as failure:
        database.execute("PRAGMA max_page_count = 1")
        database.execute("INSERT INTO facts VALUES ('big', zeroblob(999999))")
    for error in (failure.value, OSError(errno.ENOSPC, "")):
        assert "the disk is full. Intake has stopped" in describe_failure(tmp_path, error)
