"""Time, as a monitor's user meets it."""

import math
import pickle
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edmstream import Monitor, Simplex, state
from edmstream.io.writers import json_line
from edmstream.signals import logistic
from edmstream.times import seconds

START = datetime(2024, 3, 1)
MINUTE = timedelta(minutes=1)
VALUES = logistic(3000).tolist()


class Recorder(Simplex):
    """Keeps every value that the monitor teaches."""

    def __init__(self):
        super().__init__(E=2)
        self.taught = []

    def learn_one(self, y, x=None):
        self.taught.append(y)
        super().learn_one(y, x)


def minutes(count, start=START):
    return [start + number * MINUTE for number in range(count)]


def feed(times, values=VALUES, **options):
    monitor = Monitor(Recorder(), **options)
    return monitor, [monitor.update(value, time=time) for value, time in zip(values, times, strict=False)]


def learned(monitor):
    return [value for value in monitor.forecaster.taught if not math.isnan(value)]


def test_without_times_rows_are_steps():
    monitor, steps = feed([None] * 50)
    assert monitor.forecaster.taught == VALUES[:50]
    assert (steps[-1].time, steps[-1].forecast_times) == (None, [])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("jitter", [1, 12])
def test_jitter_around_a_minute_makes_no_gaps(seed, jitter):
    noise = np.random.default_rng(seed).uniform(-jitter, jitter, 300)
    times = [time + timedelta(seconds=each) for time, each in zip(minutes(300), noise, strict=True)]
    monitor, steps = feed(times, horizon=2)
    assert monitor.forecaster.taught == VALUES[:300]
    ahead = [(target - times[-1]).total_seconds() for target in steps[-1].forecast_times]
    assert ahead == pytest.approx([60, 120], rel=0.011)


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "QE", "YS", "28D", "30D", "W", "10YS", "250ms"])
def test_forecasts_carry_their_calendar_times(frequency):
    times = list(pd.date_range("1801-01-01", periods=43, freq=frequency))
    monitor, steps = feed(times[:40], horizon=3)
    assert monitor.forecaster.taught == VALUES[:40]
    assert steps[-1].forecast_times == times[40:]


def test_a_feed_with_no_grid_takes_each_reading_as_a_step():
    monitor, steps = feed(np.cumsum(np.random.default_rng(0).exponential(60, 1000)))
    assert learned(monitor) == VALUES[:1000]
    assert sum(step.gap > 0 for step in steps[64:]) <= 5
    assert 30 < monitor.clock.step_seconds < 90


def test_a_timer_that_wanders_makes_no_gaps():
    monitor, _ = feed(np.cumsum(np.random.default_rng(0).uniform(45, 75, 1000)))
    assert monitor.forecaster.taught == VALUES[:1000]


def test_no_reading_of_a_burst_is_lost():
    monitor, _ = feed(3600 * (number // 2) + number % 2 for number in range(102))
    assert learned(monitor) == VALUES[:102]


def test_missing_months_are_counted():
    times = list(pd.date_range("2000-01-01", periods=90, freq="MS"))
    _, steps = feed(times[:30] + times[80:])
    assert [step.gap for step in steps if step.gap] == [50]


@pytest.mark.parametrize("unit", [1, 1000, 10**9])
def test_epoch_numbers(unit):
    times = [(1_700_000_000 + 60 * number) * unit for number in range(41)]
    monitor, steps = feed(times[:40], false_alarm_every="30d")
    assert steps[-1].forecast_times == [times[40]]
    assert monitor.watch.false_alarm_every == pytest.approx(30 * 24 * 60)


@pytest.mark.parametrize("form", [pd.Timestamp, np.datetime64, datetime.isoformat, datetime.date])
def test_every_form_of_a_time_is_read_alike(form):
    days = [START + timedelta(number) for number in range(20)]
    assert feed(map(form, days))[1][-1].forecast_times == [START + timedelta(20)]


def test_a_gap_of_five_steps_is_five_missing_readings():
    times = minutes(200)
    _, gapped = feed(times[:100] + times[105:], VALUES[:100] + VALUES[105:])
    _, blanked = feed(times, VALUES[:100] + [None] * 5 + VALUES[105:])
    assert (gapped[100].index, gapped[100].gap) == (100, 5)
    np.testing.assert_equal([step.upper for step in gapped[100:]], [step.upper for step in blanked[105:]])


def test_a_gap_of_a_year_costs_no_more_than_a_short_one():
    def taught(gap):
        monitor, steps = feed([1.7e9 + number + gap * (number >= 100) for number in range(200)])
        assert sum(step.gap for step in steps) == gap
        assert learned(monitor) == VALUES[:200]
        assert steps[-1].status == "ok"
        return len(monitor.forecaster.taught)

    assert taught(365 * 86_400) == taught(500)


def test_repeated_and_earlier_stamps_are_late_and_leave_history_untouched():
    times = minutes(100)
    monitor, steps = feed(times[:60] + times[30:], VALUES[:60] + [9.0] * 30 + VALUES[60:])
    assert {step.status for step in steps[60:90]} == {"late"}
    assert steps[89].forecast_times == [times[60]]
    assert (monitor.late, steps[-1].index) == (30, 129)
    assert monitor.forecaster.taught == VALUES[:100]


@pytest.mark.parametrize("year", [1970, 2099])
@pytest.mark.parametrize("strays", [1, 2])
def test_the_stream_goes_on_without_a_far_stamp(year, strays):
    times = minutes(100)
    wrong = minutes(strays, datetime(year, 1, 1))
    monitor, steps = feed(times[:50] + wrong + times[50:], VALUES[:50] + [9.0] * strays + VALUES[50:])
    assert [step.status for step in steps[49 : 51 + strays]] == ["ok", *["held"] * strays, "ok"]
    assert monitor.forecaster.taught == VALUES[:100]


@pytest.mark.parametrize("first", [datetime(1970, 1, 1), datetime(2099, 1, 1), 0, 4_070_908_800_000])
def test_a_far_first_stamp_does_not_capture_the_clock(first):
    times = minutes(61)
    if isinstance(first, int):
        times = [int(time.replace(tzinfo=UTC).timestamp()) * 1000 for time in times]
    monitor, steps = feed([first, *times[:60]])
    assert [step.status for step in steps[1:3]] == ["held", "held"]
    assert learned(monitor) == VALUES[:61]
    assert steps[-1].forecast_times == [times[60]]


@pytest.mark.parametrize("year", [1970, 2099])
def test_three_consistent_stamps_move_the_clock(year):
    moved = minutes(31, datetime(year, 1, 1))
    monitor, steps = feed(minutes(50) + moved[:30])
    assert [step.status for step in steps[50:53]] == ["held", "held", "ok"]
    assert "the clock moved" in steps[52].note
    assert learned(monitor) == VALUES[:80]
    assert steps[-1].forecast_times == [moved[30]]


def test_inconsistent_far_stamps_do_not_move_the_clock():
    wrong = [datetime(2099, 1, 1), datetime(2099, 6, 1), datetime(2099, 6, 2), datetime(1970, 1, 1)]
    _, steps = feed([*minutes(50), *wrong, START + 50 * MINUTE])
    assert [step.status for step in steps[50:]] == ["held"] * 4 + ["ok"]


def test_faster_readings_are_held_and_averaged():
    times = [START + timedelta(seconds=10 * number) for number in range(121)]
    monitor, steps = feed(times, every="1min")
    means = pd.Series(VALUES[:120], times[:120]).resample("1min").mean().tolist()
    assert [step.index for step in steps if step.status != "held"] == list(range(6, 121, 6))
    assert monitor.forecaster.taught == pytest.approx(means)
    assert [step.average for step in steps[6::6]] == pytest.approx(means)
    assert steps[-1].forecast_times == [START + 20 * MINUTE]


def test_an_empty_interval_is_missing_and_a_missing_value_is_left_out_of_the_mean():
    monitor, _ = feed([0, 10, 20, 130, 140, 190], [1.0, None, 3.0, 5.0, 7.0, 0.0], every=60)
    np.testing.assert_equal(monitor.forecaster.taught, [2.0, math.nan, 6.0])


def test_readings_at_the_given_step_are_not_delayed():
    noise = np.random.default_rng(0).uniform(-2, 2, 100)
    monitor, steps = feed(60 * np.arange(100) + noise, every="1min")
    assert monitor.forecaster.taught == VALUES[:100]
    assert "held" not in [step.status for step in steps[1:]]


@pytest.mark.parametrize(("step", "words"), [(10, "10 seconds"), (300, "5 minutes"), (86_400, "1 day")])
def test_a_lasting_change_of_rate_is_followed_and_told(step, words):
    later = [START + 99 * MINUTE + timedelta(seconds=step * number) for number in range(1, 102)]
    monitor, steps = feed(minutes(100) + later[:100])
    assert any(words in (step.note or "") for step in steps[100:135])
    assert learned(monitor) == VALUES[:200]
    assert {(step.status, step.gap) for step in steps[140:]} == {("ok", 0)}
    assert steps[-1].forecast_times == [later[100]]


def local_times(day, step):
    first = datetime.combine(day, datetime.min.time(), UTC) - 30 * step
    return [(first + number * step).astimezone(ZoneInfo("Europe/Berlin")) for number in range(200)]


@pytest.mark.parametrize("day", [date(2024, 3, 31), date(2024, 10, 27)])
@pytest.mark.parametrize("step", [MINUTE, 15 * MINUTE, 60 * MINUTE])
def test_a_clock_change(day, step):
    times = local_times(day, step)
    monitor, steps = feed(times)
    assert monitor.forecaster.taught == VALUES[:200]
    assert not any(each.note for each in steps)

    monitor, steps = feed(time.replace(tzinfo=None) for time in times)
    assert any(each.note for each in steps)
    assert len(learned(monitor)) >= 199
    assert steps[-1].status == "ok"


def test_newest_first_is_named():
    with pytest.raises(ValueError, match="newest first"):
        Monitor().replay(pd.Series(VALUES[:50], minutes(50)[::-1]))
    assert "newest first" in feed(minutes(5)[::-1])[1][-1].note


def test_a_reading_without_a_stamp_takes_its_step():
    times = minutes(60)
    times[30], times[40] = None, pd.NaT
    assert feed(times)[0].forecaster.taught == VALUES[:60]


@pytest.mark.parametrize("time", [5, "yesterday", START.replace(tzinfo=UTC), [1]])
def test_a_time_of_another_kind_is_refused_and_changes_nothing(time):
    monitor = Monitor(Simplex())
    monitor.replay(VALUES[:20], time=minutes(20))
    before = state.dumps(monitor)
    with pytest.raises(ValueError, match="time"):
        monitor.update(1.0, time=time)
    assert state.dumps(monitor) == before


def test_durations():
    assert [seconds(text, "x") for text in ("90s", "1.5 h", "1h 30min", "30 days", "250ms")] == [
        90, 5400, 5400, 2_592_000, 0.25,
    ]  # fmt: skip
    for wrong in ("1M", "soon", "0s", "-1h", -5, math.nan):
        with pytest.raises(ValueError, match="every must be"):
            Monitor(every=wrong)


def test_events_forecast_the_next_wait():
    times = [START + timedelta(seconds=each) for each in np.cumsum(1 + np.array(VALUES[:501]))]
    monitor = Monitor(events=True, horizon=2)
    steps = [monitor.update(time=time) for time in times[:500]]
    assert steps[0].status == "warming_up"
    assert steps[-1].value == pytest.approx(1 + VALUES[499], abs=1e-5)
    assert abs(steps[-1].forecast_times[0] - times[500]) < timedelta(seconds=0.02)
    assert Monitor(events=True, horizon=2).replay(times[:500]).forecast.iloc[-1] == steps[-1].forecast


def test_a_long_wait_is_a_value_but_a_wild_event_stamp_is_held():
    _, steps = feed([*minutes(30), datetime(2099, 1, 1), START + 1029 * MINUTE, START], events=True)
    assert (steps[30].status, steps[31].value, steps[31].gap) == ("held", 60_000, 0)
    assert steps[32].status in ("late", "held")


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from([60, 60, 60, 61, 0, -60, 1e-3, 420, -3540, 1e6, -1e6, 3e9, -3e9, None]), max_size=40
    ),
    st.sampled_from([{}, {"every": "5min"}, {"every": 60}, {"events": True}]),
    st.booleans(),
)
def test_any_stamps_are_answered_and_survive_a_reload(jumps, options, as_datetimes):
    monitor, now = Monitor(Simplex(E=1), **options), 1.7e9
    twin = pickle.loads(pickle.dumps(monitor))
    for value, jump in zip(VALUES, jumps, strict=False):
        now = min(max(now + (jump or 0), 0), 2e10)
        time = None if jump is None else datetime.fromtimestamp(now, UTC) if as_datetimes else now
        value = None if monitor.events else value
        twin = state.loads(state.dumps(twin), Monitor)
        assert json_line(monitor.update(value, time=time)) == json_line(twin.update(value, time=time))
