"""Sums of scores since each possible onset, and how much such sums varied before it."""

import math
from typing import TypeVar

import numpy as np

from edmstream.jit import Floats, Singles, fast_kernel, kernel
from edmstream.state import Stateful

BLOCK = 8  # readings are judged, and onsets placed, this many at a time
HORIZON = 128  # blocks back that an onset may lie
MEMORY = 400  # blocks over which the usual is averaged

KNOWN, MEAN, VARIANCE = range(3)
_SCALES = (2, 8, 32)  # the lengths of the sums whose variance is measured
_LEAST_VARIANCE = 2e-3

_Pages = TypeVar("_Pages", Floats, Singles)


class Ledger(Stateful):
    """Running totals of several scores, one entry a block.

    Attributes
    ----------
    totals
        ``totals[block % len(totals), score]``, as things stood after that many blocks.
    usual
        ``usual[block % len(usual), field, score]``, likewise. The fields are the number of blocks known, the
        mean, and for each of `_SCALES` the variance of a sum, per block. Scores are serially dependent, so
        it is these variances that say how surprising a sum is.
    """

    def __init__(self, scores: int) -> None:
        self.blocks = 0
        self.totals: Floats = np.zeros((1, scores))
        self.usual: Singles = np.zeros((1, VARIANCE + len(_SCALES), scores), np.float32)

    def add(self, scores: Floats) -> None:
        """Enter one block. A NaN counts as that score's mean."""
        self.blocks += 1
        self.totals, self.usual = grown(self.totals, self.blocks), grown(self.usual, self.blocks)
        _enter(scores, self.blocks, self.totals, self.usual)


def grown(pages: _Pages, blocks: int) -> _Pages:
    """`pages` with room for that block's. Once they reach back `HORIZON` blocks, the oldest is reused."""
    if blocks < len(pages) or len(pages) > HORIZON:
        return pages
    spare = np.zeros((min(8, HORIZON + 1 - blocks), *pages.shape[1:]), pages.dtype)
    return np.concatenate([pages, spare])


@kernel
def _enter(scores: Floats, blocks: int, totals: Floats, usual: Singles) -> None:
    pages = len(totals)
    now, before = blocks % pages, (blocks - 1) % pages
    for score in range(len(scores)):
        value, known, mean = scores[score], usual[before, KNOWN, score], usual[before, MEAN, score]
        present = value == value
        known = min(known + present, MEMORY)
        totals[now, score] = totals[before, score] + (value if present else mean)
        usual[now, KNOWN, score] = known
        usual[now, MEAN, score] = mean + (value - mean) / known if present else mean
    for place, scale in enumerate(_SCALES):
        middle, start = (blocks - scale) % pages, (blocks - 2 * scale) % pages
        for score in range(len(scores)):
            variance = usual[before, VARIANCE + place, score]
            count = usual[now, KNOWN, score] - 2 * scale + 1
            if place and count <= scale:  # too few sums this long: go by shorter ones
                variance = usual[now, VARIANCE + place - 1, score]
            elif count > 0 and scores[score] == scores[score]:
                # Differences of adjacent sums need no mean, and a slow wander does not swell them.
                change = totals[now, score] - 2 * totals[middle, score] + totals[start, score]
                variance += (change * change / (2 * scale) - variance) / count
            usual[now, VARIANCE + place, score] = variance


@fast_kernel
def contrast(totals: Floats, usual: Singles, blocks: int, span: int, sizes: Floats, errors: Floats) -> None:
    """How far each score's mean over the last `span` blocks lies from the earlier, and the standard error."""
    now, then = blocks % len(totals), (blocks - span) % len(totals)
    scale = VARIANCE + (span >= 12)
    for score in range(len(sizes)):
        known = usual[then, KNOWN, score]
        variance = (usual[then, scale, score] + usual[then, scale + 1, score]) / 2 + _LEAST_VARIANCE
        size = (totals[now, score] - totals[then, score]) / span - usual[then, MEAN, score]
        sizes[score] = size if known >= 6 else 0.0
        errors[score] = math.sqrt(variance * (1 / span + 1 / (known + 1)))
