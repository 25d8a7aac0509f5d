import hashlib
import math
import os
import pickle
import subprocess
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edmstream import Monitor, Multiview, Simplex, StateError, state
from edmstream.flatline import Flatline
from edmstream.signals import logistic


@pytest.fixture
def saved(tmp_path):
    monitor = Monitor(Simplex())
    monitor.replay(logistic(100))
    monitor.save(tmp_path / "state")
    return tmp_path / "state"


def sealed(body, version=state.VERSION):
    """A file with a true checksum around any body."""
    number = version.to_bytes(4)
    return state.MAGIC + number + hashlib.sha256(number + body).digest() + body


def test_every_kind_of_attribute_comes_back():
    root, shared = Flatline(), Flatline()
    root.things = {
        "scalars": [None, True, 2**62, -0.0, math.inf, "Größe", np.float32(1.5)],
        (1, "key"): (deque([1, 2], maxlen=3), np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2), bool)),
    }
    root.twice = [shared, shared]
    back = state.loads(state.dumps(root), Flatline)
    np.testing.assert_equal(back.things, root.things)
    queue, array, _ = back.things[1, "key"]
    assert queue.maxlen == 3
    assert array.flags.writeable
    assert back.twice[0] is back.twice[1]


def test_any_changed_byte_or_cut_is_refused_and_the_file_is_untouched(saved):
    whole = saved.read_bytes()
    for at in [*range(50), *range(50, len(whole), 997), len(whole) - 1]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(StateError, match=saved.name):
                Monitor.load(saved)
            assert saved.read_bytes() == damaged


def test_a_newer_file_asks_for_an_upgrade(saved):
    saved.write_bytes(sealed(b"anything", state.VERSION + 1))
    with pytest.raises(StateError, match=r"newer.*upgrade"):
        Monitor.load(saved)


def test_a_pickle_or_another_object_is_not_a_monitor(saved):
    saved.write_bytes(pickle.dumps(Monitor()))
    with pytest.raises(StateError, match="not an edmstream state file"):
        Monitor.load(saved)
    state.save(Simplex(), saved)
    with pytest.raises(StateError, match="holds a Simplex, not a Monitor"):
        Monitor.load(saved)


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_failed_save_leaves_the_old_file_and_no_litter(saved, monkeypatch, failing):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, failing, full_disk)
    with pytest.raises(OSError, match="No space"):
        Monitor().save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_through_a_link_keeps_the_link(saved):
    link = saved.with_name("link")
    link.symlink_to(saved)
    Monitor().save(link)
    assert link.is_symlink()
    assert Monitor.load(saved).count == 0


def test_a_foreign_object_is_refused_before_the_file_is_touched(saved):
    before, monitor = saved.read_bytes(), Monitor()
    monitor.extra = object()
    with pytest.raises(TypeError, match="cannot save"):
        monitor.save(saved)
    assert saved.read_bytes() == before


WORDS = st.sampled_from(
    ["array", "list", "tuple", "deque", "dict", "again", "object", "<f8", "Monitor", "Clock"]
)
ENTRIES = st.recursive(
    WORDS | st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.binary(max_size=16),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(WORDS, inner) | st.tuples(WORDS, inner, inner),
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(ENTRIES.map(msgspec.msgpack.encode) | st.binary())
def test_nonsense_under_a_true_checksum_raises_only_state_errors(body):
    with suppress(StateError):
        assert isinstance(state.loads(sealed(body), Monitor), Monitor)


def test_deep_nesting_is_refused():
    with pytest.raises(StateError, match="damaged"):
        state.loads(sealed(b"\x92\xa4list\x91" * 100_000 + b"\xc0"), Monitor)


def test_a_new_process_loads_a_model_that_it_has_not_imported(tmp_path):
    monitor = Monitor(Multiview(pool=4))
    monitor.replay(range(20))
    monitor.save(tmp_path / "saved")
    script = "import sys, edmstream; print(edmstream.Monitor.load(sys.argv[1]).count)"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "saved"]).strip() == b"20"


def test_format_version_1_still_opens_whole():
    """The file is a default monitor after the first 300 of these readings. Never write it again."""
    readings = logistic(400)
    monitor = Monitor.load(Path(__file__).parent / "data" / "format-1.state")
    assert monitor.count == 300
    assert monitor.forecaster.explain().state["target(t)"] == pytest.approx(readings[299])
    steps = monitor.replay(readings[300:])
    assert set(steps["status"]) == {"ok"}
    assert steps["skill"].iloc[-1] > 0.99
