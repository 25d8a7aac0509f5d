"""The alert rule: weighs the ledger's sums into evidence for a shift at each possible onset.

Evidence is on the scale of a log likelihood ratio. The weights discount scores that overlap; they were
fitted on half of the TSSB series in the benchmark and on generated streams, and checked on the rest.
"""

import math

from edmstream.jit import Floats, inline_kernel, kernel
from edmstream.regime import scores
from edmstream.regime.ledger import BLOCK, HORIZON, LONG, MEAN, SHORT, TOTAL

SIGNALS = ("skill", "jacobian_drift", "recurrence")
SKILL, DRIFT, RECURRENCE, SUM, PRIOR = range(5)

SHORTEST = 3  # blocks
_YOUNGEST = 20  # blocks of a regime before another may begin
_FLOOR = -1.0  # one signal's silence must not cancel another's evidence


def threshold(false_alarm_every: float) -> float:
    """The evidence that a stationary stream reaches at most about once in that many readings."""
    return 10.0 + 1.2 * math.log(max(false_alarm_every, 100) / 100_000)


@inline_kernel
def _contrast(
    now: Floats,
    then: Floats,
    score: int,
    span: int,
    earlier: float,
    mean: float,
    variance: float,
    tail: float,
) -> float:
    """Half the squared, signed z-score of a sum, softened as Student's t is for a short reference."""
    if earlier < 8:
        return 0.0
    excess = now[TOTAL, score] - then[TOTAL, score] - mean * span * BLOCK
    square = excess * excess / (variance * span * BLOCK * (1 + span / earlier))
    return math.copysign(earlier / tail / 2 * math.log1p(square * tail / earlier), excess)


@inline_kernel
def _winnings(now: Floats, then: Floats, bet: int, earlier: float, usual: float) -> float:
    """The sum of a bet, tempered by the serial dependence of its ranks (the next score), `usual` a priori."""
    dependence = (earlier * then[LONG, bet + 1] + 16 * usual) / (earlier + 16)
    return float((now[TOTAL, bet] - then[TOTAL, bet]) / math.sqrt(max(dependence, usual / 2) * usual))


@inline_kernel
def _reference(known: Floats, score: int, span: int) -> float:
    return float(min(max(known[score] - span, 0.0), 400.0))


@kernel
def slope_change(now: Floats, then: Floats, known: Floats, coordinate: int, span: int, wary: bool) -> float:
    """Signed evidence that the slope on one coordinate has changed. `wary` allows for errors that persist."""
    score = scores.DRIFT + coordinate
    variance = 0.0
    for j in range(scores.OWN_COORDINATES):
        variance += then[LONG, scores.DRIFT + j] / scores.OWN_COORDINATES
    variance = max(variance, then[LONG, score], 1.0)
    if wary:
        variance = max(variance, then[LONG, scores.BIAS])
        variance *= math.sqrt(variance)
    return _contrast(now, then, score, span, _reference(known, score, span), then[MEAN, score], variance, 1.0)


@kernel
def _moved(now: Floats, then: Floats, known: Floats, score: int, span: int) -> float:
    """Evidence that a rank has moved either way. A stream that wanders or trends earns little."""
    mean = then[MEAN, score]
    variance = max(then[LONG, score] + 100 * mean * mean, 1.0)
    variance *= math.sqrt(variance)
    return abs(_contrast(now, then, score, span, _reference(known, score, span), mean, variance, 3.0))


@kernel
def weigh(pages: Floats, known: Floats, blocks: int, votes: Floats, enabled: Floats, out: Floats) -> int:
    """Fill ``out[span]`` for an onset that many blocks ago, and return the span with most `SUM` + `PRIOR`."""
    now, best = pages[blocks % len(pages)], 0
    out[0, SUM] = -math.inf
    for span in range(SHORTEST, min(HORIZON, blocks - _YOUNGEST) + 1):
        then, field = pages[(blocks - span) % len(pages)], SHORT if span < 16 else LONG
        score = scores.SURPRISE
        earlier = _reference(known, score, span)
        surprise = _contrast(now, then, score, span, earlier, 0.0, max(then[field, score], 1.0), 3.0)
        error = _winnings(now, then, scores.ERROR_BET, earlier, 2.0) / 3
        stride = _moved(now, then, known, scores.STRIDE, span)
        skill = 0.2 * max(surprise, _FLOOR) + 0.4 * max(error, _FLOOR) + 0.35 * stride

        slope = wary_slope = 0.0
        for coordinate in range(len(known) - scores.DRIFT):
            slope = max(slope, abs(slope_change(now, then, known, coordinate, span, False)))
            if slope > 6:
                wary_slope = max(wary_slope, abs(slope_change(now, then, known, coordinate, span, True)))
        choices = math.log((len(known) - scores.DRIFT) / scores.OWN_COORDINATES)
        drift = 0.5 * max(slope - 1 - choices, _FLOOR)

        score = scores.ISOLATION
        earlier = _reference(known, score, span)
        isolation = _contrast(
            now, then, score, span, earlier, then[MEAN, score], max(then[field, score], 1.0), 3.0
        )
        detail = _winnings(now, then, scores.DETAIL_BET, earlier, 12.0)
        # A rare excursion is new in the coarse state as well as in its detail; new dynamics mostly in detail.
        coarse = _winnings(now, then, scores.COARSE_BET, earlier, 12.0)
        recurrence = 1.15 * max(detail, _FLOOR) - 0.55 * max(coarse, _FLOOR)
        recurrence += 0.6 * max(isolation, _FLOOR) + 1.1 * max(votes[span - 1], _FLOOR)

        row = out[span]
        row[SKILL], row[DRIFT], row[RECURRENCE] = skill, drift, recurrence
        # The longer a regime has lasted, the less likely it is to end now; and short spans are more numerous.
        row[PRIOR] = 0.95 * math.log(min(span, 48) / 16) - 1.27 * math.log(min(blocks - span, 512) / 64)
        row[SUM] = 0.0
        for signal in range(3):
            row[signal] *= enabled[signal]
            row[SUM] += row[signal]

        # Three tests are sound enough to stand alone, for changes that the others cannot see.
        level = _moved(now, then, known, scores.LEVEL, span)
        for signal, alone in ((SKILL, stride - 1), (DRIFT, wary_slope - 2 - choices), (RECURRENCE, level)):
            if enabled[signal] and alone > max(row[SUM] + row[PRIOR], 4.0):
                row[SKILL] = row[DRIFT] = row[RECURRENCE] = row[PRIOR] = 0.0
                row[SUM] = row[signal] = alone
        if row[SUM] + row[PRIOR] > out[best, SUM] + out[best, PRIOR]:
            best = span
    return best
