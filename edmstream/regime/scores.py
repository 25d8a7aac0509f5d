"""Turns each reading into bounded, unit-free scores, most of them ranks among the regime's earlier ones."""

import math

import numpy as np

from edmstream.jit import Floats, Ints, kernel
from edmstream.regime.ledger import BLOCK
from edmstream.regime.recurrence import COARSE, FIRST_DETAIL, RANKED, Singles, jitter
from edmstream.state import Stateful

(
    DETAIL_BET,  # fine detail has no close match
    DETAIL_RANK,
    COARSE_BET,  # the coarse state has none
    COARSE_RANK,
    ISOLATION,  # the match is further off than that state's own match
    ERROR_BET,  # the error is large, both outright and for this state
    ERROR_RANK,
    UNEXPLAINED,  # the log of the error over the step
    LEVEL,
    STRIDE,  # the size of a step
    BIAS,  # the signed error
    DRIFT,  # from here on, the signed error times each coordinate of the state
) = range(12)
OWN_COORDINATES = 5

_RANKED_AMONG = 2048
_DITHER = 1e-3
_LEAST_TAIL = 0.02
_POWER = 0.4
_FAIR_PRICE = _LEAST_TAIL**_POWER + (1 - _LEAST_TAIL**_POWER) / _POWER


class Scores(Stateful):
    """The scores of one block at a time: ``block[score, reading]``, NaN where unknown."""

    def __init__(self, others: int) -> None:
        self.count = 0
        self.block: Floats = np.zeros((DRIFT + OWN_COORDINATES + others, BLOCK))
        self.earlier: Singles = np.zeros((4, 0), np.float32)
        self.coordinates: Floats = np.zeros(OWN_COORDINATES + others)
        self.trackers: Floats = np.full((2 + others, 3), np.nan)

    def add(
        self, readings: Floats, errors: Floats, novelty: Floats, values: Floats, others: Ints, row: int
    ) -> None:
        """Score the block that starts at `row`. `errors` holds each reading's error and expected spread."""
        if self.count == self.earlier.shape[1] < _RANKED_AMONG:
            self.earlier = np.pad(self.earlier, ((0, 0), (0, 64)), constant_values=np.nan)
        _score_novelty(novelty, self.block)
        _score_errors(readings, errors, self.count, self.earlier, self.trackers[0, 0], self.block)
        _score_drift(readings, values, others, row, self.coordinates, self.trackers, self.block)
        self.count += BLOCK


@kernel
def standardise(values: Floats, errors: Floats, centre: float, unit: float, count: int) -> Floats:
    """A block of readings in the regime's units. `errors` is converted in place.

    A faint, repeatable dither breaks ties, so that quantised and exactly periodic streams rank fairly.
    """
    readings = np.empty(BLOCK)
    for step in range(BLOCK):
        dither = _DITHER * jitter(count + step)
        readings[step] = (values[step] - centre) / unit + dither
        errors[step, 0] = errors[step, 0] / unit + dither
        errors[step, 1] = math.hypot(errors[step, 1] / unit, _DITHER)
    return readings


@kernel
def _centred(rank: float) -> float:
    """A uniform rank at mean 0 and variance 1."""
    return (rank - 0.5) * math.sqrt(12)


@kernel
def _bet(rank: float) -> float:
    """The log payoff of a fair, capped bet on a high rank."""
    return (
        (_POWER - 1) * math.log(max(1 - rank, _LEAST_TAIL)) - math.log(_FAIR_PRICE) if rank == rank else rank
    )


@kernel
def _rank(earlier: Singles, count: int, value: float) -> float:
    """The share of earlier values below `value`, which then joins them."""
    single, below, known = np.float32(value), np.int32(0), np.int32(0)
    for i in range(len(earlier)):
        below = np.int32(below + np.int32(earlier[i] < single))
        known = np.int32(known + np.int32(earlier[i] == earlier[i]))
    for i in range(count - min(64, count // 3), count):  # the latest may already be of a new regime
        latest = earlier[i % _RANKED_AMONG]
        below -= latest < single
        known -= latest == latest
    earlier[count % _RANKED_AMONG] = single
    return float((below + 0.5) / (known + 1)) if known >= 16 and value == value else math.nan


@kernel
def _score_novelty(novelty: Floats, block: Floats) -> None:
    for step in range(BLOCK):
        bet = rank = 0.0
        for view in range(FIRST_DETAIL, RANKED):
            bet += _bet(novelty[view, step]) / (RANKED - FIRST_DETAIL)
            rank += novelty[view, step] / (RANKED - FIRST_DETAIL)
        block[DETAIL_BET, step], block[DETAIL_RANK, step] = bet, _centred(rank)
        block[COARSE_BET, step] = _bet(novelty[COARSE, step])
        block[COARSE_RANK, step] = _centred(novelty[COARSE, step])
        block[ISOLATION, step] = math.tanh(2 * math.log(novelty[RANKED, step])) / math.sqrt(0.3)


@kernel
def _score_errors(
    readings: Floats, errors: Floats, count: int, earlier: Singles, previous: float, block: Floats
) -> None:
    for step in range(BLOCK):
        error, seen = errors[step, 0], count + step
        outright = _rank(earlier[0], seen, abs(error))
        relative = _rank(earlier[1], seen, abs(error) / errors[step, 1])
        block[ERROR_BET, step] = _bet(min(outright, relative))
        block[ERROR_RANK, step] = _centred(outright)
        block[BIAS, step] = math.copysign(relative * math.sqrt(3), error)
        block[LEVEL, step] = _centred(_rank(earlier[2], seen, readings[step]))
        stride = abs(readings[step] - previous)
        block[STRIDE, step] = _centred(_rank(earlier[3], seen, stride))
        block[UNEXPLAINED, step] = math.log((abs(error) + _DITHER) / (stride + _DITHER))
        previous = readings[step]


@kernel
def _departure(tracker: Floats, value: float, memory: float) -> float:
    """How far `value` lies from the mean of the last `memory` or so, bounded and at about unit variance."""
    if tracker[2] != tracker[2]:
        tracker[1], tracker[2] = 0.0, 0.0
    departure = value - tracker[0]
    if departure != departure:
        if value == value or memory == 1:
            tracker[0] = value
        return math.nan
    tracker[0] += departure / memory
    tracker[2] += 1
    tracker[1] += (departure * departure - tracker[1]) / min(tracker[2], 100)
    return 1.6 * math.tanh(departure / math.sqrt(tracker[1])) if tracker[1] else 0.0


@kernel
def _score_drift(
    readings: Floats, values: Floats, others: Ints, row: int, state: Floats, trackers: Floats, block: Floats
) -> None:
    """If the local map's slopes have changed, its errors follow the state it was asked about."""
    for step in range(BLOCK):
        for j in range(len(state)):
            block[DRIFT + j, step] = block[BIAS, step] * state[j]
        state[1], state[2], state[4] = state[0], state[1], state[3]
        state[0] = _departure(trackers[0], readings[step], 1.0)
        state[3] = _departure(trackers[1], readings[step], 8.0)
        for j in range(len(others)):
            state[OWN_COORDINATES + j] = _departure(trackers[2 + j], values[others[j], row + step], 16.0)
