"""Multiview finds the views that forecast, however many there are."""

import numpy as np
import pytest

from edmstream import Multiview, Simplex


def test_one_possible_view_is_simplex():
    ys = np.random.default_rng(0).normal(size=200)
    expected = Simplex(E=3).replay(ys, horizon=2)
    np.testing.assert_allclose(Multiview(E=3, lags=3).replay(ys, horizon=2), expected)


def test_averages_the_best_root_of_the_views_with_an_unlagged_coordinate():
    model = Multiview(E=2, lags=2)
    model.learn_many(np.arange(20), np.random.default_rng(0).normal(size=(20, 2)))
    assert len(model._views) == 15 - 3
    assert len(model.views) == 3
    assert all(any(label.endswith("(t)") for label in view) for view in model.views)


def test_finds_the_drivers_among_thousands_of_views_with_a_small_pool():
    channels = np.random.default_rng(0).random((900, 15))
    ys = np.roll(channels[:, 4], 1) + np.roll(channels[:, 11], 2)
    model = Multiview(pool=40)
    forecasts = model.replay(ys, channels)[:, 0]
    assert len(model._views) == 40
    assert {"4(t)", "11(t-1)"} <= set(model.views[0])
    assert np.std(forecasts[-201:-1] - ys[-200:]) < 0.2 * ys.std()


@pytest.mark.parametrize("name", ["E", "lags", "tau", "pool", "capacity"])
def test_bad_settings_are_refused_by_name(name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        Multiview(**{name: 0})
