"""Texture: how often each of many short patterns appears in the readings, compared as one vector.

The patterns are random, as in ROCKET (Dempster, Petitjean and Webb 2020). Hotelling's statistic compares
their rates, so it discounts the directions in which this stream's cycles always vary.
"""

import math
import random

import numpy as np

from edmstream.jit import Floats, Ints, Singles, fast_kernel
from edmstream.regime.ledger import BLOCK, MEMORY, grown
from edmstream.state import Stateful

PATTERNS = 48

_TAPS, _REACH = 7, 24
_SCALE = 8  # blocks in the sums whose covariance is measured
_INVERT_EVERY = 4
_RATE, _SIZE, _SEEN = range(3)


def _draw_patterns() -> tuple[Floats, Ints, Floats]:
    """Each pattern's taps, their spacing, and its bar. The fitted weights depend on these very numbers."""
    draw = random.Random(0).random  # unlike NumPy's generators, this is promised never to change
    taps = np.zeros((PATTERNS, _TAPS))
    for pattern in range(PATTERNS):
        length, order = 3 + int(5 * draw()), 2 if draw() < 0.3 else pattern % 2
        shape = np.diff(np.pad([draw() - 0.5 for _ in range(length - order)], order), order)
        taps[pattern, :length] = shape - shape.mean()
    spacings = np.array([1, 1, 2, 1, 3, 4])[np.arange(PATTERNS) // 2 % 6]
    return taps, spacings, np.array([2.8 * (draw() - 0.5) for _ in range(PATTERNS)])


_SHAPES, _SPACINGS, _BARS = _draw_patterns()


class Texture(Stateful):
    """The rates of the patterns in one regime, and how they vary together.

    `opening` holds the regime's first readings, which set how strong each pattern must be to count.

    Attributes
    ----------
    totals
        ``totals[block % len(totals), pattern]``, as things stood after that many blocks.
    rates
        Each pattern's mean rate, its usual strength, and the number of readings it was looked for in.
    precision
        The inverse of `covariance`, drawn towards its diagonal. The last row holds one over the diagonal.
    """

    def __init__(self, opening: Floats) -> None:
        self.blocks = 0
        self.recent: Floats = np.full(_REACH + BLOCK, np.nan)
        self.totals: Floats = np.zeros((1, PATTERNS))
        self.rates: Floats = np.zeros((3, PATTERNS))
        self.covariance: Singles = np.zeros((PATTERNS, PATTERNS), np.float32)
        self.precision: Singles = np.zeros((PATTERNS + 1, PATTERNS), np.float32)
        self.freedom = 1.0
        rows = np.arange(_REACH, len(opening))[:, None, None] - np.outer(_SPACINGS, np.arange(_TAPS))
        strengths = np.abs((opening[rows] * _SHAPES).sum(axis=2))
        self.rates[_SIZE] = (np.nansum(strengths, axis=0) + 0.01) / (np.isfinite(strengths).sum(axis=0) + 0.1)

    def add(self, readings: Floats) -> None:
        """Take one block of readings."""
        self.blocks += 1
        self.totals = grown(self.totals, self.blocks)
        _count(readings, self.blocks, self.recent, self.rates, self.totals)
        sums = min(self.blocks - 2 * _SCALE - 3, MEMORY)
        if sums > 0:
            _covary(self.totals, self.blocks, 1 / sums, self.covariance)
            if self.blocks % _INVERT_EVERY == 0:
                self.freedom = _invert(self.covariance, 0.15 * (1 + 2 * PATTERNS / sums), self.precision)

    def compare(self, spans: Ints, out: Singles) -> None:
        """Fill each span's row of `out`: Hotelling's statistic, its diagonal form, the size, the freedom."""
        _compare(self.totals, self.blocks, self.rates[_RATE], self.precision, self.freedom, spans, out)


@fast_kernel
def _count(readings: Floats, blocks: int, recent: Floats, rates: Floats, totals: Floats) -> None:
    for i in range(len(recent)):
        recent[i] = recent[i + BLOCK] if i < _REACH else readings[i - _REACH]
    for pattern in range(PATTERNS):
        rate, total, known = rates[_RATE, pattern], 0.0, 0  # a missing reading counts as the mean rate
        for row in range(_REACH, _REACH + BLOCK):
            response = 0.0
            for tap in range(_TAPS):
                response += _SHAPES[pattern, tap] * recent[row - tap * _SPACINGS[pattern]]
            if response == response:
                total += min(max(2 * (response / rates[_SIZE, pattern] - _BARS[pattern]), -1.0), 1.0) - rate
                known += 1
        totals[blocks % len(totals), pattern] = (
            totals[(blocks - 1) % len(totals), pattern] + rate + total / BLOCK
        )
        rates[_SEEN, pattern] += known
        rates[_RATE, pattern] += total / min(max(rates[_SEEN, pattern], 1), MEMORY * BLOCK)


@fast_kernel
def _covary(totals: Floats, blocks: int, rate: float, covariance: Singles) -> None:
    pages, change = len(totals), np.empty(PATTERNS, np.float32)
    now, middle, start = blocks % pages, (blocks - _SCALE) % pages, (blocks - 2 * _SCALE) % pages
    for j in range(PATTERNS):
        change[j] = (totals[now, j] - 2 * totals[middle, j] + totals[start, j]) / math.sqrt(2 * _SCALE)
    for i in range(PATTERNS):
        for j in range(PATTERNS):
            covariance[i, j] += np.float32(rate) * (change[i] * change[j] - covariance[i, j])


@fast_kernel
def _invert(covariance: Singles, shrinkage: float, precision: Singles) -> float:
    """Gauss-Jordan elimination, which needs no pivoting here. Returns the effective degrees of freedom."""
    pivot_row = np.empty(PATTERNS, np.float32)
    for i in range(PATTERNS):
        for j in range(PATTERNS):
            precision[i, j] = covariance[i, j]
        precision[PATTERNS, i] = 1 / (covariance[i, i] + 1e-3)
        precision[i, i] += shrinkage / precision[PATTERNS, i]
    for pivot in range(PATTERNS):
        reciprocal = np.float32(1) / precision[pivot, pivot]
        precision[pivot, pivot] = 1
        for j in range(PATTERNS):
            pivot_row[j] = precision[pivot, j] * reciprocal
        for i in range(PATTERNS):
            factor = precision[i, pivot]
            precision[i, pivot] = 0
            for j in range(PATTERNS):
                precision[i, j] -= factor * pivot_row[j]
        for j in range(PATTERNS):
            precision[pivot, j] = pivot_row[j]
    freedom = PATTERNS + 0.1
    for i in range(PATTERNS):
        freedom -= shrinkage * precision[i, i] / precision[PATTERNS, i]
    return freedom


@fast_kernel
def _compare(
    totals: Floats, blocks: int, rates: Floats, precision: Singles, freedom: float, spans: Ints, out: Singles
) -> None:
    known, change = min(blocks, MEMORY), np.empty(PATTERNS, np.float32)
    for row, span in enumerate(spans):
        now, then = blocks % len(totals), (blocks - span) % len(totals)
        for j in range(PATTERNS):
            change[j] = (totals[now, j] - totals[then, j]) / span - rates[j]
        joint = apart = size = np.float32(0)
        for i in range(PATTERNS):
            apart += change[i] * change[i] * precision[PATTERNS, i]
            size += change[i] * change[i]
            for j in range(PATTERNS):
                joint += change[i] * precision[i, j] * change[j]
        dilution = known / (known - span)  # the mean rates include the span
        out[row, 0] = math.log(joint * span * dilution / freedom + 0.3)
        out[row, 1] = math.log(apart * span * dilution / PATTERNS + 0.3)
        out[row, 2] = math.log(size * dilution**2 / PATTERNS * 100 + 0.1)
        out[row, 3] = math.log(freedom)
