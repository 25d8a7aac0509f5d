"""The signs of a shift: for each possible onset, how the readings since then differ from those before."""

import math
from itertools import accumulate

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
_ONE = np.float32(1)  # a plain 1 would make the arithmetic double
_OTHERS = _SLOPES + scores.OWN_COORDINATES

# The signal that each sign speaks for. Context says what kind of stream this is, and is no evidence itself.
_SPEAKS_FOR = [_RECURRENCE] * _OF_VIEWS + [_SKILL] * scores.PRESENT + [_CONTEXT, _RECURRENCE, _DRIFT]
_PARTS = (
    _SPEAKS_FOR * 2 + [_CONTEXT] * (2 * _SLOPES),  # each score's z-score, change, usual mean and usual spread
    [_RECURRENCE, _DRIFT] * VIEWS,
    [_DRIFT] * 3 + [_CONTEXT],
    [_CONTEXT] * 3,
    [_RECURRENCE] * 3 + [_CONTEXT],
)
OWNERS = np.concatenate(_PARTS)
_MATCH_SIGNS, _SLOPE_SIGNS, _TIME_SIGNS, _TEXTURE_SIGNS, _ = accumulate(map(len, _PARTS))


class Signs(Stateful):
    """Scores a regime block by block, and compares what follows any recent onset with what came before."""

    def __init__(self, others: int, opening: Floats) -> None:
        self.scores = scores.Scores(others)
        self.recurrence = recurrence.Recurrence()
        self.texture = texture.Texture(opening)
        self.ledger = Ledger(_OTHERS + others)

    def add(self, readings: Floats, errors: Floats, inputs: Floats) -> None:
        """Take one block, as `Scores.add` does."""
        block = np.empty(_OTHERS + len(inputs))
        self.recurrence.add(readings, block)
        self.scores.add(readings, errors, inputs, block[_OF_VIEWS:])
        self.texture.add(readings)
        self.ledger.add(block)

    def since(self, spans: Ints) -> Singles:
        """A row of signs, as in `OWNERS`, for each onset that many blocks ago. Near 0 is no evidence."""
        ledger, signs = self.ledger, np.empty((len(spans), len(OWNERS)), np.float32)
        _describe(ledger.totals, ledger.usual, ledger.blocks, self.recurrence.tallies, spans, signs)
        self.texture.compare(spans, signs[:, _TEXTURE_SIGNS:])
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
    return value / math.sqrt(_ONE + abs(value))


@fast_kernel
def _votes(tallies: Singles, view: int, span: int, switching: float) -> float:
    """The z-score of the share of best matches that lie after the onset. Only a new match is a new vote."""
    cast = tallies[view, CAST, span - 1]
    chance = (tallies[view, EXPECTED, span - 1] + 0.2) / (cast + 0.4)
    share = (tallies[view, HITS, span - 1] + 0.2) / (cast + 0.4)
    divergence = share * math.log(share / chance) + (1 - share) * math.log((1 - share) / (1 - chance))
    return math.copysign(math.sqrt(max(2 * cast * (switching + 0.02) * divergence, 0.0)), share - chance)


@fast_kernel
def _of_scores(sizes: Floats, errors: Floats, usual: Singles, out: Singles) -> None:
    for score in range(_SLOPES):
        out[score] = sizes[score] / errors[score]
        out[_SLOPES + score] = 4 * sizes[score]
        out[2 * _SLOPES + score] = usual[MEAN, score]
    for sign in range(3 * _SLOPES):
        out[sign] = _soften(out[sign])
    for score in range(_SLOPES):
        out[3 * _SLOPES + score] = np.sqrt(np.sqrt(usual[VARIANCE + 1, score]))
    for score in range(_LEVEL, _BIAS + 1):  # up or down is all the same
        out[score], out[_SLOPES + score] = abs(out[score]), abs(out[_SLOPES + score])
        out[2 * _SLOPES + score] = abs(usual[MEAN, score])


@fast_kernel
def _of_matches(tallies: Singles, span: int, usual: Singles, out: Singles) -> None:
    for view in range(VIEWS):
        switching = usual[MEAN, view * recurrence.SCORES + recurrence.SWITCH]
        agreement = tallies[view, AGREEMENT, span - 1] / math.sqrt(tallies[view, SCATTER, span - 1] + 4)
        out[2 * view], out[2 * view + 1] = _soften(_votes(tallies, view, span, switching)), _soften(agreement)


@fast_kernel
def _of_slopes(sizes: Floats, errors: Floats, span: int, usual: Singles, out: Singles) -> None:
    """The largest change in a slope on the target's past, all such together, and the largest on a channel."""
    own = squares = other = variance = 0.0
    least_error, by_chance = math.sqrt(0.08 / span), math.sqrt(2 * math.log(len(sizes) - _OTHERS + 1))
    for score in range(_SLOPES, len(sizes)):
        change = abs(sizes[score]) / max(errors[score], least_error)
        if score < _OTHERS:
            own, squares = max(own, change), squares + change * change
            variance += usual[VARIANCE + 1, score] / scores.OWN_COORDINATES
        else:
            other = max(other, change - by_chance)
    out[0], out[1], out[2] = _soften(own) - 1, _soften(math.sqrt(squares)) - 1, _soften(other)
    out[3] = math.sqrt(math.sqrt(variance))


@fast_kernel
def _describe(
    totals: Floats, pages: Singles, blocks: int, tallies: Singles, spans: Ints, out: Singles
) -> None:
    sizes, errors = np.empty(totals.shape[1]), np.empty(totals.shape[1])
    for row, span in enumerate(spans):
        signs, usual = out[row], pages[(blocks - span) % len(pages)]
        contrast(totals, pages, blocks, span, sizes, errors)
        _of_scores(sizes, errors, usual, signs)
        _of_matches(tallies, span, usual, signs[_MATCH_SIGNS:])
        _of_slopes(sizes, errors, span, usual, signs[_SLOPE_SIGNS:])
        signs[_TIME_SIGNS] = math.log(span)
        signs[_TIME_SIGNS + 1] = math.log(usual[KNOWN, _OF_VIEWS + scores.PRESENT])  # the regime's age
        # How far its level wanders.
        signs[_TIME_SIGNS + 2] = math.sqrt(math.sqrt(usual[VARIANCE + 2, _LEVEL]))
