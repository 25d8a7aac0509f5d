import io
import json
import math
import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from edmstream import Monitor, Simplex, SMap, Step, state
from edmstream.io.writers import json_line
from edmstream.regime.skill import WindowedSkill
from edmstream.regime.watch import MAX_AGE, Finding, Watch
from edmstream.signals import demo_feed, henon, logistic, lorenz, with_noise
from edmstream.timeline import Timeline

START = datetime(2024, 3, 1)
CHAOS = with_noise(lorenz(1500), 0.01).tolist()


def run(values, monitor=None):
    monitor = monitor or Monitor()
    return [monitor.update(value) for value in values]


def alerts(steps):
    return [(alert.kind, alert.index, alert.start) for step in steps for alert in step.alerts]


def test_the_first_readings_warm_up_and_ok_means_finite():
    steps = run(CHAOS[:60], Monitor(horizon=3))
    assert steps[0].status == "warming_up"
    assert steps[-1].status == "ok"
    for step in steps:
        assert len(step.forecast) == len(step.lower) == len(step.upper) == 3
        assert np.isfinite(step.lower + step.upper).all() == (step.status == "ok")


def test_scores_are_those_of_the_last_window_of_forecasts():
    frame = Monitor(Simplex(), window=50).replay(CHAOS[:400])
    np.testing.assert_equal(frame.expected[1:].tolist(), frame.forecast.str[0][:-1].tolist())
    seen, foreseen, change = frame.value[-50:], frame.expected[-50:], frame.value.diff()[-50:]
    squared = np.mean((seen - foreseen) ** 2)
    naive = [seen.corr(foreseen), abs(seen - foreseen).mean(), squared**0.5, 1 - squared / np.mean(change**2)]
    assert frame[["rho", "mae", "rmse", "skill"]].iloc[-1].tolist() == pytest.approx(naive, rel=1e-9)


@pytest.mark.parametrize("spike", [1e12, 1e300, math.nan, math.inf])
def test_a_spike_leaves_no_trace_in_the_scores(spike):
    clean, spiked = WindowedSkill(20), WindowedSkill(20)
    for number, value in enumerate(CHAOS[:100]):
        clean.update(value, 0.9 * value)
        spiked.update(spike if number == 50 else value, 0.9 * value)
    assert spiked.scores == pytest.approx(clean.scores, rel=1e-12)


def test_one_spike_is_an_anomaly_and_everything_recovers():
    clean, spiked = run(CHAOS), run([*CHAOS[:1000], 1e12, *CHAOS[1001:]])
    assert ("anomaly", 1000, 1000) in alerts(spiked)
    assert "regime_shift" not in [kind for kind, *_ in alerts(spiked)]
    assert spiked[1000].value == 1e12
    assert spiked[-1].rmse == pytest.approx(clean[-1].rmse, rel=0.2)

    def width(steps):
        return np.mean([step.upper[0] - step.lower[0] for step in steps[-200:]])

    assert width(spiked) == pytest.approx(width(clean), rel=0.3)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-9)])
def test_units_change_neither_forecasts_nor_alerts(offset, scale):
    values = demo_feed()[0][1000:2500]
    plain, moved = run(values), run(values * scale + offset)
    assert alerts(moved) == alerts(plain) != []
    assert (moved[-1].forecast[0] - offset) / scale == pytest.approx(plain[-1].forecast[0], abs=0.01)
    assert moved[-1].rho == pytest.approx(plain[-1].rho, abs=1e-4)


def test_fifty_fives():
    last = run([5] * 50)[-1]
    assert (last.status, last.forecast, last.mae) == ("ok", [5.0], 0.0)


@pytest.mark.parametrize("blank", [None, math.nan, math.inf, "", pd.NA])
def test_a_missing_reading(blank):
    values = [*CHAOS[:200], blank, *CHAOS[201:210]]
    default, textbook = run(values), run(values, Monitor(Simplex(E=3)))
    assert default[200].status == "missing"
    assert np.isfinite([step.forecast for step in default[200:]]).all()
    assert default[200].mae == default[199].mae
    assert [step.status for step in textbook[200:204]] == ["missing", "warming_up", "warming_up", "ok"]


def test_every_tenth_reading_missing():
    steps = run(None if number % 10 == 9 else value for number, value in enumerate(CHAOS[:500]))
    assert np.isfinite([step.forecast for step in steps[2:]]).all()
    assert steps[-1].skill > 0.5


def test_a_sensor_that_sticks_twice_and_recovers():
    values = CHAOS[:700] + [CHAOS[699]] * 300 + CHAOS[700:1100] + [0.0] * 50 + CHAOS[1100:]
    steps = run(values)
    assert {step.status for step in steps[715:1000] + steps[1415:1450]} == {"flatline"}
    assert steps[1000].status == steps[1450].status == "ok"
    assert "regime_shift" not in [kind for kind, *_ in alerts(steps)]
    assert steps[-1].skill > 0.8


@pytest.mark.parametrize("mean_run", [2, 10, 60])
def test_an_on_off_sensor_is_not_stuck_until_it_is(mean_run):
    switches = np.random.default_rng(mean_run).random(4000) < 1 / mean_run
    steps = run([*(np.cumsum(switches) % 2), *[1] * 40 * mean_run], Monitor(Simplex()))
    assert "flatline" not in {step.status for step in steps[:4000]}
    assert steps[-1].status == "flatline"


def test_a_nightly_rest_becomes_a_habit():
    days = [value for day in range(4) for value in CHAOS[100 * day : 100 * day + 100] + [0.0] * 80]
    assert "flatline" not in {step.status for step in run(days, Monitor(Simplex()))[360:]}


def test_awkward_channels_give_finite_forecasts():
    monitor = Monitor()
    for number, value in enumerate(CHAOS[:300]):
        channels = {"twin": value, "constant": 1} if number != 250 else {"constant": None}
        assert math.isfinite(monitor.update(value, channels).forecast[0]) or number < 2


@pytest.mark.parametrize(
    "reading",
    [("high",), (1.0, {"a": "high"}), (1.0, [2.0]), (1.0, {"target": 1}), (1.0, dict.fromkeys(range(99), 1))],
)
def test_bad_input_changes_nothing(reading):
    monitor = Monitor()
    monitor.replay(CHAOS[:30], time=range(30))
    before = state.dumps(monitor)
    with pytest.raises(ValueError):
        monitor.update(*reading, time=35)
    assert state.dumps(monitor) == before


@pytest.mark.parametrize(
    "option", [{"horizon": 0}, {"horizon": 10**6}, {"level": 90}, {"window": 0}, {"false_alarm_every": 0}]
)
def test_bad_settings_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Monitor(**option)


def test_only_our_forecasters_are_taken():
    from river.time_series import HoltWinters

    with pytest.raises(TypeError, match="edmstream's"):
        Monitor(HoltWinters(0.5))


def test_changing_a_step_does_not_reach_the_monitor():
    monitor = Monitor()
    for value in CHAOS[:100]:
        step = monitor.update(value)
        line = json_line(step)
        for entries in (step.forecast, step.lower, step.jacobian):
            entries.clear()
    assert line == json_line(run(CHAOS[:100])[-1])


def test_a_shift_reaches_the_forecaster_and_names_its_onset_through_gaps_and_late_readings():
    class Scripted(Watch):
        steps = 0

        def update(self, y, x=None):
            self.steps += 1
            self.regime = int(self.steps >= 101)
            return [Finding("regime_shift", 80, {}, "It changed.")] if self.steps == 101 else []

    class Listener(Simplex):
        def begin_regime(self, regime, age):
            self.heard = (regime, age)

    monitor = Monitor(Listener())
    monitor.watch = Scripted()
    stamps = [*range(10), 3, 4, *range(10, 50), *range(55, 101)]
    steps = [monitor.update(CHAOS[minute], time=START + timedelta(minutes=minute)) for minute in stamps]
    (alert,) = steps[-1].alerts
    assert (alert.index, alert.time) == (97, START + timedelta(minutes=100))
    assert (alert.start, alert.start_time) == (22, START + timedelta(minutes=20))
    assert "2024-03-01 00:20" in alert.message
    assert monitor.forecaster.heard == (1, 80)


def test_the_timeline_reaches_back_far_enough_in_bounded_memory():
    timeline = Timeline(MAX_AGE + 1)
    for index in range(5 * MAX_AGE):
        timeline.add(index, 2.0 * index)
        if index >= MAX_AGE and index % 7 == 0:
            assert timeline.find(MAX_AGE) == (index - MAX_AGE, 2.0 * (index - MAX_AGE))
    assert len(state.dumps(timeline)) < 32 * MAX_AGE
    timeline.skip(10**9)
    timeline.add(7, 1.5)
    assert timeline.find(100) == (7, 1.5)


def test_replay_in_any_chunks_equals_the_loop():
    frame = pd.DataFrame({"when": pd.date_range(START, periods=400, freq="h"), "y": CHAOS[:400]})
    frame["other"] = henon(400)
    frame = frame.drop(range(100, 104))
    looped, chunked = Monitor(horizon=2), Monitor(horizon=2)
    steps = [looped.update(row.y, {"other": row.other}, row.when) for row in frame.itertuples()]
    table = pd.concat(chunked.replay(frame[a:b], target="y") for a, b in [(0, 1), (1, 100), (100, 400)])
    assert list(table.columns) == list(Step.__struct_fields__)
    assert list(table.index) == list(range(396))
    for name in ("status", "forecast", "upper", "skill", "jacobian", "forecast_times", "gap"):
        np.testing.assert_equal(table[name].tolist(), [getattr(step, name) for step in steps])


def test_replay_finds_times_and_values():
    values, times = CHAOS[:40], pd.date_range(START, periods=41, freq="D")
    series = pd.Series(values, times[:40])
    for data in (
        series,
        series.to_frame("level"),
        series.to_period(),
        pd.DataFrame({"Date": times[:40].strftime("%Y-%m-%d"), "site": "north", "level": values}),
    ):
        last = Monitor(Simplex()).replay(data).iloc[-1]
        assert (last.value, last.forecast_times) == (values[-1], [times[40]])
    for data in (values, iter(values), np.array(values)[:, None], pd.Series(values)):
        assert Monitor(Simplex()).replay(data).value.tolist() == values
    assert Monitor().replay([]).empty
    with pytest.raises(ValueError, match=r"target=, one of \['T', 'p'\]"):
        Monitor().replay(pd.DataFrame({"T": logistic(40), "p": values}))


@pytest.mark.parametrize("forecaster", [None, Simplex(), SMap(k=30)], ids=["default", "simplex", "smap"])
def test_a_loaded_monitor_continues_exactly(forecaster, tmp_path):
    values = demo_feed()[0][1200:2400].tolist()
    times = [START + timedelta(minutes=number + 3 * (number > 300)) for number in range(len(values))]
    unbroken = Monitor(forecaster, horizon=2, false_alarm_every="60d")
    resumed = pickle.loads(pickle.dumps(unbroken))
    for number, (value, time) in enumerate(zip(values, times, strict=True)):
        if number % 205 == 1:
            resumed.save(tmp_path / "state")
            resumed = Monitor.load(tmp_path / "state")
        assert json_line(resumed.update(value, time=time)) == json_line(unbroken.update(value, time=time))


def test_json_has_the_names_of_step_and_null_for_nan():
    record = json.loads(json_line(Monitor(Simplex()).update(math.inf, time=START), 'pump "7"\n'))
    assert list(record) == ["stream", *Step.__struct_fields__]
    assert (record["stream"], record["time"]) == ('pump "7"\n', "2024-03-01T00:00:00")
    assert (record["value"], record["forecast"]) == (None, [None])


@pytest.mark.parametrize("first", [None, Simplex()], ids=["AutoEDM", "Simplex"])
def test_a_replaced_forecaster_learns_what_the_old_one_knew(first):
    monitor, direct = Monitor(first), Simplex(E=2)
    for step in [*range(300), *range(400, 700)]:
        monitor.update(CHAOS[step], {"other": CHAOS[-step]}, time=step)
        direct.skip(100 * (step == 400))
        direct.learn_one(CHAOS[step], {"other": CHAOS[-step]})
    monitor.replace_forecaster(Simplex(E=2), 3)
    monitor.level = 0.5
    with pytest.raises(ValueError, match="level"):
        monitor.level = 90
    step = monitor.update(CHAOS[700], {"other": 1.0}, time=700)
    direct.learn_one(CHAOS[700], {"other": 1.0})
    assert (step.status, step.index, monitor.level) == ("ok", 600, 0.5)
    assert step.forecast == direct.forecast(3)


def test_row_numbers_that_pandas_saved_are_no_channel():
    saved = pd.read_csv(io.StringIO(pd.DataFrame({"flow": CHAOS[:100]}).to_csv()))
    pd.testing.assert_frame_equal(Monitor().replay(saved), Monitor().replay(saved["flow"]))
