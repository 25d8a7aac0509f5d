"""The regimes a stream has been in: a sample of each, and when each began."""

import math
from collections import deque

import numpy as np

from edmstream.jit import Floats
from edmstream.regime import verdict
from edmstream.regime.evidence import Evidence
from edmstream.regime.ledger import BLOCK
from edmstream.space.history import Rows
from edmstream.state import Stateful

SAMPLE = 640  # readings kept of each regime
REMEMBERED = 8

_COMPARED = 256
_LEAST_SAMPLE = 192
_SAME = 3.0  # less evidence of a change than this, and a stretch continues the sample
_MARGIN = 3.0
# A stretch shorter than this many readings is not judged while its evidence lies between these bounds.
_UNDECIDED = ((112, -math.inf, 5.0), (192, -1.0, _SAME))
_SEAM, _SEAM_CHOICES = 16, 128


class RegimeMemory(Stateful):
    """Numbers regimes, and knows one that returns however long it was away.

    Attributes
    ----------
    current
        The number of the regime the stream is in.
    """

    def __init__(self) -> None:
        self.current = 0
        self.count = 1
        self._samples: dict[int, Floats] = {}
        self._lived: dict[int, int] = {}
        self._onsets: deque[tuple[int, int]] = deque(maxlen=64)

    def recognise(self, ending: Evidence, onset: int, scales: list[float]) -> tuple[int | None, int]:
        """The earlier regime, if any, that the rows from `onset` on belong to.

        If they are too few to tell, the second result is how many it will take, and otherwise 0.
        """
        stretch = ending.history.values[:, onset : ending.stop - ending.history.origin]
        compared = stretch[:, BLOCK:][:, -_COMPARED:]
        differences = {
            number: _difference(sample, compared, ending, scales)
            for number, sample in self._samples.items()
            if number != self.current
        }
        closest = min(differences, key=differences.__getitem__, default=None)
        if closest is None:
            return None, 0
        for enough, low, high in _UNDECIDED:
            if stretch.shape[1] < enough and low < differences[closest] < high:
                return None, enough
        if differences[closest] >= _SAME:
            return None, 0
        # A match means little unless the same test can tell the stretch from the regime it has just left.
        left = _sample(ending, onset)
        contrast = _difference(left, compared, ending, scales) if left.shape[1] >= _LEAST_SAMPLE else np.inf
        return closest if differences[closest] < contrast - _MARGIN else None, 0

    def shift(self, ended: Evidence, onset: int, number: int | None) -> None:
        """Move to regime `number`, or to a new one, which began in row `onset`."""
        history, left = ended.history, self.current
        self.current = self.count if number is None else number
        self.count += number is None
        step = int(history.steps[onset])
        self._remember(left, _sample(ended, onset), step)
        self._onsets.append((step, self.current))

    def on_schedule(self) -> bool:
        """Whether this regime has now begun three times at equal intervals, as a cycle's phase does."""
        *earlier, latest = (step for step, number in self._onsets if number == self.current)
        return any(
            abs(latest - 2 * second + first) <= max(6 * BLOCK, 0.02 * (latest - second))
            for place, second in enumerate(earlier)
            for first in earlier[:place]
        )

    def _remember(self, number: int, sample: Floats, step: int) -> None:
        if sample.shape[1] >= (self._samples[number].shape[1] if number in self._samples else _LEAST_SAMPLE):
            self._samples[number] = sample.copy()
        if number in self._samples:
            began = self._onsets[-1][0] if self._onsets else 0
            self._lived[number] = self._lived.get(number, 0) + step - began
        if len(self._samples) > REMEMBERED:
            briefest = min((other for other in self._lived if other != number), key=self._lived.__getitem__)
            del self._samples[briefest], self._lived[briefest]


def _sample(ended: Evidence, onset: int) -> Floats:
    """The last whole blocks of a regime that ended at row `onset`."""
    stop = onset - BLOCK
    length = min(stop - max(ended.start - ended.history.origin, 0), SAMPLE) // BLOCK * BLOCK
    return ended.history.values[:, stop - length : stop]


def _leading_into(sample: Floats, stretch: Floats) -> Floats:
    """`sample`, cut where `stretch` best continues it. A jump in phase would look like a shift."""
    opening = stretch[0, :_SEAM]
    first = max(verdict.YOUNGEST * BLOCK, sample.shape[1] - _SEAM - _SEAM_CHOICES)
    choices = np.lib.stride_tricks.sliding_window_view(sample[0, first:], len(opening))
    cut = first + int(np.nansum((choices - opening) ** 2, axis=1).argmin())
    return sample[:, cut % BLOCK : cut]


def _difference(sample: Floats, stretch: Floats, like: Evidence, scales: list[float]) -> float:
    """The evidence for a shift that the watch would find if `stretch` came straight after `sample`."""
    sample = _leading_into(sample, stretch)
    joined, seam = Rows(None, len(stretch)), sample.shape[1]
    joined.size = seam + stretch.shape[1]
    joined.values = np.full((len(stretch), joined.size), np.nan)
    joined.values[: len(sample), : seam - 1] = sample[:, :-1]  # the missing row keeps states off the seam
    joined.values[:, seam:] = stretch
    evidence = Evidence(joined, 0, like.others.tolist(), scales, like.enabled)
    evidence.read_until(joined.size)
    span = min(max(stretch.shape[1] // BLOCK, verdict.SHORTEST), evidence.longest)
    return evidence.weigh(np.array([span])).item() if span >= verdict.SHORTEST else math.inf
