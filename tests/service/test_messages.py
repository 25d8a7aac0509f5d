import json
import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edmstream.io import messages
from edmstream.io.messages import Message
from edmstream.io.writers import json_line
from edmstream.service.config import Config
from edmstream.service.intake import Intake
from edmstream.service.records import decode_entries, encode
from edmstream.service.settings import StreamSettings
from edmstream.service.stream import Stream
from edmstream.space.history import MAX_CHANNELS


def take(*payloads, topic="t", **config):
    intake = Intake(Config(**config), (), lambda: None)
    pairs = [each if isinstance(each, tuple) else (topic, each) for each in payloads]
    texts = [(name, each if isinstance(each, bytes) else json.dumps(each).encode()) for name, each in pairs]
    intake.offer([Message(*pair) for pair in texts], None)
    return decode_entries(encode(intake.take()[0])), intake


@pytest.mark.parametrize(
    ("payload", "value"),
    [(b"3.2", 3.2), (b" +.5\r\n", 0.5), (b'"7"', 7), (b"ON", 1), (b"false", 0), (b'{"value": true}', 1),
     (b'\xef\xbb\xbf{"value": "2.5", "unit": "bar"}', 2.5), (b"[4]", 4)],
)  # fmt: skip
def test_forms_of_a_value(payload, value):
    (entry,), _ = take(payload)
    assert (entry.stream, entry.value) == ("t", value)


@pytest.mark.parametrize(
    "payload", [b'{"value": null}', b'{"value": NaN}', b"nan", b'{"value": 1%s}' % (b"0" * 400)]
)
def test_missing_values(payload):
    (entry,), _ = take(payload)
    assert math.isnan(entry.value)


def test_the_whole_form():
    message = {
        "stream": "../\u6cf5 7\n",
        "value": 3,
        "time": "2024-03-01T12:00:00Z",
        "seq": 2**64 - 1,
        "x": {"a": 1},
    }
    (entry,), _ = take(message)
    assert {key: getattr(entry, key) for key in message} == message
    assert take({"value": 1, "time": "1700000000"})[0][0].time == 1_700_000_000


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "malformed"), (b"{", "malformed"), (b"\xff", "malformed"), (b"hot", "malformed"),
        (b"[" * 500_000, "malformed"), (b"3,2", "malformed"), ({"temp": 3}, "malformed"),
        ({"value": [1]}, "malformed"), ({"value": 1, "time": "noon"}, "malformed"),
        ({"value": 1, "time": True}, "malformed"), ({"value": 1, "seq": 1.5}, "malformed"),
        ({"value": 1, "x": [1]}, "malformed"), ({"stream": "\ud800", "value": 1}, "malformed"),
        (b" " * (messages.MAX_BYTES + 1), "too_large"), ([1] * 10_001, "batch_too_long"),
        ({"stream": "a" * 257, "value": 1}, "name_too_long"),
        ({"value": 1, "x": dict.fromkeys(range(MAX_CHANNELS), 1)}, "too_many_channels"),
    ],
    ids=lambda value: repr(value)[:30],
)  # fmt: skip
def test_refusals_are_counted_and_leave_no_stream(payload, reason):
    entries, intake = take(payload, ("other", b"1"), max_streams=1)
    assert [entry.stream for entry in entries] == ["other"]
    assert intake.rejected == {reason: 1}


def test_the_limits_themselves_are_allowed():
    assert messages.MAX_OTHER_CHANNELS == MAX_CHANNELS - 1
    assert len(take([1] * 10_000)[0]) == 10_000
    assert take({"stream": "\u6cf5" * 256, "value": 1, "x": dict.fromkeys(range(63), 1)})[0]


def test_a_bad_reading_spares_its_batch():
    entries, intake = take([{"stream": "a", "value": 1}, {"value": 2}, {"stream": 7, "value": 3}], topic=None)
    assert [(entry.stream, entry.value) for entry in entries] == [("a", 1), ("7", 3)]
    assert intake.rejected == {"malformed": 1}


def test_streams_past_the_limit_are_refused_until_one_is_retired():
    entries, intake = take(("a", b"1"), ("b", b"2"), ("a", b"3"), max_streams=1)
    assert ([entry.value for entry in entries], intake.rejected) == ([1, 3], {"too_many_streams": 1})
    intake.update(0, (), ["a"])
    intake.offer([Message("b", b"4")], None)
    assert intake.take()[0][0].stream == "b"


def test_a_devices_own_json():
    keys = {
        "field": "ENERGY.Power",
        "time_field": "Time",
        "channels": ["ENERGY.Volts.1", "absent"],
        "max": 99,
    }
    device = {"Time": "2024-03-01T12:00:00", "ENERGY": {"Power": 12, "Volts": [229, 231]}}
    surge = device | {"ENERGY": {"Power": 65535}}
    standard = {"stream": "t", "value": 5}
    entries, intake = take(device, surge, standard, {"Time": 1}, streams={"t": keys})
    assert (entries[0].value, entries[0].x, entries[0].time) == (12, {"ENERGY.Volts.1": 231}, device["Time"])
    assert math.isnan(entries[1].value) and entries[2].value == 5
    assert (intake.counts, intake.rejected) == ({"out_of_range": 1}, {"malformed": 1})


def test_a_groups_range_is_its_targets_alone():
    streams = {"pump-*": {"target": "flow", "channels": ["rpm", "oil"], "max": 10}, "*/oil": {"max": 50}}
    sent = [("pump-7/flow", 11), ("pump-7/rpm", 900), ("pump-7/oil", 40), ("pump-7/oil", 60)]
    entries, _ = take(*sent, streams=streams)
    assert [(entry.stream, entry.channel, str(entry.value)) for entry in entries] == [
        ("pump-7", None, "nan"), ("pump-7", "rpm", "900.0"),
        ("pump-7", "oil", "40.0"), ("pump-7", "oil", "nan"),
    ]  # fmt: skip


def test_patterns_that_contradict_each_other_refuse_only_their_stream():
    entries, intake = take(("ab", 1), ("ax", 2), streams={"a*": {"min": 1}, "*b": {"max": 0}})
    assert ([entry.stream for entry in entries], intake.rejected) == (["ax"], {"settings": 1})


def survive(payloads, **keys):
    """Whatever is let in must be logged, then answered or refused with a reason."""
    entries, _ = take(*payloads, defaults=keys)
    stream = Stream("t", StreamSettings.read(keys | {"model": "simplex"}))
    for entry in entries:
        try:
            step = stream.take(entry, Counter(), 0.0)
        except ValueError:
            continue
        assert step is None or json.loads(json_line(step, entry.stream))["stream"] == entry.stream
    return len(entries)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8)
TIMES = st.datetimes().map(str) | st.datetimes().map(lambda time: f"{time}+23:59") | st.integers(0, 2**63)
KEYS = st.sampled_from(["stream", "value", "time", "seq", "x", "a", "0", "target"])
CONTENT = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8)
NEARLY_RIGHT = st.fixed_dictionaries(
    {"value": st.floats()},
    optional={"time": TIMES | SCALARS, "seq": st.integers(), "x": st.dictionaries(KEYS, SCALARS)},
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(NEARLY_RIGHT | CONTENT | st.binary(), max_size=8),
    st.sampled_from([{}, {"field": "a.0", "time_field": "x.a"}, {"every": "1s"}, {"events": True}]),
)
def test_fuzzed_content(payloads, keys):
    survive(payloads, **keys)


def test_fuzzed_bytes():
    choose = random.Random(0)
    good = json.dumps([{"stream": "p", "value": 1.5e3, "time": 1700000000, "seq": 7, "x": {"a": 2}}])
    payloads = []
    for _ in range(8000):
        payload = bytearray(good.encode())
        for _ in range(choose.randint(1, 3)):
            at = choose.randrange(len(payload))
            payload[at : at + choose.randint(0, 2)] = choose.choices(b'0123456789e-."\\[]{}:,\xff\x00u', k=2)
        payloads.append(bytes(payload))
    assert 100 < survive(payloads) < 4000
