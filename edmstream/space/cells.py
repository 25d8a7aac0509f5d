"""A FAISS inverted file over a run of rows, searched only in the cells that can hold a neighbour.

FAISS works in float32 on centred, scaled coordinates and only proposes candidates. They are ranked again in
float64, and the search widens until nothing unseen can be nearer, so no answer depends on the layout.
"""

import math

import faiss
import numpy as np
from numpy.typing import NDArray

from edmstream.jit import Floats, Ints, Singles, kernel
from edmstream.space.centroids import CLIP, PADDING, assign, choose, widened
from edmstream.space.embedding import Embedding, squared_distance
from edmstream.space.history import Rows
from edmstream.space.ranking import filled, offer

Links = NDArray[np.int32]

_CELLS_PER_ROOT = 1.5
_GROWTH = 1.5
_WIDEST = 512  # spare candidates beyond which a scan is quicker

# Costs, in rows scanned: of a call to FAISS, of each neighbour asked for, and of each state in its cells.
_CALL_COST, _NEIGHBOUR_COST, _STATE_COST = 12_000, 350, 14
_PATIENCE = 16.0  # scans' worth of time that the cells may lose before they rest
_REST = 1000  # searches


class Cells:
    """The distinct states among rows `start` to `stop` (counted for good), each in its nearest cell.

    A state's FAISS id is its slot in a hash table, which holds its latest row; `_earlier` links each row to
    the occurrence before it. So an on/off feed fills no cell, and ties come out most recent first.
    """

    def __init__(self, history: Rows, embedding: Embedding, first: int) -> None:
        count, dimensions = history.size - first, len(embedding)
        self.start = self.stop = history.origin + first
        self.limit = self.start + int(_GROWTH * count)
        self.revision = history.revision
        self._history, self._embedding = history, embedding
        self._latest: Links = np.full(2 * count, -1, np.int32)
        self._earlier: Links = np.empty(self.limit - self.start, np.int32)

        picks = np.random.default_rng(0).integers(first, history.size, int(_CELLS_PER_ROOT * count**0.5))
        sample = embedding.states(history.values, picks)
        sample = np.unique(sample[~np.isnan(sample).any(axis=1)], axis=0)
        sample = sample if len(sample) else np.zeros((1, dimensions))
        centre = np.median(sample, axis=0)
        unit = float(np.median(np.abs(sample - centre) @ embedding.weights)) or 1.0
        self._frame = np.array([centre, embedding.weights / unit])
        self._centroids = np.clip((sample - centre) * self._frame[1], -CLIP, CLIP).T.copy()
        self._radii = np.zeros(len(sample))
        self._counts = np.zeros(len(sample), np.int64)
        self.reweigh()

        # Cells are always named to FAISS, so its own quantizer stays empty.
        self._faiss = faiss.IndexIVFFlat(faiss.IndexFlatL2(dimensions), dimensions, len(sample))
        self._faiss.is_trained = True
        self._point: Singles = np.zeros(dimensions, np.float32)
        self._chosen: Ints = np.zeros(len(sample), np.int64)
        self._unused: Singles = np.zeros(len(sample), np.float32)
        self._reach = 1.0
        self._spare = 2
        self._probes = 1
        self._successes = self._resting = 0
        self._credit = _PATIENCE
        self._allocate(0)

    def reweigh(self) -> float:
        """Take the embedding's present weights. Returns how unevenly they have moved, 1 being not at all."""
        self.weights = self._embedding.weights
        frozen = self._frame[1]
        ratios = self.weights[frozen > 0] / frozen[frozen > 0]
        self._stretch = float(ratios.min())  # a true distance is at least this times one in the cells
        if not self._stretch or self.weights[frozen == 0].any():
            return math.inf
        return float(ratios.max()) / self._stretch

    def absorb(self, stop: int) -> None:
        """Add the rows before `stop`."""
        history, embedding, count = self._history, self._embedding, stop - self.stop
        points = np.empty((count, len(embedding)), np.float32)
        ids, cells = np.empty(count, np.int64), np.empty(count, np.int64)
        states = np.ascontiguousarray(
            embedding.states(history.values, np.arange(self.stop, stop) - history.origin)
        )
        count = _link(
            history.values, embedding.channels, embedding.lags, states, states.view(np.uint64),
            self.stop - self.start, self.start - history.origin, self._latest, self._earlier, ids,
        )  # fmt: skip
        assign(states[:count], self._frame, self._centroids, self._radii, self._counts, points, cells)
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # waking every core costs more than the work
        try:
            self._faiss.add_core(count, faiss.swig_ptr(points), faiss.swig_ptr(ids), faiss.swig_ptr(cells))
        finally:
            faiss.omp_set_num_threads(threads)
        self.stop = stop

    def worth_searching(self) -> bool:
        """Whether to use the cells now. They rest for a while when scans would have been quicker."""
        self._resting -= 1
        return self._resting < 0

    def search(self, query: Floats, first: int, last: int, rows: Ints, squares: Floats) -> int:
        """Offer the nearest states to a ranking, and return its length; -1 if a scan would be quicker."""
        history, embedding = self._history, self._embedding
        size, reach, found, cost = self.stop - self.start, self._reach, -1, 0
        while found < 0 and self._spare <= _WIDEST:
            probes, states, unprobed, rounding = choose(
                query, self._frame, self._centroids, self._radii, self._counts, squares, self._stretch,
                reach, self._point, self._chosen,
            )  # fmt: skip
            if _STATE_COST * states > size:
                self._reach *= 0.99
                break
            width = len(rows) + self._spare
            cost += _CALL_COST + _NEIGHBOUR_COST * width + _STATE_COST * states
            self._propose(probes, width)
            length, radius = _rank(
                history.values, embedding.channels, embedding.lags, self.weights, query, self._ids,
                self._near, width, self._latest, self._earlier, self.start - history.origin, first, last,
                self._stretch, rounding, rows, squares,
            )  # fmt: skip
            if length < 0:
                self._spare = 2 * self._spare + len(rows) // 8
            elif radius >= unprobed and unprobed < math.inf:
                self._reach, reach = self._reach * 1.1, math.inf
            else:
                # Both guesses shrink until they are sometimes too small, which costs a second pass.
                self._reach = max(self._reach * 0.995, 1e-3)
                self._successes += 1
                if self._successes % 16 == 0 and self._spare > 2:
                    self._spare -= 1 + self._spare // 16
                found = length
        if self._spare > _WIDEST:
            self._spare -= 8
        self._credit += 1 - (cost if found >= 0 else cost + size + _CALL_COST // 2) / size
        if self._credit < 0:
            self._credit, self._resting = _PATIENCE / 2, _REST
        elif self._credit > _PATIENCE:
            self._credit = _PATIENCE
        return found

    def _propose(self, probes: int, width: int) -> None:
        """Have FAISS find `width` candidates in the first `probes` chosen cells."""
        if width > len(self._ids):
            self._allocate(2 * width)
        if not probes <= self._probes <= 2 * probes + PADDING:
            self._faiss.nprobe = self._probes = min(probes + PADDING // 2, len(self._chosen))
        point, chosen, unused, near, ids = self._pointers
        self._faiss.search_preassigned_c(1, point, width, chosen, unused, near, ids, False)

    def _allocate(self, width: int) -> None:
        self._near: Singles = np.zeros(width + 1, np.float32)
        self._ids: Ints = np.zeros(width + 1, np.int64)
        arrays = (self._point, self._chosen, self._unused, self._near, self._ids)
        self._pointers = [faiss.swig_ptr(array) for array in arrays]


@kernel
def _link(
    values: Floats,
    channels: Ints,
    lags: Ints,
    states: Floats,
    bits: NDArray[np.uint64],
    first: int,
    offset: int,
    latest: Links,
    earlier: Links,
    ids: Ints,
) -> int:
    """Chain each whole state to its last occurrence. Moves the new ones to the front, and counts them."""
    new = 0
    for i in range(len(states)):
        code, whole = np.uint64(0), True
        for j in range(len(lags)):
            whole &= states[i, j] == states[i, j]
            code = (code ^ bits[i, j]) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        if not whole:
            continue
        slot = np.int64(code % np.uint64(len(latest)))
        while latest[slot] >= 0:
            row, same = latest[slot] + offset, True
            for j in range(len(lags)):
                same = same and row >= lags[j] and values[channels[j], row - lags[j]] == states[i, j]
            if same:
                break
            slot = (slot + 1) % len(latest)
        if latest[slot] < 0:
            for j in range(len(lags)):
                states[new, j] = states[i, j]
            ids[new] = slot
            new += 1
        earlier[first + i] = latest[slot]
        latest[slot] = first + i
    return new


@kernel
def _rank(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    query: Floats,
    ids: Ints,
    near: Singles,
    width: int,
    latest: Links,
    earlier: Links,
    offset: int,
    first: int,
    last: int,
    stretch: float,
    rounding: float,
    rows: Ints,
    squares: Floats,
) -> tuple[int, float]:
    """Offer FAISS's candidates until the rest are too far.

    Returns the ranking's length, or -1 if the candidates ran out first, and the radius in the cells beyond
    which nothing can enter.
    """
    needed = 0
    while needed < width and ids[needed] >= 0:
        if math.sqrt(near[needed]) > widened(squares[-1], stretch, rounding):
            break
        link = latest[ids[needed]]
        if link + offset >= first:
            square = squared_distance(values, channels, lags, weights, query, link + offset)
            while link >= 0 and link + offset >= first:
                if link + offset <= last and not offer(rows, squares, link + offset, square):
                    break
                link = earlier[link]
        needed += 1
    return filled(rows) if needed < width else -1, widened(squares[-1], stretch, rounding)
