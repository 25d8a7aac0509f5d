"""Kernel causal states, on a noisy cycle whose amplitude drifts slowly."""

import pickle

import numpy as np
import pandas as pd
import pytest

from edmstream import CausalStates, state
from edmstream.analysis.diffusion import WindowKernel
from edmstream.space.embedding import Embedding

RNG = np.random.default_rng(0)
PHASE = np.cumsum(2 * np.pi / 24 + 0.03 * RNG.normal(size=2000))
AMPLITUDE = 1 + 0.4 * np.sin(np.arange(2000) / 70)
CYCLE = 50 + 10 * AMPLITUDE * (1 + np.sin(PHASE)) + RNG.normal(size=2000)
SMALL = {"landmarks": 60, "components": 12, "refit_every": 200}


def locking(states):
    states = states[600:].dropna()
    angle = np.arctan2(states["psi2"], states["psi1"])
    return max(abs(np.exp(1j * (sign * angle - PHASE[states.index])).mean()) for sign in (1, -1))


@pytest.fixture(scope="module")
def learned():
    model = CausalStates(**SMALL)
    return model, model.replay(CYCLE)


def test_coordinates_follow_phase_and_amplitude_across_refits(learned):
    model, online = learned
    assert model.windows["target"][0] in range(22, 27)
    assert locking(online) > 0.9
    assert abs(online["psi3"][600:].corr(pd.Series(AMPLITUDE))) > 0.7
    assert model.states().iloc[-1].tolist() == pytest.approx(online.iloc[-1].tolist(), abs=1e-3)


def test_the_forecast_fades_and_the_trajectory_does_not(learned):
    model = learned[0]
    forecast, path = np.array(model.forecast(4000)), np.array(model.trajectory(1500))[500:]
    assert forecast[:24].std() > 3 and abs(forecast[-1] - CYCLE.mean()) < 0.1 * CYCLE.std()
    assert path.std() > 0.5 * CYCLE.std()
    assert 22 < len(path) / np.abs(np.fft.rfft(path - path.mean())).argmax() < 26


def test_an_odd_episode_is_rare():
    values = CYCLE.copy()
    values[1500:1530] = values[1500:1530][::-1] + 12
    model = CausalStates(24, **SMALL)
    online = model.replay(values)["rarity"]
    assert online[1510:1535].mean() > 0.95 > 0.7 > online[1000:1450].mean()
    assert 1460 < model.states(hindsight=True)["rarity"].rolling(20, center=True).mean().idxmax() < 1530


def test_it_works_through_gaps():
    values = CYCLE.copy()
    values[::10] = values[900:1000] = np.nan
    values[1200] = 1e12
    model = CausalStates(**SMALL)
    online = model.replay(values)
    assert online[920:1000].isna().all(axis=None) and online[1030:].notna().all(axis=None)
    assert locking(online) > 0.9
    model.skip(10**9)
    assert np.isnan(model.forecast(2)).all()
    model.learn_many(CYCLE[:300])
    assert np.isfinite([*model.forecast(2), model.rarity, *model.states(hindsight=True).iloc[-1]]).all()


def test_channels_have_their_own_time_scales_and_units():
    slow = np.sin(np.arange(1000) * 2 * np.pi / 90)
    others = pd.DataFrame({"slow": slow, "still": 1.0, "late": np.r_[[np.nan] * 500, slow[500:]]})
    model, scaled = CausalStates(**SMALL), CausalStates(**SMALL)
    model.learn_many(CYCLE[:1000], others)
    scaled.learn_many(CYCLE[:1000] + 1e6, others * 1e-9)
    assert model.windows["target"][0] < 30 < 80 < model.windows["slow"][0] < 100
    assert model.forecast(15, "slow")[-1] == pytest.approx(np.sin(1014 * 2 * np.pi / 90), abs=0.2)
    assert scaled.coordinates == pytest.approx(model.coordinates, abs=1e-3)
    given = CausalStates({"target": 10, "slow": 40}, 5, decay={"slow": 0.1}, **SMALL)
    given.learn_many(CYCLE[:400], {"slow": slow[:400]})
    assert given.windows == {"target": (10, 5), "slow": (40, 5)}


def test_it_resumes_exactly_in_bounded_memory(tmp_path):
    model, looped = CausalStates(capacity=500, **SMALL), CausalStates(capacity=500, **SMALL)
    model.learn_many(CYCLE[:777])
    model.save(tmp_path / "state")
    size, expected = len(state.dumps(model)), looped.replay(CYCLE)[777:].to_numpy()
    for copy in (CausalStates.load(tmp_path / "state"), pickle.loads(pickle.dumps(model)), model):
        assert np.array_equal(copy.replay(CYCLE[777:]), expected)
        assert copy.trajectory(5) == looped.trajectory(5)
    assert len(state.dumps(model)) < 1.2 * size


@pytest.mark.parametrize(
    "values", [[], [5.0] * 300, [np.nan] * 300, [0, 1] * 150, [1, 2, 3] * 100, range(300), [0] * 299 + [1]]
)
def test_degenerate_feeds_raise_nothing(values):
    model = CausalStates()
    assert len(model.replay(list(values))) == len(values)
    assert len(model.forecast(3)) == len(model.trajectory(3)) == 3
    assert list(model.states(hindsight=True)) == ["psi1", "psi2", "psi3", "rarity"]


def test_the_kernel_equals_a_naive_one():
    values = np.random.default_rng(1).normal(size=(1, 30))
    kernel = WindowKernel(Embedding([(0, lag) for lag in range(4)], [0.5] * 4), np.zeros(1))
    kernel.set_landmarks(values, np.array([5, 12]))
    values[0, [20, 26, 27, 28]] = np.nan
    for row in (17, 21):
        squares = [
            np.nanmean((values[0, row - 3 : row + 1] - values[0, at - 3 : at + 1]) ** 2) for at in (5, 12)
        ]
        assert kernel(values, np.array([row]))[0] == pytest.approx(np.exp(-np.array(squares) / 2))
    assert np.isnan(kernel(values, np.array([29]))).all()


@pytest.mark.parametrize("setting", [{"past": 0}, {"future": 5000}, {"bandwidth": 0}, {"decay": {"a": -1}}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        CausalStates(**setting)
