"""Recurrence: how closely the latest stretch of readings matches earlier ones, and how old those are.

A view filters the readings and embeds them with exponentially fading lags. Its distance to the state at
every age then follows from the previous step's in one vectorised pass, with no search.
"""

import math

import numpy as np
from numpy.typing import NDArray

from edmstream.jit import Floats, Ints, Singles, fast_kernel, kernel
from edmstream.regime.ledger import BLOCK, HORIZON
from edmstream.regime.scores import jitter
from edmstream.state import Stateful

Bits = NDArray[np.int32]  # distances are compared as their bits, since integer minima vectorise

# Each view: how often it is differenced, the steps over which it removes the mean and the amplitude
# (0: never), and the steps over which its lags fade.
_VIEWS = np.array([(0, 0, 0, 4), (0, 0, 0, 24), (1, 0, 0, 6), (1, 0, 0, 24), (2, 0, 16, 10), (0, 8, 16, 8)])
VIEWS = len(_VIEWS)
REACH = 2048  # the oldest match, in readings

(
    NEAREST,  # the log of the distance to the best match, leaving out the latest
    TYPICAL,  # the mean of that log over the best match of each stretch of the past
    ISOLATION,  # how that compares with the matches' own
    RECENCY,  # how young the best match is
    SWITCH,  # whether it is a new one, and not the last one a step further on
    MISS,  # how far the step lay from those that followed the matches, counting mostly the farthest
    SCORES,
) = range(7)
# Tallies since each onset: best matches found, how many chance would put after the onset, and how many were;
# then the products of each step with those that followed matches after the onset, and their squares.
CAST, EXPECTED, HITS, AGREEMENT, SCATTER = range(5)

_SEARCH_EVERY = 4
_MATCHES = 8
_EMBARGO = 8  # blocks left out of a distance, so that a new regime cannot vouch for itself
_STRETCH = 16
_FEWEST = 12
_OUT_OF_REACH = 1e4
_TAKEN = np.int32(0x7F000000)
_BLUR = 0.02  # on an exact cycle, the slow filters' own settling would otherwise favour recent matches


class Recurrence(Stateful):
    """The distance profiles of one regime.

    Attributes
    ----------
    series
        Each view of each reading, then each view's `TYPICAL`.
    distances
        ``distances[view, -1 - age]``, from the latest state.
    matches
        The ages of each view's best matches, the best first and 0 for none.
    tallies
        ``tallies[view, tally, span - 1]``, for an onset that many blocks ago.
    """

    def __init__(self) -> None:
        self.count = self.size = 0
        self.series: Singles = np.zeros((2 * VIEWS, 0), np.float32)
        self.distances: Singles = np.zeros((VIEWS, 0), np.float32)
        self.filters: Floats = np.zeros((VIEWS, 5))
        self.matches: Ints = np.zeros((VIEWS, _MATCHES), np.int64)
        self.tallies: Singles = np.zeros((VIEWS, 5, HORIZON), np.float32)

    def add(self, readings: Floats, out: Floats) -> None:
        """Take one block of readings of about unit spread, and put each view's `SCORES` in `out`, or NaN."""
        if self.size == self.series.shape[1]:
            self._make_room()
        profiles = (self.filters, self.series, self.distances)
        _follow(readings, self.count, self.size, *profiles, self.matches, self.tallies, out)
        self.count += BLOCK
        self.size += BLOCK

    def _make_room(self) -> None:
        self.size = min(self.size, REACH)
        spare = BLOCK * (8 + self.size // 64)
        self.series = np.hstack([self.series[:, -REACH:], np.zeros((len(self.series), spare), np.float32)])
        missing = min(REACH, self.size + spare) - self.distances.shape[1]
        self.distances = np.hstack([np.zeros((VIEWS, missing), np.float32), self.distances])


@kernel
def _filter(view: int, value: float, memory: Floats) -> float:
    for order in range(_VIEWS[view, 0]):
        previous = memory[order] if memory[order] else math.nan  # readings are dithered, so 0 means unset
        memory[order] = value
        value -= previous
    if value != value:
        return value
    memory[4] += 1
    if _VIEWS[view, 1]:
        value -= memory[2]
        memory[2] += value / min(memory[4], _VIEWS[view, 1])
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
    return total / weights if weights else _OUT_OF_REACH


@kernel
def _least(bits: Bits, start: int, stop: int) -> np.int32:
    least = _TAKEN
    for i in range(np.uint64(start), np.uint64(stop)):
        least = min(least, bits[i])
    return least


@kernel
def _place(bits: Bits, start: int, stop: int) -> int:
    least, place = _least(bits, start, stop), np.int32(0)
    for i in range(np.uint64(start), np.uint64(stop)):
        place = max(place, np.int32(i) if bits[i] == least else np.int32(0))
    return int(place)


@kernel
def _log(bits: np.int32) -> float:
    """Nearly the base-2 logarithm of the number with these bits."""
    return max(float(bits) / 2**23 - 127, -30.0)


@kernel
def _choose(bits: Bits, blocks: int, age: int, minima: Bits, matches: Ints) -> None:
    """Find each block's least distance, and the best matches. `age` is that of the first distance.

    Only a block that beats both its neighbours holds a match, so that one pass of the orbit gives one.
    """
    best, rivals = minima[0], minima[1]
    for block in range(np.uint64(blocks)):
        least = _TAKEN
        for i in range(np.uint64(BLOCK)):
            least = min(least, bits[np.uint64(BLOCK) * block + i])
        best[block + np.uint64(1)] = least
    best[0] = best[blocks + 1] = _TAKEN
    for block in range(np.uint64(blocks)):
        before, own, after = best[block], best[block + np.uint64(1)], best[block + np.uint64(2)]
        rivals[block] = own if own < before and own <= after else _TAKEN
    for rank in range(_MATCHES):
        block = _place(rivals, 0, blocks)
        found = rivals[block] < _TAKEN
        matches[rank] = age - _place(bits, BLOCK * block, BLOCK * block + BLOCK) if found else 0
        rivals[block] = _TAKEN


@kernel
def _score(
    best: Bits, blocks: int, newest: int, typical: Singles, row: int, matches: Ints, out: Floats
) -> None:
    """Add half of each score of distance to `out`. The last of the `blocks` is `newest` blocks old."""
    stop = 1 + max(blocks + newest - _EMBARGO, 1)
    total = stretches = 0.0
    for end in range(stop, _STRETCH, -_STRETCH):
        total, stretches = total + _log(_least(best, end - _STRETCH, end)), stretches + 1
    for i in range(_SEARCH_EVERY):
        typical[row - i] = total / stretches
    excess = compared = 0.0
    for age in matches:
        ratio = 3 * (typical[row] - typical[row - age])
        if age > _EMBARGO * BLOCK and ratio == ratio:
            excess, compared = excess + ratio / math.sqrt(1 + ratio * ratio), compared + 1
    out[NEAREST] += _log(_least(best, 1, stop)) / 2
    out[TYPICAL] += typical[row] / 2
    out[ISOLATION] += excess / compared / 2


@fast_kernel
def _vote(blocks: int, newest: int, best: int, tallies: Singles) -> None:
    """Count a match that is `best` blocks old, chosen among `blocks`, for each onset that divides those."""
    for i in range(np.uint64(newest), np.uint64(min(newest + blocks - 1, HORIZON))):
        tallies[CAST, i] += np.float32(1)
        tallies[EXPECTED, i] += np.float32(np.int32(i) + 1 - newest) / np.float32(blocks)
        tallies[HITS, i] += np.float32(np.int32(i) >= best)


@fast_kernel
def _agree(series: Singles, row: int, step: int, matches: Ints, products: Singles, tallies: Singles) -> float:
    """If the rule has changed, the steps that follow a state are like those after its newer matches.

    Returns the `MISS` of the steps since the last search.
    """
    if not matches[-1]:
        return math.nan
    for rank in range(_MATCHES):
        products[rank] = 0
    miss = steps = 0.0
    for now in range(row + 1 - _SEARCH_EVERY, row + 1):
        total = squares = known = 0.0
        for age in matches:
            move = np.float64(series[now - age] - series[now - age - 1])
            if move == move:
                total, squares, known = total + move, squares + move * move, known + 1
        mean = total / known
        own = series[now] - series[now - 1] - mean
        scatter = squares - total * mean + own * own + 1e-12
        share, weight = own * own / scatter, own * known / scatter
        if share == share and known > 2:
            miss, steps = miss + share * share * share, steps + 1
        for rank in range(_MATCHES):
            product = weight * (series[now - matches[rank]] - series[now - matches[rank] - 1] - mean)
            products[rank] += product if product == product and known > 2 else 0.0
    for i in range(HORIZON):
        agreement = np.float32(0)
        for rank in range(_MATCHES):
            after_onset = np.int32(matches[rank] + _SEARCH_EVERY - step) <= np.int32(i * BLOCK)
            agreement += products[rank] if after_onset else np.float32(0)
        tallies[AGREEMENT, i] += agreement
        tallies[SCATTER, i] += agreement * agreement
    return 6 * miss / steps


@kernel
def _follow(
    readings: Floats,
    count: int,
    size: int,
    filters: Floats,
    series: Singles,
    distances: Singles,
    matches: Ints,
    tallies: Singles,
    out: Floats,
) -> None:
    minima, products = np.empty((2, REACH // BLOCK + 2), np.int32), np.empty(_MATCHES, np.float32)
    for view in range(VIEWS):
        span, scores, tally = _VIEWS[view, 3], out[view * SCORES :], tallies[view]
        own, typical, chosen = series[view], series[VIEWS + view], matches[view]
        for kind in range(len(tally)):
            carried = np.float32(0)
            for i in range(HORIZON):
                tally[kind, i], carried = carried, tally[kind, i]
        for score in range(SCORES):
            scores[score] = 0.0
        present = False
        for step in range(BLOCK):
            seen, row = count + step, size + step
            blur = _BLUR * jitter(seen + (view << 48)) if _VIEWS[view, 2] else 0.0
            own[row], typical[row] = _filter(view, readings[step], filters[view]) + blur, np.nan
            present |= own[row] == own[row]
            held = min(seen + 1, REACH)
            profile = distances[view, distances.shape[1] - held :]
            _fade(profile, own[row + 1 - held :], own[row], np.float32(1 / span))
            if span <= seen < REACH:  # enough readings now lie this far apart
                profile[span] = _first_distance(own, seen - span, span)
            if (step + 1) % _SEARCH_EVERY:
                continue
            scores[MISS] += _agree(own, row, step, chosen, products, tally) / 2
            # A regime's first states still carry its start, and the latest overlap the present one.
            settled = span + max(BLOCK, span // 2, 2 * _VIEWS[view, 2])
            first = (max(seen + 1 - held + _SEARCH_EVERY, settled) + BLOCK - 1) // BLOCK
            stop = (seen - max(BLOCK, span // 2)) // BLOCK
            blocks, newest, previous = stop - first, count // BLOCK + 1 - stop, chosen[0]
            if present and blocks >= _FEWEST // 2:
                oldest = seen - first * BLOCK
                _choose(profile.view(np.int32)[held - 1 - oldest :], blocks, oldest, minima, chosen)
                best = count // BLOCK - (seen - chosen[0]) // BLOCK
                _vote(blocks, newest, best, tally)
                _score(minima[0], blocks, newest, typical, row, chosen, scores)
                scores[RECENCY] += 0.5 - (best - newest + 0.5) / blocks
                scores[SWITCH] += (abs(chosen[0] - previous) > 2 + span // 8) / 2
            else:
                chosen[-1] = 0
            if not present or blocks < _FEWEST:
                for score in range(SCORES):
                    scores[score] = np.nan
            present = False
