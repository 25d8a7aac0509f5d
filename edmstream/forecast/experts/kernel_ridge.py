"""Kernel ridge regression on a state's neighbours: an S-map whose local map may curve."""

import math

import numpy as np

from edmstream.forecast.experts.trail import FILLED, OBSERVED
from edmstream.jit import Floats, Ints, fast_kernel, kernel
from edmstream.space.history import outcome

SIZE = 48  # neighbours and the query. A constant, so that the loops over it unroll into vector code
NEIGHBOURS = SIZE - 1
_END = np.uint64(SIZE)
_WIDTH = 12.0  # of the kernel, in mean squared distances to the neighbours
_LEAST_RIDGE = 1e-10
_STRAY = 8.0


@kernel
def _start(row: int) -> np.uint64:
    """Where the upper triangle's row begins, in whole vectors. Unsigned indices need no wrap-around test."""
    return np.uint64(row // 16 * 16)


@kernel
def gather(
    values: Floats,
    steps: Ints,
    size: int,
    rows: Ints,
    found: int,
    anchor: float,
    kept: Ints,
    outcomes: Floats,
) -> int:
    """Keep the neighbours whose next reading is known, and return their number.

    ``outcomes[h, i]`` becomes what followed neighbour i after h + 1 steps, less the share `anchor` ** (h + 1)
    of its own value. A lone outcome far from all the others, a spike, counts as unknown.
    """
    count = 0
    for i in range(found):
        if outcome(values[OBSERVED], steps, size, rows[i], 1) == values[OBSERVED, rows[i] + 1]:
            kept[count] = rows[i]
            count += 1
    share = 1.0
    for ahead in range(len(outcomes)):
        share *= anchor
        total = squares = 0.0
        known, farthest, reach, centre = 0, 0, 0.0, np.nan
        for i in range(count):
            value = (
                outcome(values[OBSERVED], steps, size, kept[i], ahead + 1) - share * values[FILLED, kept[i]]
            )
            outcomes[ahead, i] = value
            if value == value:
                centre = value if known == 0 else centre
                known, total, squares = known + 1, total + value - centre, squares + (value - centre) ** 2
        for i in range(count):
            if abs(outcomes[ahead, i] - centre - total / known) > reach:
                farthest, reach = i, abs(outcomes[ahead, i] - centre - total / known)
        rest = squares - total * total / known - reach * reach * known / (known - 1)
        if known > 8 and reach * reach > _STRAY * _STRAY * rest:
            outcomes[ahead, farthest] = np.nan
    return count


@fast_kernel
def similarities(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    now: int,
    kept: Ints,
    count: int,
    gram: Floats,
) -> None:
    """The kernel between the kept states, with the state at row `now` last. Fills the upper triangle."""
    dimensions = (len(lags) + 3) // 4 * 4
    offsets = np.zeros((dimensions, SIZE))
    total = 0.0
    for j in range(len(lags)):
        centre = values[channels[j], max(now - lags[j], 0)]
        for i in range(count):
            offsets[j, i] = (values[channels[j], kept[i] - lags[j]] - centre) * weights[j]
            total += offsets[j, i] ** 2
    rate = count / (_WIDTH * total) if total > 0 else 0.0
    line = np.empty(SIZE)
    for i in range(count):
        for other in range(SIZE):
            line[other] = 0.0
        for group in range(dimensions // 4):
            j = 4 * group
            a, b, c, d = offsets[j, i], offsets[j + 1, i], offsets[j + 2, i], offsets[j + 3, i]
            for other in range(_start(i), _END):
                line[other] += (
                    (offsets[j, other] - a) ** 2
                    + (offsets[j + 1, other] - b) ** 2
                    + (offsets[j + 2, other] - c) ** 2
                    + (offsets[j + 3, other] - d) ** 2
                )
        for other in range(_start(i), _END):
            gram[i, other] = 1 + 1 / (1 + rate * line[other])  # the first 1 is the unknown local mean


@fast_kernel
def factorise(gram: Floats, count: int, ridge: float, factor: Floats) -> None:
    """The upper Cholesky factor of the first `count` rows of `gram` plus `ridge`."""
    line = np.empty(SIZE)
    for i in range(count):
        for other in range(_start(i), _END):
            line[other] = gram[i, other]
        for group in range(i // 4):
            j = 4 * group
            a, b, c, d = factor[j, i], factor[j + 1, i], factor[j + 2, i], factor[j + 3, i]
            for other in range(_start(i), _END):
                line[other] -= (
                    a * factor[j, other]
                    + b * factor[j + 1, other]
                    + c * factor[j + 2, other]
                    + d * factor[j + 3, other]
                )
        for j in range(i - i % 4, i):
            a = factor[j, i]
            for other in range(_start(i), _END):
                line[other] -= a * factor[j, other]
        line[i] = max(line[i], 0.0) + ridge
        scale = 1 / math.sqrt(line[i])
        for other in range(SIZE):
            factor[i, other] = line[other] * scale if other >= i else 0.0


@fast_kernel
def moments(outcomes: Floats, count: int) -> tuple[float, float]:
    """The mean and variance of the known outcomes."""
    known, total, squares, centre = 0, 0.0, 0.0, np.nan
    for i in range(count):
        if outcomes[i] == outcomes[i]:
            centre = outcomes[i] if known == 0 else centre
            known, total, squares = (
                known + 1,
                total + (outcomes[i] - centre),
                squares + (outcomes[i] - centre) ** 2,
            )
    return centre + total / known, max(squares / known - (total / known) ** 2, 0.0)


@fast_kernel
def regress(factor: Floats, count: int, ridge: float, outcomes: Floats) -> tuple[float, float]:
    """The regression's mean and standard deviation at the query. Unknown outcomes bring no news."""
    mean, _ = moments(outcomes, count)
    expected = np.zeros(SIZE)
    energy, unexplained = 0.0, 2.0
    for i in range(count):
        if outcomes[i] == outcomes[i]:
            news = (outcomes[i] - mean - expected[i]) / factor[i, i]
            for other in range(SIZE):
                expected[other] += news * factor[i, other]
            energy += news * news
            unexplained -= factor[i, SIZE - 1] ** 2
    return mean + expected[SIZE - 1], math.sqrt(energy / count * (max(unexplained, 0.0) + ridge))


@kernel
def ridge_for(noise: float, outcomes: Floats, gram: Floats, count: int) -> float:
    """The ridge at which `noise` weighs against the variance of these outcomes."""
    # Exact matches that all agree show that there is no noise here.
    matches, agree = 0, True
    while matches < count and gram[matches, SIZE - 1] == 2:
        agree &= outcomes[matches] == outcomes[0]
        matches += 1
    if matches >= 4 and agree:
        return _LEAST_RIDGE
    variance = moments(outcomes, count)[1]
    return min(max(noise / variance, _LEAST_RIDGE), 1e3) if variance > 0 else 1.0
