"""Turns each reading into bounded, unit-free scores, most of them ranks among the regime's earlier ones."""

import math

import numpy as np

from edmstream.jit import Floats, Singles, kernel
from edmstream.regime.ledger import BLOCK
from edmstream.state import Stateful

(
    SURPRISE,  # the error is large, both outright and for this state
    OUTLIER,  # the same, counting only the largest twentieth: a change in one part of a cycle shows here
    ERROR,
    UNEXPLAINED,  # the log of the error over the step
    STRIDE,  # the size of a step
    PRESENT,  # the reading is not missing
    LEVEL,
    BIAS,  # the signed error
    DRIFT,  # from here on, the signed error times each coordinate of the state
) = range(9)
OWN_COORDINATES = 5

_RANKED_AMONG = 2048
_DITHER = 1e-3
_LEAST_TAIL = 0.02


class Scores(Stateful):
    """Scores one block at a time."""

    def __init__(self, others: int) -> None:
        self.count = 0
        self.earlier: Singles = np.zeros((4, 0), np.float32)
        self.coordinates: Floats = np.zeros(OWN_COORDINATES + others)
        self.trackers: Floats = np.full((2 + others, 3), np.nan)

    def add(self, readings: Floats, errors: Floats, inputs: Floats, out: Floats) -> None:
        """Put each score's mean over a block in `out`, or NaN.

        `errors` holds each reading's error and expected spread. `inputs` has a row for each other channel.
        """
        if self.count == self.earlier.shape[1] < _RANKED_AMONG:
            self.earlier = np.hstack([self.earlier, np.full((4, 64), np.nan, np.float32)])
        _score(readings, errors, inputs, self.count, self.earlier, self.coordinates, self.trackers, out)
        self.count += BLOCK


@kernel
def jitter(count: int) -> float:
    """Uniform noise of unit variance that depends on `count` alone."""
    bits = np.uint64(count + (1 << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (float(bits >> np.uint64(32)) / 2**32 - 0.5) * math.sqrt(12)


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
def _score(
    readings: Floats,
    errors: Floats,
    inputs: Floats,
    count: int,
    earlier: Singles,
    state: Floats,
    trackers: Floats,
    out: Floats,
) -> None:
    block = np.empty((len(out), BLOCK))
    for step in range(BLOCK):
        reading, error, seen = readings[step], errors[step, 0], count + step
        stride = abs(reading - trackers[0, 0])
        outright = _rank(earlier[0], seen, abs(error))
        relative = _rank(earlier[1], seen, abs(error) / errors[step, 1])
        rank = min(outright, relative)
        block[SURPRISE, step] = -math.log(1 + _LEAST_TAIL - rank)
        block[OUTLIER, step] = 3 * np.maximum(-math.log(1 + _LEAST_TAIL / 10 - rank) - 3, 0.0)
        block[ERROR, step] = _centred(outright)
        block[UNEXPLAINED, step] = math.log((abs(error) + _DITHER) / (stride + _DITHER))
        block[STRIDE, step] = _centred(_rank(earlier[2], seen, stride))
        block[PRESENT, step] = reading == reading
        block[LEVEL, step] = _centred(_rank(earlier[3], seen, reading))
        block[BIAS, step] = math.copysign(relative * math.sqrt(3), error)
        # If the local map's slopes have changed, its errors follow the state it was asked about.
        for j in range(len(state)):
            block[DRIFT + j, step] = block[BIAS, step] * state[j]
        state[1], state[2], state[4] = state[0], state[1], state[3]
        state[0] = _departure(trackers[0], reading, 1.0)
        state[3] = _departure(trackers[1], reading, 8.0)
        for j in range(len(inputs)):
            state[OWN_COORDINATES + j] = _departure(trackers[2 + j], inputs[j, step], 16.0)
    for score in range(len(out)):
        total = known = 0.0
        for step in range(BLOCK):
            if block[score, step] == block[score, step]:
                total, known = total + block[score, step], known + 1
        out[score] = total / known
