"""The evidence, gathered row by row, that one regime has ended."""

import math

import numpy as np

from edmstream.jit import Floats, Ints
from edmstream.regime import scores, verdict
from edmstream.regime.ledger import BLOCK, HORIZON, MEAN, TOTAL, Ledger
from edmstream.regime.localmap import LocalMap
from edmstream.regime.recurrence import Recurrence
from edmstream.space.history import Rows, robust_spread
from edmstream.state import Stateful

_FIRST_SCORED = 100  # until a regime is this old, the local map borrows from the one before
_DRIFT_BLOCKS = 8
_CERTAIN = 100.0


class Evidence(Stateful):
    """Reads a history from the row named `start` (its origin included), and weighs it once a block.

    Attributes
    ----------
    stop
        The name of the next row to read.
    span, strength
        How many blocks ago a shift is best supported, and by how much evidence.
    table
        ``table[span]`` holds each signal's evidence for an onset that many blocks ago.
    """

    _derived = ("table",)

    def __init__(self, history: Rows, start: int, others: list[int], scales: list[float], enabled: Floats):
        self.history = history
        self.start = self.stop = start
        self.others: Ints = np.array(others, np.int64)
        self.enabled = enabled
        self.map = LocalMap(history, others, scales)
        self.span, self.strength = 0, -math.inf
        self._recurrence = Recurrence()
        self._scores = scores.Scores(len(others))
        self._ledger = Ledger(len(self._scores.block))
        self._errors: list[tuple[float, float]] = []
        self._centre = self._unit = 0.0
        self._departure = 0
        self._derive()

    def _derive(self) -> None:
        self.table: Floats = np.zeros((HORIZON + 1, 5))

    def step(self, value: float) -> bool:
        """Read the next row, whose target is `value`, and say whether the evidence was weighed afresh."""
        local, age = self.map, self.stop - self.start
        self._errors.append((value - local.fit.item(0) if age >= _FIRST_SCORED else math.nan, local.spread))
        local.fit_at(self.stop - self.history.origin, age)
        self.stop += 1
        if len(self._errors) % BLOCK or not (self._unit or self._find_unit()):
            return False
        while self._errors:
            self._enter(self.stop - self.history.origin - len(self._errors), np.array(self._errors[:BLOCK]))
            del self._errors[:BLOCK]
        ledger, votes = self._ledger, self._recurrence.votes
        self.span = verdict.weigh(ledger.pages, ledger.known, ledger.blocks, votes, self.enabled, self.table)
        if self._departure and self.stop - self._departure >= verdict.SHORTEST * BLOCK:
            self.span = min((self.stop - self._departure) // BLOCK, HORIZON)
            self.table[self.span] = (0.0, 0.0, _CERTAIN, _CERTAIN, 0.0)
        self.strength = self.table.item(self.span, verdict.SUM) + self.table.item(self.span, verdict.PRIOR)
        return True

    def depart(self) -> None:
        """Note that the next rows stay far outside the range of all before, which settles the matter."""
        if self._ledger.blocks >= verdict.YOUNGEST and self.enabled[verdict.RECURRENCE]:
            self._departure = self._departure or self.stop

    def onset(self) -> int:
        """The name of the row in which the shift most likely began."""
        if self._departure:
            return self._departure
        sums, priors = self.table[1:, verdict.SUM], self.table[1:, verdict.PRIOR]
        # Chance evidence from before the onset piles up with the span, so longer ones are marked down.
        marked = sums - 1.5 * np.log(np.arange(1, HORIZON + 1))
        span = 1 + int(np.argmax(np.where(sums + priors > self.strength - 3, marked, -np.inf)))
        return self.stop - span * BLOCK

    def drift(self) -> float:
        """The largest excess correlation of the reference map's latest errors with a coordinate."""
        ledger = self._ledger
        if ledger.known.item(scores.BIAS) < 2 * _DRIFT_BLOCKS:
            return math.nan
        now, then = ledger.page(0)[:, scores.DRIFT :], ledger.page(_DRIFT_BLOCKS)[:, scores.DRIFT :]
        means = (now[TOTAL] - then[TOTAL]) / (_DRIFT_BLOCKS * BLOCK) - then[MEAN]
        return float(max(map(abs, means.tolist())))

    def slope_changes(self) -> list[float]:
        """Signed evidence that the slope on the target's past, then on each other channel, has changed."""
        ledger, span = self._ledger, self.span
        changes = [
            verdict.slope_change(ledger.page(0), ledger.page(span), ledger.known, coordinate, span, False)
            for coordinate in range(scores.OWN_COORDINATES + len(self.others))
        ]
        return [max(changes[: scores.OWN_COORDINATES], key=abs), *changes[scores.OWN_COORDINATES :]]

    def _find_unit(self) -> bool:
        """Fix the regime's units from its first readings that vary."""
        if len(self._errors) < _FIRST_SCORED:
            return False
        stop = self.stop - self.history.origin
        first = self.history.values[0, stop - len(self._errors) : stop]
        ordered = np.sort(first[first == first])
        self._unit = robust_spread(ordered)
        if not self._unit:
            del self._errors[:BLOCK]
            return False
        self._centre = float(ordered[len(ordered) // 2])
        return True

    def _enter(self, row: int, errors: Floats) -> None:
        values = self.history.values
        readings = scores.standardise(values[0, row:], errors, self._centre, self._unit, self._scores.count)
        self._recurrence.add(readings)
        self._scores.add(readings, errors, self._recurrence.novelty, values, self.others, row)
        self._ledger.add(self._scores.block)
