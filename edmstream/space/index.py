"""Exact nearest neighbours among the states of a growing history."""

from functools import cache

import numpy as np

from edmstream.jit import Floats, Ints
from edmstream.space.cells import Cells
from edmstream.space.embedding import Embedding
from edmstream.space.history import LONGEST_GAP, Rows
from edmstream.space.ranking import restart, scan
from edmstream.state import Stateful

INDEX_FROM = 24_000  # a scan of fewer states takes less time than a call to FAISS
BATCH = 256
SLICE = 4096
# Steps that a new or reloaded index scans for: filling the cells costs as much, and it may not last.
GRACE = 2000
UNSETTLED = LONGEST_GAP  # the newest rows stay out of the cells, and may be rewritten freely
_DISTORTION = 1.5


class NeighbourIndex(Stateful):
    """The nearest of the latest `capacity` states, in float64, with ties going to the more recent.

    Older states are held in FAISS cells and the newest few are scanned. When the cells are outgrown they are
    dropped and filled again a slice a step, the scan covering what they lack, so no step pauses for long.
    It covers everything while the library is small, and while the cells prove slower.

    Attributes
    ----------
    query, rows, squares
        After `search`: the state asked about, and its neighbours' rows and squared distances, nearest first.
    """

    _derived = ("query", "rows", "squares", "_cells", "_due")

    def __init__(self, history: Rows, embedding: Embedding, capacity: int | None = None) -> None:
        self.history = history
        self.embedding = embedding
        self.capacity = capacity
        self._derive()

    def _derive(self) -> None:
        self.query: Floats = np.zeros(len(self.embedding))
        self.rows: Ints = np.full(1, -1, np.int64)
        self.squares: Floats = np.zeros(1)
        self._cells: Cells | None = None
        self._due = max(INDEX_FROM, self.history.origin + self.history.size + GRACE)
        if self.capacity is None or self.capacity > INDEX_FROM:
            _compile_cells()

    @property
    def first(self) -> int:
        """The row of the oldest state."""
        span, size, capacity = self.embedding.span, self.history.size, self.capacity
        return size - capacity if capacity and size - capacity > span else span

    def refresh(self, at_once: bool = False) -> None:
        """Index new rows. Call it once a step, or `at_once` after many; answers never depend on it."""
        history = self.history
        stop = history.origin + history.size - UNSETTLED
        if stop < self._due and not at_once:
            return
        self._due = stop + BATCH
        if history.size - self.first < INDEX_FROM + UNSETTLED or not self.embedding.weights.any():
            return
        cells = self._usable_cells()
        if cells is None or stop > cells.limit or cells.stop < history.origin + self.first:
            cells = self._cells = Cells(history, self.embedding, self.first)
        while cells.stop < stop:
            cells.absorb(min(stop, cells.stop + SLICE))
            if not at_once:
                break
        if cells.stop < stop:
            self._due = stop

    def search(
        self, k: int, last: int, query: Floats | None = None, first: int = 0, now: int | None = None
    ) -> int:
        """Find the `k` whole states nearest `query` among rows `first` to `last`, and return how many exist.

        The default query is the state at row `now`, or else the latest. A query with a missing value has no
        neighbours.
        """
        history, embedding = self.history, self.embedding
        if k != len(self.rows):
            self.rows, self.squares = np.full(k, -1, np.int64), np.zeros(k)
        if now is None:
            now = history.size - 1
        if query is not None:
            self.query[:], now = query, -1
        if first < (oldest := self.first):
            first = oldest
        cells = self._cells and self._usable_cells()
        unindexed = cells.stop - history.origin if cells and cells.worth_searching() else 0
        found = restart(
            history.values, embedding.channels, embedding.lags, embedding.weights, self.query, now, first,
            unindexed, last, self.rows, self.squares,
        )  # fmt: skip
        if cells and found >= 0 and first < unindexed:
            found = cells.search(self.query, first, last, self.rows, self.squares)
            if found < 0:
                space = (history.values, embedding.channels, embedding.lags, embedding.weights, self.query)
                found = scan(*space, first, last, self.rows, self.squares)
        return found if found > 0 else 0

    def _usable_cells(self) -> Cells | None:
        cells = self._cells
        if cells and (
            cells.revision != self.history.revision
            or (cells.weights is not self.embedding.weights and cells.reweigh() > _DISTORTION)
        ):
            self._cells = None
        return self._cells


@cache
def _compile_cells() -> None:
    """Run the cells' kernels once at the start, so that compiling them never stalls a running stream."""
    history, embedding = Rows(None), Embedding([(0, 0), (0, 1)])
    for value in range(60):
        history.values[0, history.add_row()] = value
    cells = Cells(history, embedding, 1)
    cells.absorb(history.size)
    cells.search(np.zeros(2), 1, 1, np.full(1, -1), np.zeros(1))
