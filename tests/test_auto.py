"""AutoEDM suits many kinds of feed with no tuning, and its kernels equal plain NumPy."""

import numpy as np
import pytest

from edmstream import AutoEDM, SMap, signals
from edmstream.forecast.experts import cycles, kernel_ridge
from edmstream.forecast.solver import decay

STEPS = np.arange(2000)
LORENZ = signals.with_noise(signals.lorenz(2000), 0.01)


def noise(seed=0, size=2000):
    return np.random.default_rng(seed).normal(size=size)


def rmse(forecasts, ys, start=1000, ahead=1):
    return np.sqrt(np.nanmean((forecasts[start - ahead : -ahead, ahead - 1] - ys[start:]) ** 2))


@pytest.mark.parametrize("count", [1, 5, 17, 47])
def test_kernel_ridge_equals_a_dense_solve(count):
    values, outcomes = noise(size=(1, 200)), noise(1, kernel_ridge.SIZE)
    lags, weights, kept = np.arange(6), np.linspace(1, 0.3, 6), np.arange(10, 58)
    gram, factor = np.full((2, kernel_ridge.SIZE, kernel_ridge.SIZE), np.nan)
    kernel_ridge.similarities(values, np.zeros(6, int), lags, weights, 199, kept, count, gram)
    kernel_ridge.factorise(gram, count, 0.01, factor)

    states = values[0, np.r_[kept[:count], 199][:, None] - lags] * weights
    squares = ((states[:, None] - states) ** 2).sum(axis=2)
    dense = 1 + 1 / (1 + squares / (12 * squares[-1, :-1].mean()))
    mean = outcomes[:count].mean()
    expected = mean + dense[-1, :-1] @ np.linalg.solve(
        dense[:-1, :-1] + 0.01 * np.eye(count), outcomes[:count] - mean
    )
    assert kernel_ridge.regress(factor, count, 0.01, outcomes)[0] == pytest.approx(expected)


def test_decay_equals_exp():
    exponents = np.r_[np.linspace(0, 99, 1000), 1e9, np.inf, np.nan]
    expected = np.nan_to_num(np.exp(-exponents))
    decay(exponents)
    np.testing.assert_allclose(exponents, expected, rtol=1e-12)


def test_beats_smap_on_a_flow_and_says_why():
    model = AutoEDM(5)
    ours, theirs = model.replay(LORENZ, horizon=5), SMap(E=4, theta=8).replay(LORENZ, horizon=5)
    for ahead in (1, 5):
        assert rmse(ours, LORENZ, ahead=ahead) < 0.8 * rmse(theirs, LORENZ, ahead=ahead)
    told = model.explain()
    assert told.nonlinear
    assert told.mix["local"] > 0.9
    assert f"E={told.E['target']}, tau={told.tau}" in str(told)


def test_a_map_gets_a_short_embedding_and_an_oversampled_flow_a_long_one():
    spans = []
    for ys in (signals.logistic(2000), signals.rossler(2000, step=0.03)):
        model = AutoEDM()
        model.learn_many(signals.with_noise(ys, 0.01))
        spans.append(model.explain().E["target"] * model.explain().tau)
    assert spans[0] <= 5
    assert spans[1] >= 12


@pytest.mark.parametrize(
    "ys",
    [
        noise(),
        noise().cumsum(),
        0.5 * STEPS + noise(),
        0.02 * STEPS + 5 * np.random.default_rng(1).normal(size=100)[STEPS % 100] + noise(),
    ],
    ids=["white", "walk", "trend", "cycle"],
)
def test_nears_the_noise_floor_of_linear_feeds(ys):
    model = AutoEDM()
    assert rmse(model.replay(ys), ys, 1500) < 1.12 * noise()[1500:].std()
    assert not model.explain().nonlinear


def test_finds_the_day_and_the_week_and_no_cycle_in_noise():
    rates = (6 + 5 * np.sin(STEPS * 2 * np.pi / 24)) * np.where(STEPS % 168 < 120, 1, 0.3)
    assert cycles.periods(np.random.default_rng(0).poisson(rates) * 1.0) == [24, 168]
    assert (
        cycles.periods(noise()) == cycles.periods(noise().cumsum()) == cycles.periods(STEPS + noise()) == []
    )


def test_a_trend_goes_on_past_the_tuned_horizon():
    model = AutoEDM()
    model.learn_many(range(200))
    assert model.forecast(300) == pytest.approx(range(200, 500), rel=1e-3)


def test_forecasts_from_the_first_reading_and_through_missing_ones():
    gappy = np.where(STEPS % 10 == 9, np.nan, LORENZ)
    forecasts = AutoEDM(2).replay(gappy, horizon=2)
    assert np.isfinite(forecasts).all()
    assert rmse(forecasts, gappy) < 1.5 * rmse(AutoEDM().replay(LORENZ), LORENZ)


def test_a_spike_too_small_to_screen_spoils_no_later_forecast():
    spiked = np.where(STEPS == 500, 100 * LORENZ.std(), LORENZ)
    assert rmse(AutoEDM().replay(spiked), LORENZ) < 1.3 * rmse(AutoEDM().replay(LORENZ), LORENZ)


def test_uses_the_channels_that_help_and_no_others():
    channels = {name: noise(seed) for seed, name in enumerate("abcdef", 1)}
    ys = np.roll(channels["b"], 1) ** 2 + np.roll(channels["e"], 1) + 0.1 * noise()
    model = AutoEDM()
    assert rmse(model.replay(ys, channels), ys) < 0.3
    assert model.explain().channels == ["b", "e"]
    assert rmse(AutoEDM().replay(LORENZ, channels), LORENZ) < 1.05 * rmse(AutoEDM().replay(LORENZ), LORENZ)


def test_known_future_channels_drive_the_forecast():
    drive, model = noise(size=600), AutoEDM()
    model.learn_many(2 * np.roll(drive, 1) + 0.01 * noise(1, 600), {"drive": drive})
    future = [{"drive": 1}, {"drive": -1}, None]
    assert model.forecast(3, future) == pytest.approx([2 * drive[-1], 2, -2], abs=0.1)


def test_follows_a_new_regime_and_recalls_an_old_one_beyond_capacity():
    first, second = (signals.with_noise(signals.logistic(2500, r=r), 0.001) for r in (3.9, 3.7))
    model = AutoEDM(capacity=1000)
    model.learn_many(np.r_[first[:1500], second[:50]])
    model.begin_regime(1, 49)
    fresh = AutoEDM().replay(second[:550])[50:]
    assert rmse(model.replay(second[50:550]), second[50:550], 40) < 1.15 * rmse(fresh, second[50:550], 40)

    model.learn_many(np.r_[second[550:], first[1500:1510]])
    model.begin_regime(0, 9)
    assert rmse(model.replay(first[1510:1560]), first[1510:1560], 5) < 0.005
    assert min(model.explain().neighbours) < 1500


def test_a_false_alarm_costs_no_history():
    model = AutoEDM()
    model.learn_many(LORENZ[:1500])
    model.begin_regime(1, 30)
    unbroken = AutoEDM().replay(LORENZ)[1500:]
    assert rmse(model.replay(LORENZ[1500:]), LORENZ[1500:], 10) < 1.1 * rmse(unbroken, LORENZ[1500:], 10)


def test_keeps_choosing_as_the_feed_changes():
    model = AutoEDM(capacity=1500)
    model.learn_many(signals.with_noise(signals.lorenz(5000), 0.01) / 8)
    assert model.explain().E["target"] >= 8
    model.learn_many(signals.with_noise(signals.logistic(3000), 0.01))
    assert model.explain().E["target"] <= 5


def test_an_expert_with_no_forecast_has_no_share():
    model = AutoEDM()
    model.learn_many([1, 2])
    assert model.explain().mix["local"] == 0
