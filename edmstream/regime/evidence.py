"""The evidence, gathered row by row, that one regime has ended."""

import math

import numpy as np

from edmstream.jit import Floats, Ints, Singles
from edmstream.regime import scores, verdict
from edmstream.regime.ledger import BLOCK, HORIZON
from edmstream.regime.localmap import LocalMap
from edmstream.regime.signs import SIGNALS, Signs
from edmstream.space.history import Rows, robust_spread
from edmstream.state import Stateful

_FIRST_SCORED = 100  # until a regime is this old, the local map borrows from the one before
_OPENING = 104  # readings that set a regime's units
_DRIFT_BLOCKS = 8
_CERTAIN = 100.0


class Evidence(Stateful):
    """Reads a history from the row named `start` (its origin included), and scores it once a block.

    Attributes
    ----------
    stop
        The name of the next row to read.
    enabled
        Whether each of `SIGNALS` counts.
    signs
        Made only once the regime is old enough to end, which keeps young streams small.
    """

    signs: Signs
    _derived = ("_mask",)

    def __init__(
        self, history: Rows, start: int, others: list[int], scales: list[float], enabled: list[bool]
    ):
        self.history = history
        self.start = self.stop = start
        self.others: Ints = np.array(others, np.int64)
        self.enabled = enabled
        self.map = LocalMap(history, others, scales)
        self._blocks = 0
        self._errors: list[tuple[float, float]] = []
        self._centre = self._unit = 0.0
        self._departure = 0
        self._derive()

    def _derive(self) -> None:
        self._mask = verdict.mask(self.enabled)

    @property
    def longest(self) -> int:
        """The most blocks ago that a shift may have begun."""
        return min(self._blocks - verdict.YOUNGEST, HORIZON)

    def step(self, value: float) -> bool:
        """Read the next row, whose target is `value`, and say whether that completed a block."""
        local, age = self.map, self.stop - self.start
        self._errors.append((value - local.fit.item(0) if age >= _FIRST_SCORED else math.nan, local.spread))
        local.fit_at(self.stop - self.history.origin, age)
        self.stop += 1
        if len(self._errors) % BLOCK or not (self._unit or self._find_unit()):
            return False
        while self._errors:
            self._enter(self.stop - self.history.origin - len(self._errors), np.array(self._errors[:BLOCK]))
            del self._errors[:BLOCK]
        return True

    def read_until(self, stop: int) -> None:
        """Read on to the row before the one named `stop`."""
        origin = self.history.origin
        for value in self.history.values[0, self.stop - origin : stop - origin].tolist():
            self.step(value)

    def depart(self) -> None:
        """Note that the next rows stay far outside the range of all before, which settles the matter."""
        if self.longest >= 0 and self.enabled[SIGNALS.index("recurrence")]:
            self._departure = self._departure or self.stop

    def weigh(self, spans: Ints) -> Singles:
        """The evidence for a shift that many blocks ago."""
        return verdict.evidence(self.signs.since(spans) * self._mask)

    def strength(self) -> float:
        """The evidence for a shift at any recent onset."""
        if self._departure:
            return _CERTAIN if self.stop - self._departure >= verdict.SHORTEST * BLOCK else -math.inf
        spans = verdict.SPANS if self.longest == HORIZON else verdict.SPANS[self.longest >= verdict.SPANS]
        return float(np.logaddexp.reduce(self.weigh(spans))) if len(spans) else -math.inf

    def onset(self) -> int:
        """The name of the row in which the shift began: as likely earlier as later."""
        if self._departure:
            return self._departure
        spans = np.arange(verdict.SHORTEST, self.longest + 1)
        evidence = self.weigh(spans)
        # The odds are per step of `SPANS`, which widen, and fitting favours long spans so as to miss less.
        chances = np.cumsum(np.exp(evidence - evidence.max()) / spans**1.5)
        return self.stop - BLOCK * int(spans[np.searchsorted(chances, chances[-1] / 2)])

    def shares(self, onset: int) -> dict[str, float]:
        """Each signal's share of the evidence for a shift in the row named `onset`."""
        if self._departure:
            return {name: float(name == "recurrence") for name in SIGNALS}
        signs = self.signs.since(np.array([self._span(onset)])) * self._mask
        return dict(zip(SIGNALS, verdict.shares(signs), strict=True))

    def drift(self) -> float:
        """The largest excess correlation of the reference map's latest errors with a coordinate."""
        if self.longest < _DRIFT_BLOCKS:
            return math.nan
        return float(max(map(abs, self.signs.slope_changes(_DRIFT_BLOCKS)[0].tolist())))

    def slope_changes(self, onset: int) -> list[float]:
        """The z-score of a change in the slope on the target's past, then on each other channel."""
        changes = np.divide(*self.signs.slope_changes(self._span(onset))).tolist()
        return [max(changes[: scores.OWN_COORDINATES], key=abs), *changes[scores.OWN_COORDINATES :]]

    def _span(self, onset: int) -> int:
        return min((self.stop - onset) // BLOCK, HORIZON)

    def _find_unit(self) -> bool:
        """Fix the regime's units from its first readings that vary."""
        if len(self._errors) < verdict.YOUNGEST * BLOCK:
            return False
        stop = self.stop - self.history.origin
        first = self.history.values[0, stop - len(self._errors) : stop][:_OPENING]
        ordered = np.sort(first[first == first])
        self._unit = robust_spread(ordered)
        if not self._unit:
            del self._errors[:BLOCK]
            return False
        self._centre = float(ordered[len(ordered) // 2])
        self.signs = Signs(len(self.others), (first - self._centre) / self._unit)
        return True

    def _enter(self, row: int, errors: Floats) -> None:
        values, count = self.history.values, self._blocks * BLOCK
        readings = scores.standardise(values[0, row:], errors, self._centre, self._unit, count)
        self.signs.add(readings, errors, values[:, row : row + BLOCK].take(self.others, axis=0))
        self._blocks += 1
