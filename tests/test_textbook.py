"""Simplex and S-map against pyEDM and against naive references."""

import numpy as np
import pandas as pd
import pyEDM
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edmstream import Simplex, SMap, state
from edmstream.space import index
from tests import naive

LORENZ = pyEDM.sampleData["Lorenz5D"].iloc[:400]


def trained(model, columns, n):
    model.learn_many(LORENZ["V1"][:n], LORENZ[columns[1:]][:n])
    return model


@pytest.mark.parametrize("columns", [["V1"], ["V1", "V2", "V4"]])
@pytest.mark.parametrize(
    ("E", "tau", "ahead", "exclusion"),
    [(1, 1, 1, 0), (2, 3, 1, 0), (3, 1, 4, 0), (4, 2, 2, 15), (6, 1, 7, 3)],
)
class TestEqualsPyEDM:
    def test_simplex(self, columns, E, tau, ahead, exclusion):
        for n in (150, 351):
            model = trained(Simplex(E, tau, exclusion=exclusion, scale=False), columns, n)
            options = {"E": E, "tau": -tau, "Tp": ahead, "exclusionRadius": exclusion}
            theirs = pyEDM.Simplex(
                LORENZ, columns, "V1", [1, n], [n - 1, n], knn=E * len(columns) + 1, **options
            )
            assert model.forecast(ahead)[-1] == pytest.approx(theirs["Predictions"].iloc[-1], abs=1e-7)
            assert model.explain(ahead).variance == pytest.approx(theirs["Pred_Variance"].iloc[-1], abs=1e-7)

    @pytest.mark.parametrize("k", [None, 60])
    def test_smap(self, columns, E, tau, ahead, exclusion, k):
        n = 351
        model = trained(SMap(E, tau, 3.0, k, exclusion, scale=False), columns, n)
        ours = model.explain(ahead)
        # pyEDM wants several channels embedded beforehand, and can use its whole library only for a query
        # from outside it: without an exclusion radius, the query is a copy placed after the library.
        frame = pyEDM.Embed(LORENZ[:n], E, -tau, columns).dropna()
        frame = frame[sorted(frame, key=lambda label: label[:2])]
        size = len(frame)
        frame = pd.concat([frame, frame[-2:]], ignore_index=True)
        origin = size if exclusion else size + 2
        theirs = pyEDM.SMap(
            frame, list(frame), frame.columns[0], [1, size], [origin - 1, origin], Tp=ahead, theta=3.0,
            knn=len(ours.neighbours), exclusionRadius=exclusion, embedded=True, noTime=True,
        )  # fmt: skip
        assert len(ours.neighbours) == (k or n - (E - 1) * tau - max(ahead, exclusion + 1))
        assert ours.forecast == pytest.approx(theirs["predictions"]["Predictions"].iloc[-1], abs=1e-7)
        assert ours.variance == pytest.approx(theirs["predictions"]["Pred_Variance"].iloc[-1], abs=1e-7)
        coefficients = theirs["coefficients"].iloc[-1, 1:].tolist()
        assert [ours.intercept, *ours.coefficients.values()] == pytest.approx(coefficients, abs=1e-7)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([3, 12, 80, 1300]),
    E=st.integers(1, 5),
    tau=st.integers(1, 3),
    k=st.sampled_from([None, 1, 3, 30]),
    ahead=st.integers(1, 6),
    ridge=st.sampled_from([0, 0.1]),
    exclusion=st.sampled_from([0, 7]),
    capacity=st.sampled_from([None, 50]),
    missing=st.sampled_from([0, 0.1]),
    whole_numbers=st.booleans(),
)
def test_equal_naive(seed, size, E, tau, k, ahead, ridge, exclusion, capacity, missing, whole_numbers):
    rng = np.random.default_rng(seed)
    ys = rng.integers(0, 4, size) if whole_numbers else rng.normal(size=size)
    ys = np.where(rng.random(size) < missing, np.nan, ys)
    settings = {"E": E, "tau": tau, "k": k, "exclusion": exclusion, "capacity": capacity}
    for model, expected in [
        (Simplex(**settings), naive.simplex(ys, ahead=ahead, **settings)),
        (SMap(ridge=ridge, **settings), naive.smap(ys, ahead=ahead, ridge=ridge, **settings)),
    ]:
        model.learn_many(ys)
        assert model.forecast(ahead)[-1] == pytest.approx(expected, abs=1e-8, nan_ok=True)


@pytest.mark.parametrize("capacity", [100_000, 30])
def test_exclusion_on_a_ramp(capacity):
    model = Simplex(E=1, k=5, exclusion=10, capacity=capacity)
    model.learn_many(range(100))
    assert model.explain().neighbours == [88, 87, 86, 85, 84]


def test_short_of_neighbours_uses_no_excluded_or_evicted_state():
    model = Simplex(E=1, k=5, exclusion=10, capacity=13)
    model.learn_many(range(100))
    assert model.explain().neighbours == [88, 87]
    model = Simplex(E=1, k=5, exclusion=10, capacity=11)
    model.learn_many(range(100))
    assert np.isnan(model.forecast(1)[0])
    assert model.explain().neighbours == []


def test_one_neighbour_is_the_method_of_analogues():
    model = Simplex(E=1, k=1)
    model.learn_many([1, 7, 4, 9, 4.2])
    assert model.forecast(2) == [9, 4.2]


def test_ties_of_an_on_off_sensor_go_to_the_most_recent(tmp_path):
    ys = np.random.default_rng(0).integers(0, 2, 100_000)
    model = Simplex(E=3)
    model.learn_many(ys)
    states = naive.states(ys, [(0, 0), (0, 1), (0, 2)])
    assert model.explain().neighbours == np.flatnonzero((states == states[-1]).all(axis=1))[-2:-6:-1].tolist()
    assert model._index._cells._faiss.ntotal == 8


@pytest.mark.parametrize("k", [None, 20])
def test_huge_theta_gives_the_nearest_outcome(k):
    ys = np.random.default_rng(1).normal(size=300)
    model, analogue = SMap(theta=1e5, k=k), Simplex(k=1)
    assert np.median(np.abs(model.replay(ys) - analogue.replay(ys))[10:]) < 1e-6
    assert np.isfinite(model.replay(ys[::-1])).all()


@pytest.mark.parametrize(
    "bad",
    [
        {"theta": -1},
        {"tau": 0},
        {"E": 0},
        {"E": 2.5},
        {"E": {}},
        {"k": 0},
        {"exclusion": -1},
        {"ridge": np.nan},
    ],
)
def test_bad_settings_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=f"^{next(iter(bad))} must"):
        SMap(**bad)


def test_explanation_is_in_the_users_units_and_labelled():
    rng = np.random.default_rng(0)
    pressure = 1e5 + 1e3 * rng.normal(size=400)
    ys = np.r_[0, 0, 0, 0.002 * pressure[:-3]] + np.r_[200, 200, 200, np.zeros(397)]
    model = SMap(E={"target": 1, "pressure": 2}, tau={"pressure": 2})
    model.learn_many(ys, {"pressure": pressure, "ignored": rng.normal(size=400)})
    told = model.explain()
    expected = {"target(t)": 0, "pressure(t)": 0, "pressure(t-2)": 0.002}
    assert told.coefficients == pytest.approx(expected, abs=1e-9)
    linear = told.intercept + sum(told.coefficients[name] * told.state[name] for name in told.state)
    assert linear == pytest.approx(model.forecast(1)[0])


@pytest.mark.parametrize("model", [Simplex, SMap])
def test_scaling_makes_the_units_of_a_channel_irrelevant(model):
    ys, other = LORENZ["V1"], LORENZ["V2"]
    plain = model().replay(ys, {"b": other})
    np.testing.assert_allclose(model().replay(ys, {"b": 1e6 * other})[30:], plain[30:], rtol=1e-6)
    np.testing.assert_array_equal(model().replay(ys), model(scale=False).replay(ys))


def test_no_lag_or_outcome_crosses_a_long_gap_and_the_library_survives_it():
    model = Simplex(E=2, k=50, capacity=200)
    model.learn_many([1, 2, 3, 4])
    model.skip(10**9)
    model.learn_one(1)
    assert np.isnan(model.forecast(1)[0])
    model.learn_one(2)
    assert model.explain().neighbours == [1, 2]
    assert np.isnan(model.forecast(80)[2:]).all()


@pytest.mark.parametrize("model", [Simplex(E=2), SMap(E=2), SMap(E=2, k=12)])
def test_free_run_feeds_back_without_learning(model):
    angles = np.arange(330) * 2 * np.pi / 11
    model = model.clone()
    model.learn_many(np.sin(angles[:300]), {"b": np.cos(angles[:300])})
    before = model.forecast(3)
    assert model.free_run(30) == pytest.approx(np.sin(angles[300:]), abs=1e-6)
    assert model.forecast(3) == before


def test_free_run_uses_known_future_channels():
    drive = np.random.default_rng(0).normal(size=200)
    model = SMap(E=1)
    model.learn_many(np.r_[0, 2 * drive[:-1]], {"drive": drive})
    assert model.free_run(3, [{"drive": 1}, {"drive": -4}]) == pytest.approx([2 * drive[-1], 2, -8])


def test_forecast_from_uses_the_library_as_it_is():
    model = Simplex(E=2)
    model.learn_many([1, 2, 3] * 10)
    assert model.forecast_from([3, 1], horizon=2) == [2, 3]
    assert np.isnan(model.forecast_from([1])[0])
    assert model.forecast(1) == [1]


def test_results_do_not_depend_on_whether_faiss_is_in_use(monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)).cumsum(axis=0) % 5)
    scanned = Simplex(E=1, capacity=1500).replay(frame[0], frame[[1]], horizon=2)
    monkeypatch.setattr(index, "INDEX_FROM", 300)
    np.testing.assert_array_equal(
        Simplex(E=1, capacity=1500).replay(frame[0], frame[[1]], horizon=2), scanned
    )


@pytest.mark.parametrize("seed", range(24))
def test_a_replay_in_batches_equals_the_loop(seed, monkeypatch):
    monkeypatch.setattr("edmstream.forecast.simplex._SMALLEST_BATCH", 50)
    rng = np.random.default_rng(seed)
    ys, other = rng.normal(size=(2, 900)).cumsum(axis=1).round(rng.choice([0, 9]))
    ys[rng.random(900) < rng.choice([0, 0.1])] = np.nan
    ys[300:400] = other[300:400] = np.nan  # longer than a stored gap
    ys[2], ys[500] = 1e9 * (seed % 3 == 0), 1e12  # a stray that is removed later, and one that never counts
    ys[700:] += 1e7 * (seed % 5 == 0)  # a far level, which is confirmed
    xs = [{"other": 100 * value} if seed % 2 else None for value in other]
    settings = {
        "E": [1, 3],
        "tau": [1, 40],
        "k": [None, 1, 9],
        "exclusion": [0, 5, 80],
        "capacity": [None, 30, 250],
    }
    looped = Simplex(**{name: values[rng.integers(len(values))] for name, values in settings.items()})
    batched, horizon, expected = looped.clone(), int(rng.choice([1, 4])), []
    for step, (y, x) in enumerate(zip(ys, xs, strict=True)):
        looped.learn_one(y, x if step >= 120 else None)
        expected.append(looped.forecast(horizon))
    parts = [batched.replay(ys[:120], None, horizon), batched.replay(ys[120:], xs[120:], horizon)]
    np.testing.assert_array_equal(np.concatenate(parts), expected)
    assert state.dumps(batched) == state.dumps(looped)
