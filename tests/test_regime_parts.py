"""The watch's kernels against slow, obvious versions."""

import numpy as np
import pytest

from edmstream import signals
from edmstream.regime import ledger, recurrence, warning
from edmstream.regime.ledger import BLOCK, Ledger
from edmstream.regime.localmap import LAGS, LocalMap, dominant_modulus
from edmstream.regime.scores import _bet
from edmstream.space.history import History


def test_dominant_modulus_equals_the_companion_matrixs():
    rng = np.random.default_rng(0)
    fits = [*rng.normal(size=(200, LAGS)), np.array([2, -1, 0, 0, 0.0]), np.zeros(LAGS)]
    for fit in fits:
        expected = max(abs(np.roots([1, *-fit])))
        assert dominant_modulus(fit) == pytest.approx(expected, rel=1e-3)
    assert np.isnan(dominant_modulus(np.full(LAGS, np.nan)))


def test_local_map_equals_weighted_least_squares():
    values = signals.autoregression(900, 0, 0.6, -0.3)
    history = History(None)
    for value in values:
        history.append(value)
    local = LocalMap(history, [], history.scales)
    local.fit_at(899, 899)

    rows = np.arange(LAGS, 899 - 192)
    offsets = values[rows[:, None] - np.arange(LAGS)] - values[899 - np.arange(LAGS)]
    distances = np.linalg.norm(offsets * 0.9 ** np.arange(LAGS), axis=1)
    nearest = np.argsort(distances)[: local.k]
    weights = np.exp(-0.5 * distances[nearest] / distances[nearest].mean())
    design = np.column_stack([np.ones(local.k), offsets[nearest]]) * weights[:, None]
    fit, (squares,), *_ = np.linalg.lstsq(design, values[rows[nearest] + 1] * weights)
    leverage = np.linalg.inv(design.T @ design)[0, 0] * (weights**2).sum()
    variance = squares / (weights**2).sum() * (local.k + leverage) / (local.k - LAGS - 1)
    assert local.fit == pytest.approx(fit, abs=2e-3)
    assert local.spread == pytest.approx(np.sqrt(variance), rel=1e-2)


@pytest.mark.parametrize("length", [600, 5600])
def test_distance_profiles_equal_their_definition(length):
    values = signals.autoregression(length, 1, 0.5)
    profiles = recurrence.Recurrence()
    for block in values.reshape(-1, BLOCK):
        profiles.add(block)
    for view, series, span in ((recurrence.COARSE, values, 3), (4, np.diff(values, 2), 6)):
        fading = (1 - 1 / span) ** np.arange(100)[::-1] / span
        for age in (1, 17, min(length - 200, 4095)):
            expected = fading @ (series[-100:] - series[-100 - age : -age]) ** 2
            assert profiles.distances[view, -1 - age] == pytest.approx(expected, rel=1e-4)


def test_novelty_ranks_are_uniform_while_the_library_grows():
    profiles, ranks = recurrence.Recurrence(), []
    for block in np.random.default_rng(2).normal(size=(700, BLOCK)):
        profiles.add(block)
        ranks.append(profiles.novelty[: recurrence.RANKED].copy())
    for stretch in (ranks[40:300], ranks[300:]):
        assert np.quantile(stretch, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.05)


def test_a_bet_on_a_uniform_rank_is_fair():
    assert np.mean([np.exp(_bet(rank)) for rank in np.linspace(0, 1, 2001)]) == pytest.approx(1, abs=0.01)


def test_ledger_sums_and_measures_serial_dependence():
    scores = np.array([signals.autoregression(8000, 3, 0.0), signals.autoregression(8000, 4, 0.8)])
    book = Ledger(2)
    for start in range(0, 8000, BLOCK):
        book.add(scores[:, start : start + BLOCK].copy())
    for ago in (1, 50, ledger.HORIZON):
        since = book.page(0)[ledger.TOTAL] - book.page(ago)[ledger.TOTAL]
        assert since == pytest.approx(scores[:, -ago * BLOCK :].sum(axis=1))
    # It is the greatest of several estimates, so it errs upwards.
    assert book.page(0)[ledger.LONG] / [1, 1 / 0.2**2] == pytest.approx([1.3, 1.3], abs=0.4)


def test_window_moments_equal_numpys():
    series = 1e6 + np.arange(200) + signals.autoregression(200, 5)
    residuals = series - np.polyval(np.polyfit(np.arange(200), series, 1), np.arange(200))
    lagged = np.array([residuals[2:], residuals[1:-1], residuals[:-2]])
    assert warning._moments(series) == pytest.approx((lagged @ lagged.T / 198)[np.triu_indices(3)])
