"""The signs of a shift: for each possible onset, how the readings since then differ from those before."""

import math

import numpy as np

from edmstream.jit import Floats, Ints, Singles, fast_kernel
from edmstream.regime import recurrence, scores, texture
from edmstream.regime.ledger import KNOWN, MEAN, VARIANCE, Ledger, contrast
from edmstream.regime.recurrence import AGREEMENT, CAST, EXPECTED, HITS, SCATTER, VIEWS
from edmstream.state import Stateful

SIGNALS = ("skill", "jacobian_drift", "recurrence")
_SKILL, _DRIFT, _RECURRENCE, _CONTEXT = range(4)

_OF_VIEWS = VIEWS * recurrence.SCORES  # the ledger holds the views' scores, then those of `scores`
_LEVEL, _BIAS, _SLOPES = (_OF_VIEWS + score for score in (scores.LEVEL, scores.BIAS, scores.DRIFT))
_OTHERS = _SLOPES + scores.OWN_COORDINATES

# The signal that each sign speaks for. Context says what kind of stream this is, and is no evidence itself.
_OF_SCORES = [_RECURRENCE] * _OF_VIEWS + [_SKILL] * scores.PRESENT + [_CONTEXT, _RECURRENCE, _DRIFT]
OWNERS = np.array(
    _OF_SCORES * 2
    + [_CONTEXT] * (2 * _SLOPES)
    + [_RECURRENCE, _DRIFT] * VIEWS
    + [_DRIFT] * 3
    + [_CONTEXT] * 4
    + [_RECURRENCE] * 3
    + [_CONTEXT]
)


class Signs(Stateful):
    """Scores a regime block by block, and compares what follows any recent onset with what came before."""

    def __init__(self, others: int) -> None:
        self.scores = scores.Scores(others)
        self.recurrence = recurrence.Recurrence()
        self.texture = texture.Texture()
        self.ledger = Ledger(_OTHERS + others)

    def add(self, readings: Floats, errors: Floats, inputs: Floats) -> None:
        """Take one block, as `Scores.add` does."""
        block = np.empty(_OTHERS + len(inputs))
        self.recurrence.add(readings, errors, block)
        self.scores.add(readings, errors, inputs, block[_OF_VIEWS:])
        self.texture.add(readings)
        self.ledger.add(block)

    def since(self, spans: Ints) -> Singles:
        """A row of signs, as in `OWNERS`, for each onset that many blocks ago. Near 0 is no evidence."""
        ledger, signs = self.ledger, np.empty((len(spans), len(OWNERS)), np.float32)
        _describe(ledger.totals, ledger.usual, ledger.blocks, self.recurrence.tallies, spans, signs)
        self.texture.compare(spans, signs[:, -texture.MEASURES :])
        return signs

    def slope_changes(self, span: int) -> tuple[Floats, Floats]:
        """How much more the errors follow each coordinate than before the onset, and the standard errors."""
        ledger = self.ledger
        sizes, errors = np.empty((2, ledger.totals.shape[1]))
        contrast(ledger.totals, ledger.usual, ledger.blocks, span, sizes, errors)
        return sizes[_SLOPES:], errors[_SLOPES:]


@fast_kernel
def _soften(value: float) -> float:
    """About `value` while it is small, and its square root when large."""
    return value / math.sqrt(1 + abs(value))


@fast_kernel
def _votes(tallies: Singles, view: int, span: int, switching: float) -> float:
    """The z-score of the share of best matches that lie after the onset. Only a new match is a new vote."""
    cast = tallies[view, CAST, span - 1]
    chance = (tallies[view, EXPECTED, span - 1] + 0.2) / (cast + 0.4)
    share = (tallies[view, HITS, span - 1] + 0.2) / (cast + 0.4)
    divergence = share * math.log(share / chance) + (1 - share) * math.log((1 - share) / (1 - chance))
    return math.copysign(math.sqrt(max(2 * cast * (switching + 0.02) * divergence, 0.0)), share - chance)


@fast_kernel
def _describe(
    totals: Floats, usual: Singles, blocks: int, tallies: Singles, spans: Ints, out: Singles
) -> None:
    sizes, errors = np.empty(totals.shape[1]), np.empty(totals.shape[1])
    for row, span in enumerate(spans):
        signs, then = out[row], usual[(blocks - span) % len(usual)]
        contrast(totals, usual, blocks, span, sizes, errors)
        sizes[_LEVEL], sizes[_BIAS] = abs(sizes[_LEVEL]), abs(sizes[_BIAS])
        for score in range(_SLOPES):
            signs[score] = _soften(sizes[score] / errors[score])
            signs[_SLOPES + score] = _soften(4 * sizes[score])
            signs[2 * _SLOPES + score] = _soften(then[MEAN, score])
            signs[3 * _SLOPES + score] = math.sqrt(math.sqrt(then[VARIANCE + 1, score]))
        signs[2 * _SLOPES + _LEVEL], signs[2 * _SLOPES + _BIAS] = (
            abs(then[MEAN, _LEVEL]),
            abs(then[MEAN, _BIAS]),
        )
        at = 4 * _SLOPES
        for view in range(VIEWS):
            switching = then[MEAN, view * recurrence.SCORES + recurrence.SWITCH]
            signs[at] = _soften(_votes(tallies, view, span, switching))
            scatter = tallies[view, SCATTER, span - 1] + 4
            signs[at + 1] = _soften(tallies[view, AGREEMENT, span - 1] / math.sqrt(scatter))
            at += 2
        own = squares = other = variance = 0.0
        for score in range(_SLOPES, _OTHERS):
            variance += then[VARIANCE + 1, score] / scores.OWN_COORDINATES
        for score in range(_SLOPES, len(sizes)):
            change = abs(sizes[score]) / max(errors[score], math.sqrt(0.08 / span))
            if score < _OTHERS:
                own, squares = max(own, change), squares + change * change
            else:
                other = max(other, change - math.sqrt(2 * math.log(len(sizes) - _OTHERS + 1)))
        signs[at], signs[at + 1] = _soften(own) - 1, _soften(math.sqrt(squares)) - 1
        signs[at + 2], signs[at + 3] = _soften(other), math.sqrt(math.sqrt(variance))
        signs[at + 4], signs[at + 5] = math.log(span), math.log(then[KNOWN, _OF_VIEWS + scores.PRESENT])
        signs[at + 6] = math.sqrt(math.sqrt(then[VARIANCE + 2, _LEVEL]))
