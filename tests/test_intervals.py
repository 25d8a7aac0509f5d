"""Intervals cover what they claim, whatever the errors look like."""

import numpy as np
import pytest

from edmstream.forecast.intervals import Intervals

RNG = np.random.default_rng(0)


def widths(errors, spreads=None, level=0.9, horizon=1):
    """Half-widths around a forecast of 0, by origin."""
    intervals = Intervals(horizon, level)
    spreads = np.ones(len(errors)) if spreads is None else spreads
    pairs = zip(errors.tolist(), spreads.tolist(), strict=True)
    return np.array([intervals.update(y, [0.0] * horizon, [spread] * horizon)[1] for y, spread in pairs])


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(
    "errors",
    [RNG.normal(size=6000), RNG.standard_cauchy(6000), RNG.normal(size=6000) * np.repeat([1, 50, 0.1], 2000)],
    ids=["normal", "heavy", "shifting"],
)
def test_coverage_at_each_step_ahead(errors, level):
    found = widths(errors, level=level, horizon=5)
    for ahead in (1, 5):
        inside = np.abs(errors[500 + ahead :]) <= found[500:-ahead, ahead - 1]
        assert inside.mean() == pytest.approx(level, abs=0.012)


def test_width_follows_the_spread_of_the_state():
    rng = np.random.default_rng(1)
    spreads = rng.choice([1.0, 10.0], 3000)
    found = widths(np.roll(spreads, 1) * rng.normal(size=3000), spreads)[1000:, 0]
    assert found[spreads[1000:] == 10].mean() > 4 * found[spreads[1000:] == 1].mean()


def test_a_spike_and_missing_values_leave_no_trace():
    errors = np.random.default_rng(2).normal(size=1000)
    errors[300], errors[400:420] = 1e12, np.nan
    assert widths(errors)[301:].max() < 4


def test_exact_forecasts_get_no_width_and_rare_errors_are_covered():
    assert widths(np.zeros(50))[-1] == 0
    errors = (np.random.default_rng(3).random(4000) < 0.15) * 1.0
    assert (errors[501:] <= widths(errors)[500:-1, 0]).mean() >= 0.88


def test_skip_equals_steps_with_nothing_in_them():
    skipped, stepped = Intervals(3, 0.9), Intervals(3, 0.9)
    for step, y in enumerate(np.random.default_rng(4).normal(size=100)):
        gap = [0, 1, 0, 2, 7][step % 5]
        skipped.skip(gap)
        for _ in range(gap):
            stepped.update(np.nan, [np.nan] * 3, [np.nan] * 3)
        forecasts = ([0.0, 1.0, 2.0], [1.0] * 3)
        np.testing.assert_array_equal(skipped.update(y, *forecasts), stepped.update(y, *forecasts))


def test_level_is_checked():
    with pytest.raises(ValueError, match="level must"):
        Intervals(1, 90)
