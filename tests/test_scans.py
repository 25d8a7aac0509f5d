"""Batch neighbours against brute force, and scans against pyEDM."""

import io

import numpy as np
import pandas as pd
import pyEDM
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edmstream import Report, scan_embedding, scan_horizon, scan_theta
from edmstream.signals import autoregression, henon, logistic, with_noise
from edmstream.space.batch import nearest
from edmstream.space.embedding import Embedding
from tests import naive

TENT = pyEDM.sampleData["TentMapNoise"].iloc[:300]
SPLITS = [
    ({}, {"lib": [1, 300], "pred": [1, 300]}),
    ({"exclusion": 6}, {"lib": [1, 300], "pred": [1, 300], "exclusionRadius": 6}),
    ({"library": slice(20, 150), "origins": slice(170, 280)}, {"lib": [21, 150], "pred": [171, 280]}),
]


def rho(predictions):
    return predictions["Observations"].corr(predictions["Predictions"])


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([12, 90, 700]),
    E=st.integers(1, 5),
    k=st.sampled_from([1, 4, 30]),
    exclusion=st.sampled_from([0, 5, 200]),
    levels=st.sampled_from([1, 2, 9, 10**9]),
    share=st.sampled_from([0, 0.2, 1]),
)
def test_batch_neighbours_equal_brute_force(seed, size, E, k, exclusion, levels, share):
    rng = np.random.default_rng(seed)
    values = 1e6 + rng.integers(0, levels, (2, size)) / 8
    coordinates, weights = [(j % 2, j) for j in range(E)], rng.choice([0, 0.3, 1, 1], E)
    states, rows = naive.states(values, coordinates), np.arange(E - 1, size)
    library, origins = rng.permutation(rows[rng.random(len(rows)) < share]), rows[:: 1 + size // 30]
    found, distances = nearest(values, Embedding(coordinates, weights), library, origins, k, exclusion)
    for origin, ours, lengths in zip(origins, found, distances, strict=True):
        eligible = library[abs(library - origin) > exclusion]
        every, apart = naive.neighbours(states, states[origin], eligible, None, weights)
        order = np.lexsort((every, abs(every - origin), apart))[:k]
        assert ours.tolist() == [*every[order], *[-1] * (k - len(order))]
        assert lengths[: len(order)].tolist() == apart[order].tolist()


@pytest.mark.parametrize(("ours", "theirs"), SPLITS)
class TestEqualsPyEDM:
    def test_embedding(self, ours, theirs):
        for row in scan_embedding(TENT["TentMap"], [1, 2, 5], [1, 3], 2, **ours).table.itertuples():
            expected = pyEDM.Simplex(TENT, "TentMap", "TentMap", E=row.E, tau=-row.tau, Tp=2, **theirs)
            assert row.rho == pytest.approx(rho(expected), abs=1e-7)

    def test_horizon(self, ours, theirs):
        for row in scan_horizon(TENT["TentMap"], 2, 1, [1, 2, 9], **ours).table.itertuples():
            expected = pyEDM.Simplex(TENT, "TentMap", "TentMap", E=2, Tp=row.horizon, **theirs)
            assert row.rho == pytest.approx(rho(expected), abs=1e-7)

    @pytest.mark.filterwarnings("ignore:SMap")
    @pytest.mark.parametrize("k", [None, 40])
    def test_theta(self, ours, theirs, k):
        # From outside its library, pyEDM drops the farthest of the 128 states.
        k = k or (127 if "library" in ours else None)
        for row in scan_theta(TENT["TentMap"], 2, 1, [0, 4], k=k, surrogates=0, **ours).table.itertuples():
            expected = pyEDM.SMap(TENT, "TentMap", "TentMap", E=2, theta=row.theta, knn=k or 0, **theirs)
            assert row.rho == pytest.approx(rho(expected["predictions"]), abs=1e-7)


def test_skill_decays_for_chaos_and_holds_for_a_noisy_cycle():
    assert "decays" in scan_horizon(logistic(500), E=2).verdict
    assert "holds" in scan_horizon(with_noise(np.sin(np.arange(500) / 2), 0.3), E=6).verdict
    assert "noise" in scan_horizon(np.random.default_rng(0).normal(size=500)).verdict


def test_only_chaos_is_found_nonlinear():
    chaos = scan_theta(with_noise(henon(200), 0.2), E=2, surrogates=39)
    assert chaos.p_value <= 0.05 and chaos.best["theta"] > 0 and "are nonlinear" in chaos.verdict
    linear = [autoregression(120, seed) for seed in range(20)]
    assert sum(scan_theta(each, 2, theta=0, surrogates=19).p_value <= 0.05 for each in linear) <= 3
    assert scan_theta(np.sin(np.arange(200) / 3), surrogates=19).p_value > 0.05


@pytest.mark.parametrize("change", [lambda y: y + 1e6, lambda y: y * 1e-9, list, pd.DataFrame])
def test_units_and_containers_do_not_matter(change):
    y = henon(300)
    assert scan_embedding(change(y)).table["rho"].tolist() == pytest.approx(scan_embedding(y).table["rho"])


def test_gaps_in_time_and_absurd_readings_are_missing():
    y, lost = henon(400), [100, 101, 102, 250]
    expected = scan_horizon(np.where(np.isin(np.arange(400), lost), np.nan, y)).table
    series = pd.Series(y, pd.date_range("2024", periods=400, freq="h"))
    pd.testing.assert_frame_equal(scan_horizon(series.drop(series.index[lost])).table, expected)
    mistyped = series.set_axis(series.index.where(np.arange(400) != 30, series.index[29]))
    pd.testing.assert_frame_equal(scan_horizon(mistyped).table, scan_horizon(y).table)
    y[lost] = [np.inf, 9.9e37, np.nan, 1e12]
    pd.testing.assert_frame_equal(scan_horizon(y).table, expected)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: scan_embedding([5] * 50), "constant"),
        (lambda: scan_embedding([1, 2, 3]), "3 readings"),
        (lambda: scan_embedding(henon(50), E=0), "E must be"),
        (lambda: scan_embedding(henon(50), tau=-1), "tau must be"),
        (lambda: scan_embedding(henon(50), E=60), "too few"),
        (lambda: scan_embedding(henon(50), library=[1, 20]), "slices"),
        (lambda: scan_horizon(henon(50), exclusion=100), "too few"),
        (lambda: scan_theta(henon(50), theta=-1), "theta must be"),
        (lambda: scan_theta(pd.DataFrame({"a": henon(50), "b": henon(50)})), "one column"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_long_series_is_scored_on_a_sample_unless_origins_are_given(monkeypatch):
    series = with_noise(henon(4000), 0.05)
    whole = scan_embedding(series, E=2).table.rho[0]
    monkeypatch.setattr("edmstream.analysis.scans.MOST_SCORED", 1000)
    for scan in (scan_embedding(series, E=2), scan_horizon(series, E=2, horizon=1)):
        assert 0 < abs(scan.table.rho[0] - whole) < 0.003
    assert scan_embedding(series, E=2, origins=slice(None)).table.rho[0] == whole


def test_row_numbers_that_pandas_saved_are_no_channel():
    frame = pd.read_csv(io.StringIO(pd.DataFrame({"flow": henon(60)}).to_csv()))
    assert scan_embedding(frame).best == scan_embedding(frame.flow).best
    assert Report(frame).title == "flow"
