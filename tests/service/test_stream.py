"""One stream of the service, with no process or transport."""

import math
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from edmstream import Monitor, Simplex, state
from edmstream.io.writers import json_line
from edmstream.regime.watch import Finding, Watch
from edmstream.service.metrics import stream_families
from edmstream.service.records import Entry, Summary
from edmstream.service.repeats import WINDOW, Repeats
from edmstream.service.settings import Rules, StreamSettings
from edmstream.service.stream import Stream
from edmstream.signals import demo_feed, logistic, with_noise

NOON = 1_709_294_400
VALUES = with_noise(logistic(2 * WINDOW + 500), 0.02).tolist()


def new(**keys):
    return Stream("s", StreamSettings.read(keys))


def take(stream, value, arrival=NOON, **fields):
    return stream.take(Entry("s", arrival, value, **fields), Counter(), arrival)


def accepted(sent):
    """The (seq, time, value) readings that get through, and how many the counter says were missed."""
    repeats, kept, missed = Repeats(), [], 0
    for reading in sent:
        if repeats.is_new(*reading):
            kept.append(reading)
            missed += repeats.missed
    return kept, missed


def numbered(values, wrap=2**64, first=0):
    return [((first + number) % wrap, None, value) for number, value in enumerate(values)]


@pytest.mark.parametrize("wrap", [256, 1000, 65_536, 2**64])
@pytest.mark.parametrize("back", [1, 20, 200, 256, 700])
def test_a_second_delivery_is_dropped_across_wraps(wrap, back):
    sent = numbered(VALUES[:1500], wrap, first=wrap - 100)
    assert accepted(sent[:900] + sent[900 - back :]) == (sent, 0)


@pytest.mark.parametrize("levels", [1, 2, 30])
def test_a_coarse_sensor_with_a_short_counter_loses_nothing(levels):
    sent = numbered([float(int(value * levels)) for value in VALUES[:2000]], 256)
    del sent[1020:1030], sent[600]
    assert accepted(sent[:1500] + sent[1480:]) == (sent, 11)


def test_a_reboot_is_not_a_repeat_even_when_deliveries_straddle_it():
    sent = (
        numbered(VALUES[:50])
        + numbered(VALUES[50:130])
        + numbered(VALUES[130:131])
        + numbered(VALUES[131:140])
    )
    assert accepted(sent[:60] + sent[40:]) == (sent, 0)


def test_a_counter_tells_apart_equal_readings_with_one_stamp():
    sent = [(number, float(NOON + number // 10), 0.0) for number in range(50)]
    assert accepted(sent[:35] + sent[12:]) == (sent, 0)


def test_the_window_moves_on():
    sent = numbered(VALUES)
    assert accepted(sent[:-5] + sent[-WINDOW:]) == (sent, 0)


def test_a_timed_feed_sent_again_from_its_start_is_dropped_however_long():
    sent = [(None, float(NOON + number), value) for number, value in enumerate(VALUES)]
    assert accepted(sent[:-5] + sent)[0] == sent


def test_a_device_whose_uptime_starts_again_is_heard():
    first, second = (
        [(None, float(number), value) for number, value in enumerate([0.0] * 40 + VALUES[start : start + 99])]
        for start in (0, 500)
    )
    assert accepted(first + second)[0] == first + second[40:]


def test_results_are_the_monitors_through_saves_and_repeats():
    values, change = demo_feed()
    stream, monitor, alerts = new(), Monitor(false_alarm_every="30d"), []
    for number, value in enumerate(values.tolist()):
        step, expected = (
            take(stream, value, time=NOON + 60 * number),
            monitor.update(value, None, NOON + 60 * number),
        )
        alerts += step.alerts
        assert [alert.message for alert in step.alerts] == [alert.message for alert in expected.alerts]
        step.alerts = expected.alerts
        assert json_line(step) == json_line(expected)
        if number % 700 == 0:
            stream = state.loads(state.dumps(stream), Stream)
            assert take(stream, value, time=NOON + 60 * number) is None
    (shift,) = (alert for alert in alerts if alert.kind == "regime_shift")
    assert shift.index > change and not shift.returning
    assert stream.summary.raised["regime_shift"] == NOON and stream.summary.repeats == 5


def test_a_regime_that_returns_is_marked(monkeypatch):
    def shift(watch, y, x):
        watch.regime = int(y)
        return [Finding("regime_shift", 0, {}, "A shift.")]

    monkeypatch.setattr(Watch, "update", shift)
    stream = new(model="simplex")
    alerts = [take(stream, float(regime), NOON + at).alerts[0] for at, regime in enumerate((1, 0, 2, 1))]
    assert [alert.returning for alert in alerts] == [False, True, False, True]
    assert len({alert.id for alert in alerts}) == 4
    assert stream.summary.raised == {"regime_shift": NOON + 2, "regime_return": NOON + 3}


def test_a_different_value_at_an_old_time_is_late():
    stream = new()
    assert [take(stream, value, time=time).status for value, time in [(1, 1), (2, 2), (3, 1)]][-1] == "late"


def test_without_a_time_a_reading_is_a_step_unless_every_is_set():
    arrivals = [NOON + 60 * minute for minute in (*range(20), 25)]
    plain, placed = new(), new(every="1min")
    steps = [(take(plain, 1.0, arrival), take(placed, 1.0, arrival)) for arrival in arrivals][-1]
    assert [(step.time, step.gap) for step in steps] == [
        (None, 0),
        (datetime(2024, 3, 1, 12, 25, tzinfo=UTC), 5),
    ]


def test_a_batch_placed_by_its_arrival_is_averaged():
    stream = new(every="1min")
    steps = [take(stream, value, NOON + 60 * minute) for minute in range(5) for value in (1.0, 2.0, 6.0)]
    assert "late" not in {step.status for step in steps} and steps[-3].average == 3


def test_hold_repeats_the_earlier_value():
    changes = {0: 1.0, 3: 5.0, 4: 2.0, 400: 3.0, 402: 7.0, 409: 4.0}
    stream, reference, value = new(every="1min", fill="hold", E=2), Simplex(E=2), None
    steps = [take(stream, value, NOON + 60 * minute + 1) for minute, value in changes.items()]
    for minute in range(410):
        reference.learn_one(value := changes.get(minute, value))
    assert [(step.index, step.gap) for step in steps] == [(index, 0) for index in range(6)]
    assert steps[3].note == "the earlier value was held for 395 steps"
    np.testing.assert_equal(vars(stream.monitor.forecaster.explain()), vars(reference.explain()))


def test_a_stray_stamp_does_not_fill_a_held_stream():
    stream = new(every="1min", fill="hold")
    steps = [take(stream, 1.0, time=time) for time in (NOON, NOON + 60, 4_070_908_800, NOON + 180)]
    assert (steps[2].status, steps[3].note) == ("held", "the earlier value was held for 1 step")


def test_grouped_topics_are_channels_until_they_go_stale():
    stream, reference = new(E=2), Monitor(Simplex(E=2))
    for number in range(80):
        if number < 60:
            assert take(stream, VALUES[number + 1], seq=number, channel="rpm") is None
        step = take(stream, VALUES[number], seq=number)
        expected = reference.update(
            VALUES[number], {"rpm": VALUES[min(number + 1, 60)]} if number < 70 else {}
        )
        assert str(step.forecast) == str(expected.forecast)


@pytest.mark.parametrize("first", [NOON, 1000 * NOON, "2024-03-01T13:00:00+01:00"])
def test_times_of_any_absolute_form_can_follow_one_another(first):
    stream = new(every="1min")
    take(stream, 1.0, time=first)
    later = [{"time": NOON + 60}, {"time": 1000 * (NOON + 120)}, {"time": "2024-03-01T12:03:00Z"}]
    steps = [take(stream, 2.0, **fields) for fields in (*later, {"arrival": NOON + 240})]
    assert all(step.status in ("ok", "warming_up") and not step.gap for step in steps)


def test_thirty_days_is_judged_by_arrivals_where_there_are_no_times():
    stream = new(model="simplex")
    for number in range(100):
        take(stream, VALUES[number], NOON + 64 * number)
    assert stream.monitor.watch.false_alarm_every == 30 * 86_400 / 64
    assert stream.summary.silent_after == 900


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {"horizon": 3}), ({}, {"E": 2}), ({"E": 2}, {}), ({}, {"level": 0.5}), ({}, {"every": "1min"}),
     ({"model": "multiview"}, {"theta": 4}), ({}, {"false_alarm_every": 5000})],
)  # fmt: skip
def test_changed_settings_keep_the_history(before, after, monkeypatch):
    monkeypatch.setattr(Watch, "update", lambda *_: ())  # a new forecaster is not told of past shifts
    changed, always = new(**before), new(**after)
    for number in (*range(300), *range(500, 800)):
        for stream in (changed, always):
            take(stream, VALUES[number], time=NOON + 60 * number, x={"rpm": VALUES[number + 999]})
    changed.adopt(always.settings)
    changed = state.loads(state.dumps(changed), Stream)
    step, expected = (take(s, VALUES[800], time=NOON + 48_000, x={"rpm": 0.5}) for s in (changed, always))
    assert (step.index, step.status, step.forecast) == (600, "ok", expected.forecast)
    assert 0.5 < (step.upper[0] - step.lower[0]) / (expected.upper[0] - expected.lower[0]) < 2
    assert changed.monitor.watch.false_alarm_every == always.monitor.watch.false_alarm_every


def test_a_held_value_outlasts_a_new_step():
    stream = new(every="1min", fill="hold", E=1)
    take(stream, 4.0, time=NOON - 60)
    take(stream, 5.0, time=NOON)
    stream.adopt(new(every="30s", fill="hold", E=1).settings)
    take(stream, 7.0, time=NOON + 90)
    assert [y for _, y, _ in stream.monitor.forecaster.recall()] == [4, 5, 5, 5, 7]


def test_later_patterns_win():
    rules = Rules({"horizon": 2}, {"a*": {"horizon": 3, "level": 0.5}, "a[1]": {"horizon": 4}})
    assert [rules.settings(name).horizon for name in ("b", "a2", "a1", "a[1]")] == [2, 3, 4, 4]
    assert rules.settings("a1").level == 0.5


def test_the_cap_on_series_hides_no_trouble():
    well = {"skill": 0.9, "usual_skill": 0.9, "last_seen": NOON, "silent_after": 900, "regime": 0}
    summaries = {
        "first": Summary(**well),
        "quiet": Summary(**well, alerts={"anomaly": 1}, raised={"anomaly": NOON - 1e6}),
        "shifted": Summary(**well, alerts={"regime_shift": 1}, raised={"regime_shift": NOON}),
        "silent": Summary(**well | {"last_seen": NOON - 901}),
        "lost": Summary(**well | {"skill": 0.1}),
    }
    series = {name: set() for name in summaries}
    for family in stream_families(list(summaries.items()), 1, NOON):
        for sample in family.samples:
            assert not math.isnan(sample.value)
            series[sample.labels["stream"]].add(sample.name.removeprefix("edmstream_"))
    assert {"skill", "regime", "alerts_total"} < series.pop("first")
    assert series == {
        "quiet": set(),
        "shifted": {"alerts_total", "last_alert_timestamp_seconds"},
        "silent": {"last_seen_timestamp_seconds", "silent_after_seconds"},
        "lost": {"skill", "usual_skill"},
    }
