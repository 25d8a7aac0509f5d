"""Kernel ridge regression on a state's neighbours: an S-map whose local map may curve."""

import math

import numpy as np

from edmstream.forecast.experts.trail import FILLED, OBSERVED
from edmstream.jit import Floats, Ints, fast_kernel, kernel
from edmstream.lanes import LANES, Lanes, load, repeated, store
from edmstream.space.history import outcome

SIZE = 6 * LANES  # the neighbours, and then the query
NEIGHBOURS = SIZE - 1
_WIDTH = 12.0  # of the kernel, in mean squared distances to the neighbours
_LEAST_RIDGE = 1e-10
_STRAY = 8.0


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
    observed, count = values[OBSERVED], 0
    for i in range(found):
        kept[count] = rows[i]
        count += outcome(observed, steps, size, rows[i], 1) == observed[rows[i] + 1]
    share = 1.0
    for ahead in range(len(outcomes)):
        share *= anchor
        line = outcomes[ahead]
        for i in range(count):
            line[i] = outcome(observed, steps, size, kept[i], ahead + 1) - share * values[FILLED, kept[i]]
        _drop_stray(line, count)
    return count


@kernel
def _drop_stray(outcomes: Floats, count: int) -> None:
    known, mean, variance = _moments(outcomes, count)
    farthest, reach = 0, 0.0
    for i in range(count):
        if (outcomes[i] - mean) ** 2 > reach:
            farthest, reach = i, (outcomes[i] - mean) ** 2
    rest = known * variance - reach * known / (known - 1)
    if known > 8 and reach > _STRAY * _STRAY * rest:
        outcomes[farthest] = np.nan


@fast_kernel
def _moments(outcomes: Floats, count: int) -> tuple[int, float, float]:
    """The number, mean and variance of the known outcomes."""
    known, total, squares, centre = 0, 0.0, 0.0, np.nan
    for i in range(count):
        centre = outcomes[i]
        if centre == centre:
            break
    for i in range(count):
        is_known = outcomes[i] == outcomes[i]
        offset = outcomes[i] - centre if is_known else 0.0
        known, total, squares = known + is_known, total + offset, squares + offset * offset
    return known, centre + total / known, max(squares / known - (total / known) ** 2, 0.0)


@fast_kernel
def _products(matrix: Floats, depth: int, i: int, column: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Over `depth` rows, the products of columns `i` to `i + 3` with the `LANES` columns from `column` on."""
    a = b = c = d = repeated(0.0)
    own = np.uint64(i)
    for j in range(depth):
        lanes = load(matrix, j * SIZE + column)
        a, b = a + matrix[j, own] * lanes, b + matrix[j, own + np.uint64(1)] * lanes
        c, d = c + matrix[j, own + np.uint64(2)] * lanes, d + matrix[j, own + np.uint64(3)] * lanes
    return a, b, c, d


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
    offsets, norms, total = np.zeros((len(lags), SIZE)), np.zeros(SIZE), 0.0
    for j in range(len(lags)):
        channel, lag, weight = np.uint64(channels[j]), lags[j], weights[j]
        centre = values[channel, max(now - lag, 0)]
        for i in range(count):
            offsets[j, i] = (values[channel, np.uint64(kept[i] - lag)] - centre) * weight
    for column in range(0, SIZE, LANES):
        squares = repeated(0.0)
        for j in range(len(lags)):
            squares += load(offsets, j * SIZE + column) * load(offsets, j * SIZE + column)
        store(norms, column, squares)
    for i in range(count):
        total += norms[i]
    rate = count / (_WIDTH * total) if total > 0 else 0.0
    for i in range(0, count, 4):
        for column in range(i - i % LANES, SIZE, LANES):
            products = _products(offsets, len(lags), i, column)
            for row in range(4):
                squares = norms[i + row] + load(norms, column) - 2.0 * products[row]
                # The first 1 is the unknown local mean.
                store(gram, (i + row) * SIZE + column, 1.0 + 1.0 / (1.0 + rate * squares))


@fast_kernel
def factorise(gram: Floats, count: int, ridge: float, factor: Floats) -> None:
    """The upper Cholesky factor of the first `count` rows of `gram` plus `ridge`, its diagonal inverted."""
    for i in range(0, count, 4):
        for column in range(i - i % LANES, SIZE, LANES):
            products = _products(factor, i, i, column)
            for row in range(4):
                at = (i + row) * SIZE + column
                store(factor, at, load(gram, at) - products[row])
        # Four rows are finished together. Their own corner comes first, where a to d are the rows.
        a = _inverse_root(factor[i, i], ridge)
        ab, ac, ad = a * factor[i, i + 1], a * factor[i, i + 2], a * factor[i, i + 3]
        b = _inverse_root(factor[i + 1, i + 1] - ab * ab, ridge)
        bc, bd = b * (factor[i + 1, i + 2] - ab * ac), b * (factor[i + 1, i + 3] - ab * ad)
        c = _inverse_root(factor[i + 2, i + 2] - ac * ac - bc * bc, ridge)
        cd = c * (factor[i + 2, i + 3] - ac * ad - bc * bd)
        d = _inverse_root(factor[i + 3, i + 3] - ad * ad - bd * bd - cd * cd, ridge)
        for column in range(i - i % LANES, SIZE, LANES):
            at = i * SIZE + column
            first = a * load(factor, at)
            second = b * (load(factor, at + SIZE) - ab * first)
            third = c * (load(factor, at + 2 * SIZE) - ac * first - bc * second)
            fourth = d * (load(factor, at + 3 * SIZE) - ad * first - bd * second - cd * third)
            for row, lanes in enumerate((first, second, third, fourth)):
                store(factor, at + row * SIZE, lanes)
        factor[i, i], factor[i + 1, i + 1], factor[i + 2, i + 2], factor[i + 3, i + 3] = a, b, c, d


@kernel
def _inverse_root(pivot: float, ridge: float) -> float:
    return 1 / math.sqrt(max(pivot, 0.0) + ridge)


@fast_kernel
def regress(factor: Floats, count: int, ridge: float, outcomes: Floats) -> tuple[float, float]:
    """The regression's mean and standard deviation at the query. Unknown outcomes bring no news."""
    mean = _moments(outcomes, count)[1]
    expected = np.zeros(SIZE)
    energy, unexplained = 0.0, 2.0
    for i in range(count):
        if outcomes[i] == outcomes[i]:
            news = (outcomes[i] - mean - expected[i]) * factor[i, i]
            for column in range(i - i % LANES, SIZE, LANES):
                store(expected, column, load(expected, column) + news * load(factor, i * SIZE + column))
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
    variance = _moments(outcomes, count)[2]
    return min(max(noise / variance, _LEAST_RIDGE), 1e3) if variance > 0 else 1.0
