"""Sums of bounded scores since each possible onset, and how much such sums varied before it."""

import numpy as np

from edmstream.jit import Floats, kernel
from edmstream.state import Stateful

BLOCK = 8  # readings are judged, and onsets placed, this many at a time
HORIZON = 128  # blocks back that an onset may lie

TOTAL, MEAN, SHORT, LONG, SLOWEST = range(5)
_SCALES = 6  # variances are measured on sums of 1, 2, 4 ... 32 blocks
_MEMORY = 400


class Ledger(Stateful):
    """Running totals of several scores, one entry a block.

    Attributes
    ----------
    pages
        ``pages[block % len(pages), field, score]``, as things stood after that many blocks. The fields are
        the total, the mean a reading, and the long-run variance a reading: the greatest over short spans, the
        greatest over all, and that over the longest. Scores are serially dependent, so it is this variance
        that says how surprising a sum is.
    """

    def __init__(self, scores: int) -> None:
        self.blocks = 0
        self.pages: Floats = np.zeros((1, 5, scores))
        self.known: Floats = np.zeros(scores)
        self.moments: Floats = np.zeros((scores, _SCALES, 2))

    def add(self, scores: Floats) -> None:
        """Enter one block, ``scores[score, reading]``. A NaN counts as that score's mean."""
        self.blocks += 1
        if self.blocks == len(self.pages) <= HORIZON:
            self.pages = np.pad(self.pages, ((0, min(8, HORIZON + 1 - self.blocks)), (0, 0), (0, 0)))
        _enter(scores, self.blocks, self.pages, self.known, self.moments)

    def page(self, ago: int) -> Floats:
        """The page of that many blocks ago, at most `HORIZON`."""
        page: Floats = self.pages[(self.blocks - ago) % len(self.pages)]
        return page


@kernel
def _enter(scores: Floats, blocks: int, pages: Floats, known: Floats, moments: Floats) -> None:
    page, before = pages[blocks % len(pages)], pages[(blocks - 1) % len(pages)]
    for score in range(len(scores)):
        total, present = 0.0, False
        for value in scores[score]:
            total += value if value == value else before[MEAN, score]
            present |= value == value
        for field in range(5):
            page[field, score] = before[field, score]
        page[TOTAL, score] += total
        if not present:
            continue
        known[score] += 1
        count = min(known[score], _MEMORY)
        page[MEAN, score] += (total / BLOCK - page[MEAN, score]) / count
        variance = 0.0
        for scale in range(_SCALES):
            span = 1 << scale
            if known[score] < span:
                break
            moment, rate = moments[score, scale], 1 / min(known[score] - span + 1, _MEMORY)
            deviation = page[TOTAL, score] - pages[(blocks - span) % len(pages), TOTAL, score] - moment[0]
            moment[0] += rate * deviation
            moment[1] = (1 - rate) * (moment[1] + rate * deviation * deviation)
            if count >= 4 * span:
                page[SLOWEST, score] = moment[1] / (span * BLOCK) / (1 - span / count)
                variance = max(variance, page[SLOWEST, score])
            if span <= 4:
                page[SHORT, score] = variance
        page[LONG, score] = variance
