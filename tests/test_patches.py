from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edmstream.patches import Patches
from edmstream.state import StateError


def store(stored, data):
    patch, replaces = Patches(stored).patch(data)
    return [patch] if replaces else [*stored, patch]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 5000), st.binary(max_size=9), st.integers(0, 900))))
def test_every_version_comes_back(edits):
    data, stored = np.random.default_rng(0).bytes(8000), []
    for where, removed, added, times in edits:
        at = int(where * len(data))
        data = data[:at] + added * times + data[at + removed :]
        stored = store(stored, data)
        assert Patches(stored).latest == data


@pytest.mark.parametrize("kind", ["noise", "on/off", "constant", "counter"])
@pytest.mark.parametrize("history", [10_000, 200_000])
def test_a_patch_does_not_grow_with_history(kind, history):
    noise = np.random.default_rng(0).normal(size=(2, history + 10))
    rows = {
        "noise": noise,
        "on/off": np.repeat(noise > 0, 20, axis=1)[:, : history + 10].astype(float),
        "constant": np.ones_like(noise),
        "counter": np.arange(noise.size).reshape(noise.shape),
    }[kind]
    stored = store(store([], rows[:, :history].tobytes()), rows[:, 3:].tobytes())
    assert len(stored) == 2 and len(stored[1]) < 16_000


def test_what_is_stored_stays_within_a_few_times_the_state():
    random, stored = np.random.default_rng(0), []
    steady, written = random.bytes(90_000), 0
    for _ in range(60):
        stored = store(stored, steady + random.bytes(10_000))
        written += len(stored[-1])
        assert sum(map(len, stored)) < 220_000
    assert written < 60 * 25_000


def test_patches_of_version_1_still_open():
    stored = msgspec.msgpack.decode((Path(__file__).parent / "data" / "patches-1.msgpack").read_bytes())
    assert Patches(stored).latest == b"new" + b"edmstream" * 400


def test_newer_and_damaged_patches_are_refused():
    assert Patches([]).latest is None
    data = np.random.default_rng(0).bytes(9000)
    first, second = store(store([], data), data + b"more")
    with pytest.raises(StateError, match="pump comes from a newer release"):
        Patches([b"\x02" + first[1:]], "pump")
    for damaged in ([first[:-5]], [second], [b""]):
        with pytest.raises(StateError, match="pump is damaged"):
            Patches(damaged, "pump")
