"""What raises an alert, and what must not."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from river import base, datasets

from benchmarks import alert_streams as streams
from benchmarks.alert_peers import findings, shifts
from benchmarks.alert_streams import resonance
from edmstream import Monitor, RegimeDetector, Simplex, signals, state
from edmstream.regime.watch import MAX_AGE, Watch

HEALTHY = {name: make(2500, 7) for name, make in streams.STATIONARY.items()}
DISTURBED = ["Lorenz, 1% noise", "forced van der Pol", "white noise", "weekly counts"]
STEPS = np.arange(2500)


def kinds(values, inputs=None):
    return [finding.kind for _, finding in findings(values, inputs)]


def of_kind(kind, values, inputs=None):
    return [pair for pair in findings(values, inputs) if pair[1].kind == kind]


def test_stationary_streams_raise_no_shift_and_little_else():
    raised = [kind for values in HEALTHY.values() for kind in kinds(values)]
    assert "regime_shift" not in raised
    assert raised.count("early_warning") <= 1
    assert raised.count("anomaly") <= 4


@pytest.mark.parametrize("name", ["Lorenz, no noise", "Rössler", "logistic map", "Hénon map"])
def test_stationary_chaos_raises_no_early_warning(name):
    assert "early_warning" not in kinds(HEALTHY[name])


@pytest.mark.parametrize("period", [1, 2, 3, 7, 24, 200])
def test_an_exact_cycle_is_no_shift(period):
    assert not shifts(np.random.default_rng(0).normal(size=period)[STEPS % period])
    assert not shifts(STEPS % period)


def test_a_steady_trend_is_no_shift():
    assert kinds(STEPS) == kinds(STEPS / 100 + HEALTHY["white noise"]) == []


@pytest.mark.parametrize(
    "name",
    ["Lorenz rho 28 to 35", "logistic r 3.9 to 3.835 (to a cycle)", "Hénon a 1.4 to 1.3", "AR(1) 0.9 to 0.6"],
)
def test_one_change_raises_one_shift_with_its_onset(name):
    ((index, finding),) = of_kind("regime_shift", streams.changed(streams.CHANGES[name], 3))
    assert 0 < index - streams.CHANGE < 200
    assert abs(index - finding.age - streams.CHANGE) < 50
    assert sum(finding.evidence["shares"].values()) == pytest.approx(1)
    assert json.loads(json.dumps(finding.evidence, allow_nan=False))["regime"] == 1


def test_slow_drift_is_caught():
    (index, _), *_ = shifts(streams.drifted(streams.DRIFTS["AR(1) 0.8 to 0.3"], 3))
    assert streams.CHANGE < index < streams.CHANGE + streams.DRIFT


@pytest.mark.parametrize("channels", [4, 19])
def test_jacobian_drift_names_the_channel_whose_influence_changed(channels):
    ((_, finding),) = of_kind("regime_shift", *streams.coupling_change(0, channels))
    shares = finding.evidence["shares"]
    assert max(shares, key=shares.get) == "jacobian_drift"
    assert finding.evidence["channel"] == "b"
    assert "'b'" in finding.message
    assert "lower" in finding.message


def test_awkward_channels_leave_the_target_watched():
    values = streams.changed(streams.CHANGES["AR(2) period 8 to 5"], 3)
    other = np.random.default_rng(0).normal(size=len(values))
    steps = np.arange(len(values))
    inputs = {
        "copy": values,
        "constant": np.ones(len(values)),
        "leaves": np.where(steps < 900, other, np.nan),
        "joins": np.where(steps > 1200, other, np.nan),
    }
    ((index, _),) = shifts(values, inputs)
    assert 0 < index - streams.CHANGE < 200


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-9, 0)])
def test_units_change_no_alert(scale, offset):
    values, _ = signals.demo_feed()
    assert shifts(values * scale + offset) == shifts(values) != []
    assert kinds(values * scale + offset) == kinds(values)


@pytest.mark.parametrize("name", DISTURBED)
@pytest.mark.parametrize(("size", "length"), [(1e12, 1), (12, 1), (12, 20)])
def test_a_spike_or_burst_is_one_anomaly(name, size, length):
    values = HEALTHY[name].copy()
    values[1500 : 1500 + length] += size * values.std()
    assert [(index, finding.kind) for index, finding in findings(values)] == [(1500, "anomaly")]


def test_glitches_within_the_range_are_anomalies():
    values = signals.with_noise(np.sin(STEPS / 4.7), 0.01)
    values[[900, 1000, 2000]] -= np.sign(values[[900, 1000, 2000]])
    assert [(index, finding.kind) for index, finding in findings(values)] == [
        (index, "anomaly") for index in (900, 1000, 2000)
    ]


@pytest.mark.parametrize("name", DISTURBED)
@pytest.mark.parametrize("missing", [slice(1000, 1005), slice(1000, 1400), slice(1000, None, 10)])
def test_missing_readings_raise_nothing(name, missing):
    values = HEALTHY[name].copy()
    values[missing] = np.nan
    assert kinds(values) == []


def test_a_shift_is_caught_with_every_tenth_reading_missing():
    values, change = signals.demo_feed()
    values[::10] = np.nan
    ((index, _),) = shifts(values)
    assert change < index < change + 300


@pytest.mark.parametrize("jump", [15, 1e9])
def test_a_lasting_jump_is_a_shift(jump):
    ((index, onset),) = shifts(HEALTHY["Lorenz, 1% noise"] / 8 + jump * (STEPS >= 1500))
    assert index < 1570
    assert abs(onset - 1500) <= 2


def test_a_late_start_raises_no_shift():
    live = HEALTHY["Rössler"]
    assert not shifts(np.concatenate([np.zeros(500), live]))
    assert not shifts(np.concatenate([[0], 1e9 + live]))


def test_a_regime_that_returns_takes_its_old_number_however_long_it_was_away():
    parts = [
        resonance(length, 1, first) for length, first in ((1200, 1.2), (9000, 0.0), (900, -1.2), (600, 1.2))
    ]
    found = [finding for _, finding in of_kind("regime_shift", np.concatenate(parts))]
    assert [(f.evidence["regime"], f.evidence["returned"]) for f in found] == [
        (1, False),
        (2, False),
        (0, True),
    ]
    assert "returned to regime 0" in found[-1].message


@pytest.mark.parametrize(("last", "regime"), [(2, 0), (1.5, 2)])
def test_a_cycle_that_returns_is_known_at_any_phase(last, regime):
    for seed in range(3):
        found = of_kind("regime_shift", streams.three_regimes(signals.van_der_pol, (2, 3, last), seed))
        assert [finding.evidence["regime"] for _, finding in found] == [1, regime]


def test_a_second_weekend_is_a_return_and_later_ones_are_no_news():
    weeks = [resonance(n, week, first) for week in range(5) for n, first in ((2500, 1.2), (1000, 0.0))]
    found = of_kind("regime_shift", np.concatenate(weeks))
    assert [finding.evidence["regime"] for _, finding in found] == [1, 0, 1, 0]


def test_a_long_gap_is_cheap_and_keeps_ages_in_bounds():
    values, change = signals.demo_feed()
    watch, found = Watch(), []
    for index, value in enumerate(values):
        if index == change + 16:
            watch.skip(10**12)
        found += [finding for finding in watch.update(value) if finding.kind == "regime_shift"]
    assert len(found) == 1
    assert 0 < found[0].age <= MAX_AGE


def test_false_alarm_every_trades_false_alarms_for_delay():
    noise = np.random.default_rng(0).normal(size=20_000)
    assert 1 <= len(shifts(noise, false_alarm_every=1000)) <= 20
    values = streams.changed(streams.CHANGES["AR(1) 0.9 to 0.6"], 3)
    assert shifts(values, false_alarm_every=1e5)[0][0] < shifts(values, false_alarm_every=1e7)[0][0]


@pytest.mark.parametrize("transition", ["fold", "period doubling", "oscillation"])
def test_an_approach_is_warned_of_once_by_name(transition):
    values = signals.approach(transition, 2000, seed=1)
    ((_, finding),) = of_kind("early_warning", values)
    assert finding.evidence["transition"] == transition
    assert transition in finding.message
    watch = Watch()
    scores = [(watch.update(value), watch.instability)[1] for value in values]
    assert np.isfinite(scores[59:]).all()
    assert abs(np.mean(scores[100:300])) < 0.5 < np.mean(scores[-100:])


@pytest.mark.parametrize("seed", range(4))
def test_a_small_jump_in_level_is_no_early_warning(seed):
    values = signals.autoregression(1500, seed, 0.5)
    assert "early_warning" not in kinds(values + 3 * (STEPS[:1500] > 1000 + 20 * seed))


@pytest.mark.parametrize("seed", range(4))
def test_a_daily_cycle_that_grows_stronger_is_no_early_warning(seed):
    swing = np.interp(STEPS, (2000, 2200), (1, 3))
    assert "early_warning" not in kinds(
        swing * np.sin(STEPS * np.pi / 12) + signals.autoregression(2500, seed, 0.3)
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_surprise_in_every_cycle_is_not_excused_for_good(seed):
    ((index, onset),) = shifts(streams.notched(1, seed))
    assert 1600 < index < 1900
    assert abs(onset - 1600) < 150


def test_the_jacobian_and_eigenvalue_are_the_systems():
    watch, seen = Watch(), []
    for value in resonance(2000, 0, 1.2):
        watch.update(value)
        seen.append([*watch.jacobian[:2], watch.eigenvalue])
    assert np.mean(seen[500:], axis=0) == pytest.approx([1.2, -0.7, math.sqrt(0.7)], abs=0.1)
    assert watch.jacobian_labels[:2] == ["target(t)", "target(t-1)"]


def test_the_jacobian_follows_the_state():
    watch, values = Watch(), signals.logistic(1500)
    slopes = [(watch.update(value), watch.jacobian[0])[1] for value in values]
    assert np.corrcoef(slopes[700:], 3.9 * (1 - 2 * values[700:]))[0, 1] > 0.7


def test_jacobian_drift_rises_with_a_change_of_slope():
    watch, drift = Watch(1e30), []
    for value in streams.changed(streams.CHANGES["AR(2) period 8 to 5"], 3)[:2100]:
        watch.update(value)
        drift.append(watch.jacobian_drift)
    assert drift[-1] > 1.5 * np.quantile(drift[400:2000], 0.99)


def test_a_saved_watch_continues_exactly():
    values = np.concatenate([resonance(700, seed, first) for seed, first in enumerate((1.2, 0.0, 1.2))])
    values[400:410] += 50
    unbroken, resumed = Watch(), Watch()
    for index, value in enumerate(values):
        if index % 45 == 0:
            resumed = state.loads(state.dumps(resumed), Watch)
        assert resumed.update(value) == unbroken.update(value)
    assert state.dumps(resumed) == state.dumps(unbroken)
    assert unbroken.regime == 0 < unbroken._memory.count - 1


def test_memory_levels_off():
    watch, sizes = Watch(), []
    for index, value in enumerate(np.random.default_rng(1).normal(size=20_001).tolist()):
        watch.update(value)
        if index in (150, 10_000, 20_000):
            sizes.append(len(state.dumps(watch)))
    assert sizes[0] < 20_000
    assert sizes[2] < 1.05 * sizes[1] < 1_000_000


def test_each_water_loss_raises_an_alert():
    monitor = Monitor(Simplex())
    steps = [monitor.update(flow, time=fields["Time"]) for fields, flow in datasets.WaterFlow()]
    raised = [alert.index for step in steps for alert in step.alerts if alert.kind != "early_warning"]
    assert raised == pytest.approx([94, 212, 873], abs=3)


def test_the_detector_agrees_with_the_monitor_through_a_stuck_sensor():
    values, change = signals.demo_feed()
    values[800:1100] = values[800]
    detector, monitor = RegimeDetector(), Monitor(Simplex())
    detected, alerted = [], []
    for index, value in enumerate(values):
        detector.update(value)
        detected += [index] * detector.drift_detected
        alerted += [alert.index for alert in monitor.update(value).alerts if alert.kind == "regime_shift"]
    assert detected == alerted
    assert len(detected) == 1
    assert change < detected[0]


def test_the_detector_warns_as_evidence_builds():
    detector, flags = RegimeDetector(), []
    for value in streams.drifted(streams.DRIFTS["AR(1) 0.8 to 0.3"], 3):
        detector.update(value)
        flags.append((detector.warning_detected, detector.drift_detected))
    assert flags[flags.index((False, True)) - 1] == (True, False)
    assert flags[: streams.CHANGE].count((True, False)) < 100


def test_the_detector_is_a_river_detector():
    detector = RegimeDetector(5000)
    for value in (1, None, math.inf, True):
        detector.update(value)
    assert isinstance(detector, base.DriftAndWarningDetector)
    assert (
        detector.clone().false_alarm_every == pickle.loads(pickle.dumps(detector)).false_alarm_every == 5000
    )
    with pytest.raises(ValueError, match="must be a number"):
        detector.update("high")
    for every in (0, -1, math.nan, "1d"):
        with pytest.raises(ValueError, match="false_alarm_every"):
            RegimeDetector(every)


def test_the_manuals_snippet_finds_the_demos_change(capsys):
    page = (Path(__file__).parents[1] / "docs" / "alerts.md").read_text()
    exec(page.split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out.count("regime_shift The dynamics changed") == 1
