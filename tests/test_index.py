"""The index equals brute force, whatever its layout."""

import pickle

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edmstream import lanes
from edmstream.space import cells, index
from edmstream.space.embedding import Embedding
from edmstream.space.history import History
from edmstream.space.index import NeighbourIndex
from edmstream.space.ranking import scan
from tests import naive


@pytest.fixture(autouse=True, scope="module")
def early_cells():
    """Bring FAISS in after a few rows, and never prefer a scan, so that short feeds reach every path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "INDEX_FROM", 30)
        patch.setattr(index, "BATCH", 5)
        patch.setattr(index, "GRACE", 10)
        patch.setattr(index, "UNSETTLED", 1)
        patch.setattr(index, "SLICE", 40)
        for cost in ("_CALL_COST", "_NEIGHBOUR_COST", "_STATE_COST"):
            patch.setattr(cells, cost, 0)
        yield


FEEDS = {
    "noise": lambda rng, n: rng.normal(size=n),
    "smooth": lambda rng, n: np.sin(np.arange(n) * 0.3) + 0.01 * rng.normal(size=n),
    "periodic": lambda rng, n: np.sin(np.arange(n) * np.pi / 5),
    "on/off": lambda rng, n: rng.integers(0, 2, n) * 1.0,
    "integers": lambda rng, n: rng.poisson(4, n) * 1.0,
    "tenths": lambda rng, n: rng.normal(size=n).round(1),
    "walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "ramp": lambda rng, n: np.arange(n) * 1.0,
    "offset": lambda rng, n: np.r_[0, 1e9 + rng.normal(size=n - 1)],
    "tiny": lambda rng, n: 1e-30 * rng.normal(size=n),
    "wakes": lambda rng, n: np.r_[np.full(n // 2, 5.0), rng.normal(size=n - n // 2)],
    "jumps": lambda rng, n: rng.normal(size=n) + 1e9 * (np.arange(n) > n // 2),
    "heavy": lambda rng, n: rng.standard_cauchy(n) ** 3,
}


def brute_force(search, k, last, query=None, first=0):
    history, embedding = search.history, search.embedding
    coordinates = zip(embedding.channels, embedding.lags, strict=True)
    states = naive.states(history.values[:, : history.size], coordinates)
    oldest = max(first, history.size - (search.capacity or history.size))
    query = states[-1] if query is None else query
    return naive.neighbours(states, query, range(oldest, last + 1), k, embedding.weights)


def assert_exact(search, *arguments):
    rows, distances = brute_force(search, *arguments)
    found = search.search(*arguments)
    assert search.rows[:found].tolist() == rows.tolist()
    assert np.sqrt(search.squares[:found]).tolist() == distances.tolist()


@pytest.mark.parametrize("feed", FEEDS)
@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    E=st.integers(1, 6),
    tau=st.integers(1, 3),
    k=st.sampled_from([1, 2, 5, 40]),
    exclusion=st.sampled_from([0, 3, 50]),
    capacity=st.sampled_from([None, 40, 200]),
    missing=st.sampled_from([0, 0.05]),
)
def test_growth_eviction_gaps_and_ties(feed, seed, E, tau, k, exclusion, capacity, missing):
    rng = np.random.default_rng(seed)
    ys = np.where(rng.random(500) < missing, np.nan, FEEDS[feed](rng, 500))
    embedding = Embedding((0, j * tau) for j in range(E))
    history = History(capacity and capacity + embedding.span, embedding.span)
    search = NeighbourIndex(history, embedding, capacity)
    for y in ys:
        history.append(y)
        search.refresh()
        assert_exact(search, k, history.size - 2 - exclusion)


def test_changing_weights_other_queries_and_a_reload():
    rng = np.random.default_rng(0)
    history = History(None)
    search = NeighbourIndex(history, Embedding([(0, 0), (0, 1), (1, 0)]))
    for step in range(1500):
        history.append(rng.normal(), {"b": 1000 * rng.normal()})
        if step % 50 == 0:
            search.embedding.weights = rng.uniform(0.8, 1.2, 3) * [1, 1, 1e-3 * (step % 400 > 0)]
        if step % 700 == 0:
            search = pickle.loads(pickle.dumps(search))
            history = search.history
        search.refresh()
        assert_exact(search, 4, history.size - 1, rng.normal(size=3) * [1, 30, 1000], step // 3)
        assert_exact(search, 4, history.size - 2)


def test_faiss_is_shown_only_a_few_cells():
    history = History(None)
    search = NeighbourIndex(history, Embedding([(0, 0), (0, 1)]))
    for y in np.random.default_rng(0).normal(size=20_000):
        history.append(y)
    search.refresh(at_once=True)
    probes = []
    for y in np.random.default_rng(1).normal(size=300):
        history.append(y)
        search.refresh()
        search.search(3, history.size - 2)
        probes.append((search._cells._chosen[: search._cells._faiss.nprobe] >= 0).sum())
    assert search._cells._faiss.ntotal > 20_000
    assert np.median(probes) < search._cells._faiss.nlist / 20


@pytest.mark.parametrize("feed", FEEDS)
def test_a_long_scan_equals_brute_force(feed):
    rng = np.random.default_rng(0)
    ys = np.where(rng.random(3000) < 0.002, np.nan, FEEDS[feed](rng, 3000))
    for E, k, first in [(1, 1, 0), (3, 47, 2), (9, 5, 101), (26, 47, 25), (4, 700, 3), (2, 8, 2990)]:
        embedding = Embedding([(0, lag) for lag in range(E)], 0.9 ** np.arange(E))
        states = naive.states(ys, [(0, lag) for lag in range(E)])
        query = states[~np.isnan(states).any(axis=1)][-1]
        rows, squares = np.zeros(k, np.int64), np.full(k, np.inf)
        space = (ys[None], embedding.channels, embedding.lags, embedding.weights, query)
        found = scan(*space, first, 2995, rows, squares)
        nearest, distances = naive.neighbours(states, query, range(first, 2996), k, embedding.weights)
        assert rows.tolist() == [*nearest, *[-1] * (k - found)]
        assert np.sqrt(squares[:found]).tolist() == distances.tolist()


def test_cells_rest_while_they_lose_to_a_scan(monkeypatch):
    monkeypatch.setattr(cells, "_CALL_COST", 10_000)
    history = History(None)
    search = NeighbourIndex(history, Embedding([(0, 0), (0, 1)]))
    for y in np.random.default_rng(0).normal(size=400):
        history.append(y)
        search.refresh()
        assert_exact(search, 3, history.size - 2)
    assert not search._cells.worth_searching()


def test_compiled_lanes_do_what_their_python_bodies_say():
    def use(array):
        mixed = (2.0 * lanes.load(array, 3) - 1.0) / (lanes.load(array, 9) + lanes.repeated(0.5))
        mixed *= lanes.load(array, 0)
        lanes.store(array, 12, mixed)
        mask = lanes.within(lanes.load(array, 16), 0.4)
        return lanes.summed(mixed), mask, lanes.bit_count(mask), lanes.bit_count(-1)

    plain = np.random.default_rng(0).random((2, 12))
    plain[1, 10] = np.nan
    compiled = plain.copy()
    assert numba.njit(use)(compiled) == pytest.approx(use(plain))
    np.testing.assert_array_equal(compiled, plain)
