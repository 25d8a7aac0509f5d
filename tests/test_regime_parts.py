"""The watch's kernels against slow, obvious versions."""

import numpy as np
import pytest

from edmstream import signals
from edmstream.regime import ledger, recurrence, texture, verdict, warning
from edmstream.regime.ledger import BLOCK, HORIZON, Ledger
from edmstream.regime.localmap import LAGS, LocalMap, dominant_modulus
from edmstream.regime.signs import OWNERS, Signs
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


def follow(values):
    """The profiles after these readings, and each block's scores."""
    profiles, scores = (
        recurrence.Recurrence(),
        np.empty((len(values) // BLOCK, recurrence.VIEWS, recurrence.SCORES)),
    )
    for block, out in zip(values.reshape(-1, BLOCK), scores, strict=True):
        profiles.add(block, out.ravel())
    return profiles, scores


@pytest.mark.parametrize("length", [600, 3000])
def test_distance_profiles_equal_their_definition(length):
    values = signals.autoregression(length, 1, 0.5)
    profiles, _ = follow(values)
    for view, series, span in ((0, values, 4), (2, np.diff(values), 6)):
        fading = (1 - 1 / span) ** np.arange(100)[::-1] / span
        for age in (1, 17, min(length - 200, recurrence.REACH - 1)):
            expected = fading @ (series[-100:] - series[-100 - age : -age]) ** 2
            assert profiles.distances[view, -1 - age] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("length", [600, 3000])
def test_matches_are_the_best_of_blocks_that_beat_their_neighbours(length):
    profiles, _ = follow(signals.autoregression(length, 2))
    first = max(16, length - recurrence.REACH + BLOCK)
    rows = np.arange(first, length - 2 * BLOCK).reshape(-1, BLOCK)
    distances = profiles.distances[0, rows - length]
    best = np.pad(distances.min(axis=1), 1, constant_values=np.inf)
    dips = np.flatnonzero((best[1:-1] < best[:-2]) & (best[1:-1] < best[2:]))
    chosen = dips[np.argsort(best[dips + 1])[:8]]
    assert (
        profiles.matches[0].tolist() == (length - 1 - rows[chosen, distances[chosen].argmin(axis=1)]).tolist()
    )


def test_votes_and_agreement_are_chance_until_the_rule_changes():
    steps, tallies = np.arange(1600), []
    for size in (0, 0.4):
        change = size * np.sin(steps * np.pi / 2.5) * (steps >= 1200)
        noises = 0.2 * np.random.default_rng(3).normal(size=(12, 1600))
        runs = [follow(np.sin(steps * np.pi / 10) + change + noise) for noise in noises]
        tallies.append(np.mean([profiles.tallies[:, :, 49] for profiles, _ in runs], axis=(0, 1)))
    votes = [tally[recurrence.HITS] / tally[recurrence.EXPECTED] for tally in tallies]
    agreement = [tally[recurrence.AGREEMENT] / np.sqrt(tally[recurrence.SCATTER]) for tally in tallies]
    assert votes[0] == pytest.approx(1, abs=0.2)
    assert votes[1] > 3
    assert abs(agreement[0]) < 1 < 2 < agreement[1]


def test_a_miss_equals_its_definition():
    series, ages = np.random.default_rng(0).normal(size=300).astype(np.float32), np.arange(20, 180, 20)
    steps = np.diff(series, prepend=0)
    followed = steps[np.arange(296, 300)[:, None] - ages]
    squares = (steps[296:] - followed.mean(axis=1)) ** 2
    shares = squares / (squares + len(ages) * followed.var(axis=1))
    scratch = np.zeros(len(ages), np.float32), recurrence.Recurrence().tallies[0]
    assert recurrence._agree(series, 299, 7, ages, *scratch) == pytest.approx(
        6 * np.mean(shares**3), rel=1e-4
    )


def test_the_typical_distance_does_not_fall_as_the_library_grows():
    _, scores = follow(np.random.default_rng(2).normal(size=4000))
    young, old = scores[40:100].mean(axis=(0, 1)), scores[300:].mean(axis=(0, 1))
    assert young[recurrence.TYPICAL] == pytest.approx(old[recurrence.TYPICAL], abs=0.06)
    assert young[recurrence.NEAREST] > old[recurrence.NEAREST] + 0.15


def test_ledger_contrasts_and_measures_serial_dependence():
    scores = np.column_stack([signals.autoregression(2000, 3, 0.0), signals.autoregression(2000, 4, 0.5)])
    book, sizes, errors = Ledger(2), np.empty(2), np.empty(2)
    for row in scores[:300]:
        book.add(row)
    for span in (1, 50, HORIZON):
        ledger.contrast(book.totals, book.usual, book.blocks, span, sizes, errors)
        before, after = scores[: 300 - span], scores[300 - span : 300]
        assert sizes == pytest.approx(after.mean(axis=0) - before.mean(axis=0), abs=1e-5)
    for row in scores[300:]:
        book.add(row)
    ledger.contrast(book.totals, book.usual, book.blocks, 100, sizes, errors)
    assert errors == pytest.approx(np.array([1, 2]) * np.sqrt(1 / 100 + 1 / ledger.MEMORY), rel=0.25)


def test_texture_equals_hotellings_statistic():
    values, span = signals.autoregression(1600, 5, 0.5), 30
    rates = texture.Texture(values[:104])
    for block in values.reshape(-1, BLOCK):
        rates.add(block)
    out = np.empty((1, 4), np.float32)
    rates.compare(np.array([span]), out)

    now, then = (rates.totals[block % len(rates.totals)] for block in (200, 200 - span))
    change = (now - then) / span - (200 * rates.rates[0] - (now - then)) / (200 - span)
    shrinkage = 0.15 * (1 + 2 * texture.PATTERNS / 181) * np.diag(np.diag(rates.covariance) + 1e-3)
    inverse = np.linalg.inv(rates.covariance + shrinkage)
    freedom = np.trace(inverse @ rates.covariance) + 0.1
    statistic = change @ inverse @ change / (1 / span + 1 / (200 - span)) / freedom
    assert out[0, [0, 3]] == pytest.approx(np.log([statistic + 0.3, freedom]), abs=1e-3)
    assert rates.rates[0] == pytest.approx(now / 197, abs=0.02)  # the first three blocks fill the patterns
    assert 0.4 < statistic < 2.5


@pytest.mark.parametrize("seed", range(6))
def test_signs_are_finite_whatever_is_missing(seed):
    rng = np.random.default_rng(seed)
    table = rng.standard_t(1, (4, 1600))
    table[rng.random(table.shape) < (0, 0.1, 0.5, 0.95, 0, 1)[seed]] = np.nan
    table[:, 300 : 300 + 200 * seed] = np.nan
    signs = Signs(1, table[0, :104])
    for block, part in enumerate(np.split(table, 200, axis=1), 1):
        signs.add(part[0].copy(), np.column_stack([part[1], abs(part[2])]), part[3:].copy())
        rows = signs.since(verdict.SPANS[block - verdict.YOUNGEST >= verdict.SPANS])
        assert np.isfinite(rows).all()
    assert rows.shape == (len(verdict.SPANS), len(OWNERS))


def test_the_variance_but_for_a_jump_equals_the_best_splits():
    series = signals.autoregression(100, 6, 0.5) + 5 * (np.arange(100) > 70)
    splits = [at * series[:at].var() + (100 - at) * series[at:].var() for at in range(1, 100)]
    assert warning._unexplained_variance(series, np.zeros(0)) == pytest.approx(min(splits) / 100)


def test_a_sustained_cycle_is_told_from_a_resonance():
    resonance = signals.autoregression(2000, 0, 1.6, -0.9)
    assert not len(warning._sustained_cycles(resonance))
    forced = resonance + 3 * np.sin(np.arange(2000) * np.pi / 12)
    assert 1 / warning._sustained_cycles(forced) == pytest.approx([24], abs=0.2)
    assert not len(warning._sustained_cycles(np.full(200, np.nan)))


def test_window_moments_equal_numpys():
    series = 1e6 + np.arange(200) + signals.autoregression(200, 5)
    residuals = series - np.polyval(np.polyfit(np.arange(200), series, 1), np.arange(200))
    lagged = np.array([residuals[2:], residuals[1:-1], residuals[:-2]])
    assert warning._moments(series) == pytest.approx((lagged @ lagged.T / 198)[np.triu_indices(3)])
