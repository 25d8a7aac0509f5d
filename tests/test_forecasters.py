"""What every forecaster must do, whatever it is fed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks

from edmstream import AutoEDM, Multiview, Simplex, SMap, signals, state
from edmstream.forecast.base import Forecaster

MODELS = [Simplex(), SMap(), SMap(k=25), Multiview(pool=12), AutoEDM(), AutoEDM(horizon=3, capacity=150)]
CHAOS = signals.with_noise(signals.lorenz(700), 0.01)
OTHER = signals.rossler(700)


@pytest.fixture(params=MODELS, ids=lambda model: "".join(repr(model).split()))
def model(request):
    return request.param.clone()


def error(forecasts, ys, last=200):
    return np.sqrt(np.mean((forecasts[-last - 1 : -1, 0] - ys[-last:]) ** 2))


def test_river_checks(model):
    checks.check_estimator(model)


def test_first_readings(model):
    assert np.isnan(model.forecast(3)).all()
    assert np.isnan(model.explain().forecast)
    for y in [None, 1, 4, 2, 8, 5, 7]:
        model.learn_one(y)
        assert len(model.forecast(3)) == 3
        model.explain()


def test_constant(model):
    model.learn_many([5] * 50)
    assert model.forecast(5) == [5] * 5


def test_exact_matches_are_the_best_neighbours(model):
    model.learn_many([1, 2, 3] * 20)
    assert model.forecast(3) == pytest.approx([1, 2, 3], abs=1e-6)


def test_units_do_not_matter(model):
    plain = model.clone().replay(CHAOS, horizon=2)[50:]
    np.testing.assert_allclose(model.clone().replay(CHAOS * 1e-9, horizon=2)[50:] * 1e9, plain, atol=1e-6)
    np.testing.assert_allclose(model.clone().replay(CHAOS + 1e9, horizon=2)[50:] - 1e9, plain, atol=1e-3)


@pytest.mark.parametrize("start", [[0.0], [1e9] * 500, [9.9e37], [1e9, 1e9 + 1, 1e21]])
def test_an_odd_start_is_forgotten(model, start):
    ys = np.r_[start, 1e9 + CHAOS]
    assert error(model.clone().replay(ys), ys) < 2 * error(model.replay(CHAOS), CHAOS)


@pytest.mark.parametrize("missing", [np.nan, None, np.inf, -np.inf, "", pd.NA, 1e12, -9.9e37, 10**400])
def test_missing_and_absurd_readings_are_all_one(model, missing):
    ys = CHAOS[:200].tolist()
    expected = model.clone().replay([*ys[:100], np.nan, *ys[101:]])
    np.testing.assert_array_equal(model.replay([*ys[:100], missing, *ys[101:]]), expected)
    assert np.isfinite(expected[100:103]).all() == isinstance(model, AutoEDM)
    assert np.isfinite(expected[103:]).all()
    assert 99 not in model.explain().neighbours


def test_an_overload_is_missing_however_long_it_lasts(model):
    forecasts = model.replay(np.r_[CHAOS[:300], [9.9e37] * 20, CHAOS[320:]])
    assert np.nanmax(np.abs(forecasts[100:])) < 10 * np.abs(CHAOS).max()


def test_a_far_level_counts_once_it_is_confirmed():
    model = Simplex(E=1, k=1)
    model.learn_many([*CHAOS[:100], 1e9, 1e9 + 1])
    assert np.isnan(model.latest)
    model.learn_one(1e9 + 0.25)
    assert model.forecast(1) == [1e9 + 1]


def test_redundant_constant_and_absent_channels(model):
    for step, y in enumerate(CHAOS[:150]):
        x = {"twin": y, "constant": 7.0, "other": OTHER[step]}
        if step in (0, 60):
            del x["other"]
        model.learn_one(y, x)
        if step > 20 and not 60 <= step < 63:
            assert np.isfinite(model.forecast(2)).all()


def test_replay_equals_the_loop_in_any_chunks(model):
    ys = np.where(np.arange(300) % 37 == 36, np.nan, CHAOS[:300])
    frame = pd.DataFrame({"other": OTHER[:300]})
    looped, chunked, bulk = model.clone(), model.clone(), model.clone()
    expected = []
    for y, x in zip(ys, frame.to_dict("records"), strict=True):
        looped.learn_one(y, x)
        expected.append(looped.forecast(4))
    parts = [chunked.replay(ys[a:b], frame[a:b], horizon=4) for a, b in [(0, 1), (1, 1), (1, 77), (77, 300)]]
    np.testing.assert_array_equal(np.concatenate(parts), expected)
    bulk.learn_many(ys, frame)
    assert bulk.forecast(4) == expected[-1]


def test_asking_changes_nothing(model):
    asked = model.clone()
    for y, other in zip(CHAOS[:200], OTHER, strict=False):
        asked.learn_one(y, {"other": other})
        np.testing.assert_array_equal(asked.forecast(12), asked.forecast(12))
        asked.forecast(2, [{"other": 9.0}] * 2)
        asked.explain()
        model.learn_one(y, {"other": other})
    assert asked.forecast(12) == model.forecast(12)


@pytest.mark.parametrize(
    "copy", [lambda m: pickle.loads(pickle.dumps(m)), lambda m: state.loads(state.dumps(m), Forecaster)]
)
def test_a_copy_continues_exactly(model, copy):
    resumed = model.clone()
    for start in range(0, 700, 50):
        chunk = (CHAOS[start : start + 50], {"other": OTHER[start : start + 50]}, 5)
        resumed = copy(resumed)
        np.testing.assert_array_equal(resumed.replay(*chunk), model.replay(*chunk))
        for each in (resumed, model) if start in (200, 400) else ():
            each.begin_regime(start % 400, 30)


def test_skip_equals_missing_readings(model):
    skipped = model.clone()
    for gap in (5, 300):
        model.learn_many([*CHAOS[:150], *[None] * gap])
        skipped.learn_many(CHAOS[:150])
        skipped.skip(gap)
    np.testing.assert_array_equal(skipped.replay(CHAOS[:100]), model.replay(CHAOS[:100]))
    assert skipped.explain().neighbours == model.explain().neighbours


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one("warm"), "a reading must be a number"),
        (lambda m: m.learn_one(1.0, {"pump": "on"}), "pump must be a number"),
        (lambda m: m.learn_one(1.0, [2.0]), "x must map"),
        (lambda m: m.learn_one(1.0, {"target": 2.0}), "channel names"),
        (lambda m: m.learn_one(1.0, dict.fromkeys(range(100), 1.0)), "at most 64 channels"),
        (lambda m: m.learn_many([1, 2, "x"]), "must be a number"),
        (lambda m: m.learn_many([1, 2], {"b": [1]}), "has 1 readings"),
        (lambda m: m.replay(np.zeros((3, 2))), "one sequence"),
        (lambda m: m.forecast(0), "horizon must"),
        (lambda m: m.forecast(10**9), "horizon must"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(model, call, message):
    model.learn_many(CHAOS[:30])
    before = state.dumps(model)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert state.dumps(model) == before


def test_explanation_matches_the_forecast(model):
    model.learn_many(CHAOS)
    told = model.explain()
    assert told.forecast == model.forecast(1)[0]
    assert sum(told.weights) == pytest.approx(1)
    assert told.distances == sorted(told.distances)
    assert told.outcomes == CHAOS[np.add(told.neighbours, 1)].tolist()
    assert told.state["target(t)"] == CHAOS[-1]


@pytest.mark.parametrize("model", [Simplex(capacity=200), AutoEDM(capacity=200)])
def test_memory_is_level_at_capacity(model):
    model, sizes = model.clone(), []
    for _ in range(12):
        model.learn_many(CHAOS)
        sizes.append(len(state.dumps(model)))
    assert sizes[-1] < 1.2 * max(sizes[:6])
