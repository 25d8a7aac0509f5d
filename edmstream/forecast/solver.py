"""The local solver: weighted linear least squares by QR, and the small pieces of algebra beside it.

A fit is a triangle: `absorb` folds blocks of weighted rows into it, and `solve` reads the coefficients off.
QR, unlike the normal equations, stays accurate on the nearly collinear lags of a smooth signal.
"""

import math

import numpy as np

from edmstream.jit import Floats, Ints, fast_kernel, kernel
from edmstream.lanes import LANES, load, padded, repeated, store, summed

_RANK_TOLERANCE = 1e-11
_FAINTEST = 100.0  # weights below exp(-100) are 0, which keeps slow subnormal numbers out


@fast_kernel
def decay(exponents: Floats) -> None:
    """Replace each x >= 0 by exp(-x), to 1e-12, and NaN by 0. Unlike the library's exp, this vectorises."""
    for i in range(len(exponents)):
        kept = exponents[i] < _FAINTEST
        x = exponents[i] * (-1 / 256) if kept else 0.0
        y = 1 / 40320 + x * (1 / 362880 + x * (1 / 3628800 + x * (1 / 39916800 + x / 479001600)))
        y = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * y)))
        y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * y)))
        for _ in range(8):
            y *= y
        exponents[i] = y if kept else 0.0


@fast_kernel
def absorb(triangle: Floats, block: Floats, count: int) -> None:
    """Fold ``block[:, :count]``, one weighted observation a column, into `triangle`. Overwrites `block`.

    An observation is the weight times: 1, each coordinate, and the outcome. A triangle may be wider than
    it is tall, to hold several outcomes; `block` is then left with their residuals. Its width is `padded`.
    """
    for j in range(len(block)):
        for i in range(count, padded(count)):
            block[j, i] = 0.0
    for j in range(len(triangle)):
        _reflect(triangle, block, j, count)


@fast_kernel
def penalise(triangle: Floats, penalties: Floats) -> Floats:
    """`absorb` an observation for each input, in which it alone is not 0. Returns the block."""
    block = np.zeros((triangle.shape[1], padded(len(triangle))))
    for j in range(len(triangle)):
        block[j, j] = penalties[j]
        _reflect(triangle, block, j, j + 1)
    return block


@fast_kernel
def _reflect(triangle: Floats, block: Floats, j: int, count: int) -> None:
    """Householder's reflection of row `j` of `block` into the triangle, applied to four rows at a time."""
    width, last, head, length = block.shape[1], triangle.shape[1] - 1, 0.0, 0.0
    for first in range(j, last + 1, 4):
        a = b = c = d = repeated(0.0)
        for i in range(0, count, LANES):
            own = load(block, j * width + i)
            a += own * load(block, first * width + i)
            b += own * load(block, min(first + 1, last) * width + i)
            c += own * load(block, min(first + 2, last) * width + i)
            d += own * load(block, min(first + 3, last) * width + i)
        products = (summed(a), summed(b), summed(c), summed(d))
        if first == j:
            if products[0] < 1e-280:
                return
            length = math.sqrt(triangle[j, j] ** 2 + products[0])
            head, triangle[j, j] = triangle[j, j] + length, length
        for other in range(max(first, j + 1), min(first + 3, last) + 1):
            product = (head * triangle[j, other] + products[other - first]) / (head * length)
            triangle[j, other] = product * head - triangle[j, other]
            for i in range(0, count, LANES):
                at = other * width + i
                store(block, at, load(block, at) - product * load(block, j * width + i))


@kernel
def solve(triangle: Floats, ridge: float, fit: Floats) -> float:
    """Write the intercept and slopes to `fit`, and return the weighted root mean square residual.

    `ridge` penalises squared slopes, relative to the coordinates' mean weighted variance. A rank-deficient
    fit gets the slopes of least norm.
    """
    size = len(triangle) - 1
    uncentred = centred = 0.0
    for j in range(1, size):
        uncentred += triangle[0, j] ** 2
        for i in range(1, j + 1):
            centred += triangle[i, j] ** 2
    if ridge > 0:
        penalties = np.zeros(size + 1)
        for j in range(1, size):
            penalties[j] = math.sqrt(ridge * centred / (size - 1))
        penalise(triangle, penalties)
    floor = _RANK_TOLERANCE * math.sqrt(uncentred + centred)
    full_rank = True
    for j in range(1, size):
        full_rank &= triangle[j, j] > 100 * floor
    if not full_rank:
        _least_norm(triangle, floor, fit)
    for j in range(size - 1 if full_rank else 0, -1, -1):
        rest = triangle[j, size]
        for other in range(j + 1, size):
            rest -= triangle[j, other] * fit[other]
        fit[j] = rest / triangle[j, j]
    return float(triangle[size, size] / triangle[0, 0])


@fast_kernel
def _least_norm(triangle: Floats, floor: float, fit: Floats) -> None:
    """Rotate the equations until they are orthogonal (Jacobi's SVD), and keep those above `floor`."""
    size = len(triangle) - 1
    for _ in range(30):
        settled = True
        for a in range(1, size):
            for b in range(a + 1, size):
                first = second = shared = 0.0
                for j in range(1, size):
                    first += triangle[a, j] ** 2
                    second += triangle[b, j] ** 2
                    shared += triangle[a, j] * triangle[b, j]
                larger, smaller = math.sqrt(max(first, second)), math.sqrt(min(first, second))
                if abs(shared) <= 1e-14 * larger * max(smaller, floor):
                    continue
                settled = False
                angle = 0.5 * math.atan(2 * shared / (second - first))
                cosine, sine = math.cos(angle), math.sin(angle)
                for j in range(1, size + 1):
                    upper, lower = triangle[a, j], triangle[b, j]
                    triangle[a, j] = cosine * upper - sine * lower
                    triangle[b, j] = sine * upper + cosine * lower
        if settled:
            break
    for j in range(1, size):
        fit[j] = 0.0
    for a in range(1, size):
        square = 0.0
        for j in range(1, size):
            square += triangle[a, j] ** 2
        if square > floor * floor:
            for j in range(1, size):
                fit[j] += triangle[a, j] * triangle[a, size] / square


@fast_kernel
def locality(distances: Floats, theta: float, weights: Floats) -> bool:
    """S-map weights exp(-theta d / mean d), scaled so the largest is 1. A NaN distance gets none.

    Returns whether there is any distance.
    """
    total, count, least = 0.0, 0, np.int64(2**63 - 1)
    bits = distances.view(np.int64)  # distances order as their bits do, and integer minima vectorise
    for i in range(len(distances)):
        known = distances[i] == distances[i]
        total += distances[i] if known else 0.0
        count += known
        least = min(least, bits[i] if known else np.int64(2**63 - 1))
    nearest = np.int64(least).view(np.float64)
    rate = theta * count / total if total > 0 else 0.0
    for i in range(len(distances)):
        weights[i] = rate * (distances[i] - nearest)
    decay(weights)
    return count > 0


@kernel
def fit_neighbours(
    values: Floats,
    channels: Ints,
    lags: Ints,
    scales: Floats,
    query: Floats,
    rows: Ints,
    outcomes: Floats,
    weights: Floats,
    ridge: float,
    fit: Floats,
) -> float:
    """Fit `outcomes` on the states at `rows`, with each row multiplied by its weight.

    ``fit[0]`` becomes the forecast at `query`, and ``fit[1:]`` the slopes in the user's units. `scales` are
    the embedding's weights. Returns the weighted root mean square residual.
    """
    triangle = fold_neighbours(values, channels, lags, scales, query, rows, outcomes, weights)
    return finish(triangle, ridge, outcomes[0], scales, fit)


@kernel
def fold_neighbours(
    values: Floats,
    channels: Ints,
    lags: Ints,
    scales: Floats,
    query: Floats,
    rows: Ints,
    outcomes: Floats,
    weights: Floats,
) -> Floats:
    """The triangle behind `fit_neighbours`, with states centred on `query` and outcomes on the first."""
    size, count, level = len(lags) + 2, len(rows), outcomes[0]
    triangle, block = np.zeros((size, size)), np.empty((size, padded(count)))
    for i in range(count):
        block[0, i], block[size - 1, i] = weights[i], weights[i] * (outcomes[i] - level)
    for j in range(len(lags)):
        channel, lag, scale, centre = np.uint64(channels[j]), lags[j], scales[j], query[j]
        for i in range(count):
            block[j + 1, i] = weights[i] * scale * (values[channel, np.uint64(rows[i] - lag)] - centre)
    absorb(triangle, block, count)
    return triangle


@kernel
def finish(triangle: Floats, ridge: float, level: float, scales: Floats, fit: Floats) -> float:
    """`solve`, for outcomes that had `level` taken off and coordinates multiplied by `scales`."""
    residual = solve(triangle, ridge, fit)
    fit[0] += level
    for j in range(len(scales)):
        fit[j + 1] *= scales[j]
    return residual
