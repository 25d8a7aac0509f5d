"""Recurrence: how closely the latest stretch of readings matches an earlier one, and how old that one is.

A view filters the readings and embeds them with exponentially fading lags. Its distance to the state at
every age then follows from the previous step's in one vectorised pass, with no search.
"""

import math

import numpy as np
from numpy.typing import NDArray

from edmstream.jit import Floats, fast_kernel, kernel
from edmstream.regime.ledger import BLOCK, HORIZON
from edmstream.regime.localmap import LIBRARY
from edmstream.state import Stateful

Singles = NDArray[np.float32]
Bits = NDArray[np.int32]

# Each view: how often it is differenced, the steps over which it removes the mean and the amplitude
# (0: never), and the steps over which its lags fade.
_VIEWS = np.array(
    [
        (0, 0, 0, 3),  # the coarse state
        (1, 0, 0, 4),  # its velocity
        (0, 3, 6, 3),  # four views of fine detail
        (0, 8, 16, 8),
        (2, 0, 0, 6),
        (2, 0, 16, 8),  # from here on, views whose matches vote on the onset
        (0, 20, 40, 20),
        (0, 50, 100, 50),
        (0, 0, 0, 32),
    ],
    np.float64,
)
COARSE, VELOCITY, FIRST_DETAIL, RANKED = 0, 1, 2, 6
_FIRST_VOTER, _VOTERS = 5, 4
_UNKNOWN = np.int32(0x7F000000)  # distances are compared as their bits, since integer minima vectorise
_EMBARGO = 96  # novelty ignores the latest states, so that a new regime cannot vouch for itself
_OUT_OF_REACH = 1e4
_BLUR = 0.06  # on an exact cycle, the slow filters' own settling would otherwise favour recent matches
_FIRST_REPEAT = 0.25  # a match this much closer than any before says nothing of what is usual
_STAKE = 0.4
_LEAST_CHANCE = 0.02
_SETTLED = 16  # blocks after which matches count towards what is usual


class Recurrence(Stateful):
    """The distance profiles of one regime.

    Attributes
    ----------
    novelty
        After `add`, for each ranked view and reading: the share of earlier states that have a nearer
        neighbour than this one has. The last row is the velocity's distance over its neighbour's own.
    votes
        ``votes[h - 1]`` is the log likelihood ratio that matches keep within the last h blocks.
    """

    def __init__(self) -> None:
        self.count = self.size = 0
        self.series: Singles = np.zeros((len(_VIEWS), 0), np.float32)
        self.distances: Singles = np.zeros((len(_VIEWS), 0), np.float32)  # the last column is age 0
        self.nearest: Bits = np.zeros((RANKED, 0), np.int32)
        self.filters: Floats = np.full((len(_VIEWS), 5), np.nan)
        self.novelty: Floats = np.zeros((RANKED + 1, BLOCK))
        self.ages: Bits = np.zeros((_VOTERS, _SETTLED * BLOCK), np.int32)
        self.usual: Singles = np.zeros((2, _VOTERS, HORIZON), np.float32)
        self.votes: Floats = np.zeros(HORIZON)

    def add(self, readings: Floats) -> None:
        """Take one block of readings of about unit spread."""
        if self.size == self.series.shape[1]:
            self._make_room()
        profiles = (self.series, self.distances, self.nearest)
        _match(readings, self.count, self.size, self.filters, *profiles, self.novelty, self.ages)
        self.count += BLOCK
        self.size += BLOCK
        _vote(self.ages, self.count // BLOCK, self.usual, self.votes)

    def _make_room(self) -> None:
        self.size = min(self.size, LIBRARY)
        spare = BLOCK * (4 + self.size // 64)
        self.series = np.pad(self.series[:, -LIBRARY:], ((0, 0), (0, spare)))
        self.nearest = np.pad(self.nearest[:, -LIBRARY:], ((0, 0), (0, spare)), constant_values=_UNKNOWN)
        missing = min(LIBRARY, self.size + spare) - self.distances.shape[1]
        self.distances = np.pad(self.distances, ((0, 0), (missing, 0)))


@kernel
def jitter(count: int) -> float:
    """Uniform noise of unit variance that depends on `count` alone."""
    bits = np.uint64(count + (1 << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return (float(bits >> np.uint64(32)) / 2**32 - 0.5) * math.sqrt(12)


@kernel
def _filter(view: int, value: float, memory: Floats) -> float:
    for order in range(int(_VIEWS[view, 0])):
        previous = memory[order]
        memory[order] = value
        value -= previous
    if value != value:
        return value
    if memory[4] != memory[4]:
        memory[2], memory[3], memory[4] = value, 0.0, 0.0
    memory[4] += 1
    if _VIEWS[view, 1]:
        value -= memory[2]
        memory[2] += value / _VIEWS[view, 1]
    if _VIEWS[view, 2]:
        memory[3] += (value * value - memory[3]) / min(memory[4], _VIEWS[view, 2])
        value /= math.sqrt(memory[3] + 1e-30)
    return min(max(value, -1e12), 1e12)


@fast_kernel
def _fade(distances: Singles, past: Singles, value: np.float32, rate: np.float32) -> None:
    for i in range(len(distances)):
        square = (value - past[i]) * (value - past[i])
        distances[i] += rate * (square - distances[i]) if square == square else np.float32(0)


@kernel
def _first_distance(series: Singles, age: int, span: int) -> float:
    total = weights = 0.0
    for i in range(span + 1):
        square = float(series[i + age] - series[i]) ** 2
        total, weights = total * (1 - 1 / span), weights * (1 - 1 / span)
        if square == square:
            total, weights = total + square, weights + 1
    return total / weights if weights > span / 4 else _OUT_OF_REACH


@kernel
def _least(bits: Bits) -> int:
    least, place = _UNKNOWN, np.int32(0)
    for i in range(len(bits)):
        least = min(least, bits[i])
    for i in range(len(bits)):
        place = max(place, np.int32(i) if bits[i] == least else np.int32(0))
    return int(place)


@kernel
def _rank(nearest: Bits, distance: np.int32) -> float:
    below = known = np.int32(0)
    for i in range(len(nearest)):
        below = np.int32(below + np.int32(nearest[i] < distance))
        known = np.int32(known + np.int32(nearest[i] < _UNKNOWN))
    return float((below + 0.5) / (known + 1)) if known >= 30 else math.nan


@kernel
def _match(
    readings: Floats,
    count: int,
    size: int,
    filters: Floats,
    series: Singles,
    distances: Singles,
    nearest: Bits,
    novelty: Floats,
    ages: Bits,
) -> None:
    for view in range(len(_VIEWS)):
        span = int(_VIEWS[view, 3])
        for step in range(BLOCK):
            seen, row = count + step, size + step
            blur = _BLUR * jitter(seen + (view << 48)) if view >= RANKED else 0.0
            value = np.float32(_filter(view, readings[step], filters[view]) + blur)
            series[view, row] = value
            held = min(seen + 1, LIBRARY)
            profile = distances[view, distances.shape[1] - held :]
            _fade(profile, series[view, row + 1 - held :], value, np.float32(1 / span))
            if seen < LIBRARY:  # a new age is out of reach until enough readings lie that far apart
                profile[0] = _OUT_OF_REACH
                if seen >= span:
                    profile[span] = _first_distance(series[view], seen - span, span)
            bits = profile.view(np.int32)
            if view >= _FIRST_VOTER:
                stop = held - max(BLOCK, span // 2)
                age = held - 1 - _least(bits[:stop]) if value == value and stop > _EMBARGO else 0
                ages[view - _FIRST_VOTER, seen % ages.shape[1]] = age
            if view >= RANKED:
                continue
            rank = ratio = math.nan
            if value == value and held > _EMBARGO:
                earlier, bits = nearest[view, row + 1 - held : row + 1 - _EMBARGO], bits[: held - _EMBARGO]
                place = _least(bits)
                nearest[view, row] = bits[place]
                ratio = profile[place] / np.int32(earlier[place]).view(np.float32)
                if seen < LIBRARY:  # earlier states meet the new one too, so all have had as many chances
                    for i in range(len(earlier)):
                        earlier[i] = min(earlier[i], bits[i])
                if seen >= 2 * _EMBARGO + 32:
                    rank = _rank(earlier[2 * span :], bits[place])
            novelty[view, step] = rank
            if view == VELOCITY:
                novelty[RANKED, step] = ratio if rank == rank and ratio > _FIRST_REPEAT else math.nan


@kernel
def _vote(ages: Bits, blocks: int, usual: Singles, votes: Floats) -> None:
    """Bet, for each onset, that matches fall after it more often than chance or this stream's habit."""
    for h in range(HORIZON - 1, 0, -1):
        votes[h] = votes[h - 1]
    votes[0] = 0.0
    for voter in range(_VOTERS):
        span = _VIEWS[_FIRST_VOTER + voter, 3]
        nearby = max(BLOCK, span // 2)
        for settled in range(2):
            block = blocks - 1 - settled * (_SETTLED - 1)
            if block < 0:
                continue
            within = np.zeros(HORIZON)
            cast = hits = 0.0
            for step in range(BLOCK):
                age = ages[voter, (block * BLOCK + step) % ages.shape[1]]
                cast += age > 0
                h = (age - step + BLOCK - 1) // BLOCK
                if age > 0 and h < HORIZON:
                    within[h] += 1
            # The first states of a regime still carry its start, and are seldom matched.
            library = max(min(block * BLOCK - 3 * span, LIBRARY) - nearby, BLOCK)
            for h in range(min(HORIZON, block - _EMBARGO // BLOCK)):
                hits += within[h]
                chance = (h * BLOCK + BLOCK // 2 - nearby) / library
                if chance <= 0:
                    continue
                if settled:
                    usual[0, voter, h] += hits - usual[0, voter, h] / 1024
                    usual[1, voter, h] += cast * chance - usual[1, voter, h] / 1024
                else:
                    habit = max(1.0, (usual[0, voter, h] + 20) / (usual[1, voter, h] + 20))
                    chance = min(0.99, _LEAST_CHANCE + habit * chance)
                    won = hits * math.log(1 - _STAKE + _STAKE / chance) if hits else 0.0
                    votes[h] += (won + (cast - hits) * math.log(1 - _STAKE)) / span / _VOTERS
