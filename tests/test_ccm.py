"""Cross mapping, in batch and on a stream, and interaction strengths."""

import pickle

import numpy as np
import pandas as pd
import pyEDM
import pytest
from scipy import fft

from edmstream import CrossMapTracker, ccm, ccm_pairs, interactions
from edmstream.analysis.projection import Attractor, rho_of_many, scores, shifted
from edmstream.analysis.surrogates import Shifts, Surrogates
from edmstream.analysis.tables import spread
from edmstream.signals import autoregression, logistic, lorenz, with_noise
from tests import naive

FISH = pyEDM.sampleData["sardine_anchovy_sst"]


def coupled(size, x_on_y, y_on_x=0.0):
    """Two logistic maps, and their true Jacobian at each step."""
    x, y, rows, jacobians = 0.4, 0.2, [], []
    for push in np.broadcast_to(x_on_y, size):
        rows.append((x, y))
        jacobians.append([[3.8 - 7.6 * x - y_on_x * y, -y_on_x * x], [-push * y, 3.7 - 7.4 * y - push * x]])
        x, y = x * (3.8 - 3.8 * x - y_on_x * y), y * (3.7 - 3.7 * y - push * x)
    return pd.DataFrame(rows, columns=["x", "y"]), np.array(jacobians)


def significant(pairs, **settings):
    tests = (
        ccm({"x": x, "y": y}, "x", "y", libraries=[], seed=seed, **settings)
        for seed, (x, y) in enumerate(pairs)
    )
    return np.mean([test.p_value <= 0.05 for test in tests])


def test_sea_temperature_drives_anchovy():
    forward, reverse = ccm(FISH, "np_sst", "anchovy", E=3), ccm(FISH, "anchovy", "np_sst", E=3)
    assert (forward.rho, reverse.rho) == pytest.approx((0.207855, -0.058974), abs=1e-6)
    assert forward.p_value < reverse.p_value and not reverse.drives
    assert forward.curve["rho"].iloc[-1] == pytest.approx(forward.rho)


@pytest.mark.parametrize(("E", "tau", "exclusion"), [(1, 1, 0), (2, 2, 0), (4, 1, 7)])
def test_every_lag_equals_pyedm_through_gaps(E, tau, exclusion):
    frame = coupled(300, 0.1)[0]
    frame.loc[[40, 41, 200], "x"] = frame.loc[90, "y"] = np.nan
    ours = ccm(frame, "x", "y", E, tau, max_lag=2, exclusion=exclusion, surrogates=0, libraries=[])
    for lag, rho in ours.lags.itertuples(index=False):
        settings = {"E": E, "tau": -tau, "Tp": -lag, "exclusionRadius": exclusion, "parallel": False}
        assert rho == pytest.approx(pyEDM.CCM(frame, "y", "x", [300], 1, **settings)["y:x"][0], abs=1e-6)


@pytest.mark.parametrize("E", [None, 3])
@pytest.mark.parametrize(
    "x", [np.random.default_rng(0).normal(size=404), autoregression(404), logistic(404), lorenz(404)]
)
def test_a_delay_is_put_in_words(x, E):
    frame = {"x": x[3:], "y": with_noise(x[:-3], 0.05)}
    assert ccm(frame, "x", "y", E, libraries=[]).verdict.startswith("x drives y, lag 3")
    assert not ccm(frame, "y", "x", E, libraries=[]).drives


def test_skill_converges_in_the_true_direction_only():
    frame = coupled(600, 0.1)[0]
    forward, reverse = ccm(frame, "x", "y"), ccm(frame, "y", "x")
    assert forward.drives and forward.lag == 1 and not reverse.drives
    assert forward.curve["lag_rho"].is_monotonic_increasing and np.ptp(forward.curve["lag_rho"]) > 0.5
    assert reverse.curve["lag_rho"].max() < 0.3
    assert ccm(frame, "y", "x").p_value == reverse.p_value
    pd.testing.assert_frame_equal(ccm(frame, "x", "y").curve, forward.curve)


def test_independent_series_are_significant_at_the_stated_rate():
    pairs = [(autoregression(151, 2 * seed), autoregression(151, 2 * seed + 1)) for seed in range(200)]
    assert 0.02 <= significant(pairs, surrogates=99) <= 0.08


@pytest.mark.parametrize("season", [None, 12])
@pytest.mark.parametrize("noise", [0, 0.1, 0.7])
def test_a_shared_season_is_no_link(season, noise):
    rng, angle = np.random.default_rng(0), 2 * np.pi * np.arange(245) / 12
    pairs = [
        np.array([np.sin(angle), np.exp(np.cos(angle))]) + noise * rng.normal(size=(2, 245))
        for _ in range(30)
    ]
    assert significant(pairs, season=season, surrogates=39) <= 0.15


def test_a_link_shows_through_a_season():
    angle = 2 * np.pi * np.arange(600) / 12
    x = 3 * np.sin(angle) + autoregression(600, 1, 0.5)
    frame = {"x": x, "y": 3 * np.cos(angle) + 0.7 * np.roll(x, 2) + 0.5 * autoregression(600, 2, 0.5)}
    assert ccm_pairs(frame)["drives"].tolist() == [True, False]


@pytest.mark.parametrize("size", [100, 101])
def test_surrogates_keep_mean_and_spectrum(size):
    series = 7 + autoregression(size)
    drawn = Surrogates(series, 1).draw(5)
    assert np.allclose(np.abs(fft.dct(drawn)), np.abs(fft.dct(series)))
    assert np.allclose(drawn.mean(axis=1), series.mean()) and not np.allclose(drawn[0], drawn[1])


def test_shifts_keep_the_waveform_without_a_seam():
    wave = np.sin(np.arange(333) / 5) ** 3
    drawn = Shifts(wave).draw(20)
    assert np.abs(np.diff(drawn)).max() < 1.1 * np.abs(np.diff(wave)).max()
    assert np.isin(drawn, wave).all() and not (drawn == wave).all(axis=1).any()


def test_many_series_share_one_search():
    series, attractor = np.random.default_rng(0).normal(size=(203, 9)), Attractor.of(logistic(200), 3, 1)
    rows = attractor.rows
    outcomes = [shifted(column, 3) for column in series.T]
    expected = [scores(each[rows], attractor.simplex(each, rows, rows))[0] for each in outcomes]
    assert rho_of_many(series, *attractor.neighbours(rows, rows), rows, 3) == pytest.approx(expected)


def test_a_table_allows_for_its_many_tests():
    frame = coupled(200, 0.2)[0].assign(time=range(200), still=1.0, label="a")
    frame = frame.assign(**{f"noise {seed}": autoregression(200, seed) for seed in range(5)})
    pairs = ccm_pairs(frame)
    assert len(pairs) == 8 * 7 and pairs["verdict"].str.contains("'still' is constant").sum() == 14
    assert pairs.loc[pairs["drives"], ["cause", "effect"]].to_numpy().tolist() == [["x", "y"]]
    assert (pairs.dropna()["p_adjusted"] >= pairs.dropna()["p_value"]).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ccm(FISH, "anchovy", "cod"), "no column is named 'cod'"),
        (lambda: ccm(FISH, "anchovy", "anchovy"), "different"),
        (lambda: ccm(FISH[:10], "anchovy", "sardine"), "10 readings"),
        (lambda: ccm(FISH[::-1], "anchovy", "sardine"), "newest first"),
        (lambda: ccm(pd.concat([FISH, FISH]), "anchovy", "sardine"), "earlier time"),
        (lambda: ccm(FISH, "anchovy", "sardine", E=70), "too few states"),
        (lambda: ccm(FISH, "anchovy", "sardine", season=60), "season must be"),
        (lambda: ccm_pairs(FISH[["anchovy"]]), "from 2 to"),
        (lambda: CrossMapTracker(["a", "a"]), "different names"),
        (lambda: interactions(FISH.assign(still=1)), "constant"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_the_tracker_sees_a_link_appear_and_fade():
    frame = coupled(3000, np.repeat([0, 0.15, 0], 1000))[0]
    tracked = CrossMapTracker(["x", "y"], E=2, window=300, lag=1).replay(frame, every=1000)
    before, during, after = tracked["x", "y", "rho"]
    assert during > 0.8 and max(before, after) < 0.3
    assert abs(tracked["x", "y", "correlation"].iloc[1]) < 0.5


def test_the_tracker_equals_a_naive_one():
    frame, estimates = coupled(200, 0.1)[0], []
    frame.loc[170, "y"] = np.nan
    states = naive.states(frame["y"], [(0, 0), (0, 1)])
    for now in range(150, 200):
        rows, distances = naive.neighbours(states, states[now], range(now - 49, now - 5), 3)
        estimates.append(
            np.average(frame["x"][rows - 1], weights=np.exp(-distances / distances[0]))
            if len(rows)
            else np.nan
        )
    tracker = CrossMapTracker(["x", "y"], E=2, window=50, lag=1)
    tracker.replay(frame)
    expected = [pd.Series(estimates, range(149, 199)).corr(frame["x"]), frame[150:].corr().iloc[0, 1]]
    assert tracker.links().loc["x", "y"].tolist() == pytest.approx(expected)


def test_the_tracker_resumes_exactly_and_stays_small(tmp_path):
    frame, tracker = coupled(3000, 0.1)[0], CrossMapTracker(["x", "y"], window=100)
    frame[700:900] = np.nan
    tracker.replay(frame[:1000])
    tracker.save(tmp_path / "state")
    size, loaded = len(pickle.dumps(tracker)), CrossMapTracker.load(tmp_path / "state")
    with pytest.raises(ValueError, match="y must be a number"):
        loaded.update({"x": 1, "y": "high"})
    pd.testing.assert_frame_equal(loaded.replay(frame[1000:]), tracker.replay(frame[1000:]), check_exact=True)
    assert len(pickle.dumps(tracker)) < 1.5 * size


@pytest.mark.parametrize("k", [None, 30])
def test_interaction_strengths_follow_the_true_jacobian(k):
    frame, truth = coupled(1000, 0.2, 0.1)
    found = interactions(frame, k=k)
    for effect, cause in np.ndindex(2, 2):
        assert np.corrcoef(found.jacobians[:, effect, cause], truth[:, effect, cause])[0, 1] > 0.95
    assert np.corrcoef(found.trace, np.trace(truth, axis1=1, axis2=2))[0, 1] > 0.99
    assert np.corrcoef(found.eigenvalues[0].abs(), np.abs(np.linalg.eigvals(truth)).max(axis=1))[0, 1] > 0.99


def test_a_given_theta_is_the_textbook_smap():
    frame, truth = coupled(200, 0.2, 0.1)
    frame = frame / frame.apply(lambda column: spread(column.to_numpy()))
    found = interactions(frame, theta=4)
    theirs = pyEDM.SMap(frame, ["x", "y"], "y", [1, 200], [1, 199], theta=4, embedded=True, noTime=True)
    assert found.jacobians[:199, 1] == pytest.approx(
        theirs["coefficients"].iloc[1:200, 2:].to_numpy(), abs=1e-7
    )
    assert np.corrcoef(found.trace, np.trace(truth, axis1=1, axis2=2))[0, 1] > 0.95


def test_interaction_strengths_are_in_the_users_units_and_skip_gaps():
    frame = coupled(300, 0.2, 0.1)[0]
    frame.loc[50, "x"] = np.nan
    plain, scaled = interactions(frame), interactions(frame * [1e6, 1] + [0, 100])
    assert np.flatnonzero(plain.trace.isna()).tolist() == [50]
    assert np.allclose(scaled.strength("x", "y") * 1e6, plain.strength("x", "y"), equal_nan=True)
