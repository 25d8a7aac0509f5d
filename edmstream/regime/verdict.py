"""The alert rule: weighs the ledger's sums into evidence for a shift at each possible onset.

Evidence is on the scale of a log likelihood ratio. The weights discount scores that overlap; they were
fitted on half of the benchmark's TSSB series and on generated streams; see docs/alert-results.md.
"""

import math

from edmstream.jit import Floats, kernel
from edmstream.regime import scores
from edmstream.regime.ledger import BLOCK, HORIZON, LONG, MEAN, SHORT, SLOWEST, TOTAL

SIGNALS = ("skill", "jacobian_drift", "recurrence")
SKILL, DRIFT, RECURRENCE, SUM, PRIOR = range(5)

SHORTEST = 3  # blocks
YOUNGEST = 20  # blocks of a regime before another may begin
_EVERY_SPAN = 32
_AUDIBLE = 3.0  # no threshold is lower
_FLOOR = -1.0  # one signal's silence must not cancel another's evidence


def threshold(false_alarm_every: float) -> float:
    """The evidence that a stationary stream reaches at most about once in that many readings."""
    rarity = math.log(max(false_alarm_every, 1000) / 100_000)
    return 9.0 + rarity * (2.2 if rarity > 0 else 1.2)  # rare excursions make the far tail heavier


@kernel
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


@kernel
def _winnings(now: Floats, then: Floats, bet: int, earlier: float, usual: float) -> float:
    """The sum of a bet, tempered by the serial dependence of its ranks (the next score), `usual` a priori."""
    dependence = (earlier * then[LONG, bet + 1] + 16 * usual) / (earlier + 16)
    return float((now[TOTAL, bet] - then[TOTAL, bet]) / math.sqrt(max(dependence, usual / 2) * usual))


@kernel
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
def _moved(now: Floats, then: Floats, known: Floats, score: int, span: int, caution: float) -> float:
    """Evidence that a rank has moved either way. A stream that wanders or trends earns little."""
    mean = then[MEAN, score]
    variance = max(then[LONG, score] + 100 * mean * mean, 1.0) ** caution
    return abs(_contrast(now, then, score, span, _reference(known, score, span), mean, variance, 3.0))


@kernel
def _drift(now: Floats, then: Floats, known: Floats, span: int) -> tuple[float, float]:
    """The evidence of the coordinate whose slope changed most, as one signal of three and on its own."""
    coordinates = len(known) - scores.DRIFT
    joint = alone = 0.0
    for coordinate in range(coordinates):
        change = abs(slope_change(now, then, known, coordinate, span, False))
        joint = max(joint, change)
        if change > _AUDIBLE:
            alone = max(alone, abs(slope_change(now, then, known, coordinate, span, True)))
    choices = math.log(coordinates / scores.OWN_COORDINATES)
    return 0.56 * max(joint - 1 - choices, _FLOOR), alone - 2 - choices


@kernel
def _wander(then: Floats) -> float:
    """The log of how far the level wanders over long spans, which a cycle's does not, against the usual."""
    return math.log(min(max(then[SLOWEST, scores.LEVEL], 2.0), 100.0) / 5)


@kernel
def _noisiness(then: Floats) -> float:
    """The log of the share of each step that the map cannot explain, against a typical stream."""
    return float(min(max(then[MEAN, scores.UNEXPLAINED], -2.3), 0.0) + 0.9)


@kernel
def _skill(now: Floats, then: Floats, known: Floats, span: int) -> tuple[float, float]:
    """Evidence from the errors of the map and of persistence, as one signal of three and on its own."""
    score = scores.ERROR_RANK
    earlier, variance = _reference(known, score, span), max(then[LONG, score], 1.0)
    either_way = _contrast(now, then, score, span, earlier, then[MEAN, score], variance, 3.0)
    if either_way < 0:  # over a span in which the library grew much, smaller errors are only learning
        either_way *= -max(1 - 3 * span / earlier, 0.0)
    worse = _winnings(now, then, scores.ERROR_BET, earlier, 2.0)
    stride = _moved(now, then, known, scores.STRIDE, span, 1.5)
    joint = 0.28 * either_way + 0.08 * max(worse, 3 * _FLOOR) + 0.15 * stride
    # An orbit that lingers near a fixed point takes small steps, so these count alone only amid noise.
    return joint, stride * math.exp(min(_noisiness(then) - 0.5, 0.0)) - 1


@kernel
def _recurrence(now: Floats, then: Floats, known: Floats, span: int, votes: float) -> tuple[float, float]:
    """Evidence that states have stopped recurring, as one signal of three and on its own."""
    score = scores.ISOLATION
    earlier, variance = _reference(known, score, span), then[SHORT if span < 16 else LONG, score]
    isolation = _contrast(now, then, score, span, earlier, then[MEAN, score], max(variance, 1.0), 3.0)
    # Over a short span, matches keep together whenever an orbit shadows a cycle.
    credit = max(0.7 + 0.45 * math.log(max(span, 24) / 24) - 0.2 * _wander(then), 0.2)
    joint = 0.55 * max(isolation, _FLOOR) + credit * max(votes, _FLOOR)
    # On a wandering or nearly noiseless attractor, unseen detail is mostly a corner not visited yet.
    trust = max(0.95 + 0.32 * _noisiness(then) - 0.39 * _wander(then), 0.1)
    joint += max(trust * _winnings(now, then, scores.DETAIL_BET, earlier, 12.0), _FLOOR)
    # Such an excursion is also new in the coarse state, and keeps to one side; new dynamics need do neither.
    joint -= 0.39 * max(_winnings(now, then, scores.COARSE_BET, earlier, 12.0), _FLOOR)
    joint -= _moved(now, then, known, scores.LEVEL, span, 1.0)
    return max(joint, 3 * _FLOOR), _moved(now, then, known, scores.LEVEL, span, 1.15)


@kernel
def _prior(then: Floats, span: int, age: int) -> float:
    """Log odds before the evidence, for a regime `age` blocks old at the onset.

    The longer a regime has lasted, the less likely it is to end now. Short spans are more numerous than long
    ones. Streams whose level wanders, or whose errors persist, have long excursions that are no shift.
    """
    persistence = min(max(then[LONG, scores.BIAS], 1.0), 10.0) / 1.3
    lengths = 0.2 * math.log(min(span, 48) / 16) - 0.45 * math.log(min(age, 4096) / 64)
    return lengths - 0.6 * _wander(then) - 0.8 * math.log(persistence)


@kernel
def weigh(pages: Floats, known: Floats, blocks: int, votes: Floats, enabled: Floats, out: Floats) -> int:
    """Fill ``out[span]`` for an onset that many blocks ago, and return the span with most `SUM` + `PRIOR`."""
    now, best = pages[blocks % len(pages)], 0
    out[0, SUM] = -math.inf
    for span in range(SHORTEST, min(HORIZON, blocks - YOUNGEST) + 1):
        row = out[span]
        if span > _EVERY_SPAN and span % 4:  # an old onset need not be placed to the block
            row[SUM] = -math.inf
            continue
        then = pages[(blocks - span) % len(pages)]
        signals = (
            _skill(now, then, known, span),
            _drift(now, then, known, span),
            _recurrence(now, then, known, span, votes[span - 1]),
        )
        row[SUM], row[PRIOR] = 0.0, _prior(then, span, blocks - span)
        for signal in range(3):
            row[signal] = enabled[signal] * signals[signal][0]
            row[SUM] += row[signal]
        # Each signal has one test sound enough to stand alone, for changes that the sum is slow to see.
        prior = 4 * math.log(min(span, 12) / 12) - 0.5 * math.log(min(max(blocks - span, 256), 4096) / 256)
        for signal in range(3):
            alone = enabled[signal] * signals[signal][1]
            if alone + prior > max(row[SUM] + row[PRIOR], _AUDIBLE):
                row[SKILL] = row[DRIFT] = row[RECURRENCE] = 0.0
                row[SUM] = row[signal] = alone
                row[PRIOR] = prior
        if row[SUM] + row[PRIOR] > out[best, SUM] + out[best, PRIOR]:
            best = span
    return best
