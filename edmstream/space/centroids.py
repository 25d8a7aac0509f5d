"""The geometry of cells: which one a state lies in, and which can hold a state near it.

A frame is two rows, the centre and the scale of each coordinate. It takes a state to a float32 point.
"""

import math

import numpy as np

from edmstream.jit import Floats, Ints, Singles, fast_kernel, kernel

CLIP = 1e15  # keeps float32 squares finite, and only ever shortens a distance
_RELATIVE_ERROR = 1e-4
_ROUNDING = 2.5e-7  # float32 error of a distance, per unit of the query's norm
PADDING = 12  # FAISS skips cells numbered -1, which is quicker than setting nprobe for each search


@fast_kernel
def _distances_to(centroids: Floats, point: Floats, squares: Floats) -> None:
    for cell in range(len(squares)):
        squares[cell] = 0.0
    for j in range(len(point)):
        column, centre = centroids[j], point[j]
        for cell in range(len(squares)):
            squares[cell] += (column[cell] - centre) ** 2


@kernel
def _place(state: Floats, frame: Floats, centroids: Floats, point: Singles, squares: Floats) -> int:
    """Round `state` to a FAISS point, measure it against every centroid, and return the nearest."""
    rounded = np.empty(len(state))
    for j in range(len(state)):
        point[j] = min(max((state[j] - frame[0, j]) * frame[1, j], -CLIP), CLIP)
        rounded[j] = point[j]
    _distances_to(centroids, rounded, squares)
    # Squares order as their bits do, and a minimum of integers vectorises.
    bits = squares.view(np.int64)
    least = bits[0]
    for cell in range(len(bits)):
        least = min(least, bits[cell])
    nearest = 0
    for cell in range(len(bits)):
        nearest = max(nearest, cell if bits[cell] == least else 0)
    return nearest


@kernel
def assign(
    states: Floats,
    frame: Floats,
    centroids: Floats,
    radii: Floats,
    counts: Ints,
    points: Singles,
    cells: Ints,
) -> None:
    """Give each state its point and its cell, whose radius and count grow to hold it."""
    squares = np.empty(len(radii))
    for i in range(len(states)):
        cell = cells[i] = _place(states[i], frame, centroids, points[i], squares)
        radii[cell] = max(radii[cell], math.sqrt(squares[cell]))
        counts[cell] += 1


@kernel
def choose(
    query: Floats,
    frame: Floats,
    centroids: Floats,
    radii: Floats,
    counts: Ints,
    ranked: Floats,
    stretch: float,
    reach: float,
    point: Singles,
    chosen: Ints,
) -> tuple[int, int, float, float]:
    """Choose the cells within the ranking's bar, or within `reach` radii of the home cell if that is less.

    Returns their number, the states in them, the least distance to any other cell, and the error that
    float32 can put into a distance.
    """
    squares, bounds, centroid = np.empty(len(radii)), np.empty(len(radii)), np.empty(len(query))
    home = _place(query, frame, centroids, point, squares)
    norm = 0.0
    for j in range(len(query)):
        centroid[j] = centroids[j, home]
        norm += float(point[j]) ** 2
    rounding = _ROUNDING * math.sqrt(norm) + 1e-15
    _distances_to(centroids, centroid, bounds)
    own = squares[home]
    for cell in range(len(radii)):
        # A cell lies inside its radius, and beyond the plane halfway from the home centroid to its own.
        outside = math.sqrt(squares[cell]) - radii[cell]
        excess = squares[cell] - own - 1e-12 * (squares[cell] + radii[cell] * radii[cell])
        beyond = excess / (2 * math.sqrt(bounds[cell]))
        bounds[cell] = beyond if beyond > outside else outside
    radius = widened(ranked[-1], stretch, rounding)
    if reach < np.inf:
        radius = min(radius, reach * (radii[home] + math.sqrt(own)))
    chosen[0], probes, states, unprobed = home, 1, counts[home], np.inf
    for cell in range(len(radii)):
        if bounds[cell] < unprobed and cell != home:
            if bounds[cell] > radius:
                unprobed = bounds[cell]
            elif counts[cell]:
                chosen[probes] = cell
                probes += 1
                states += counts[cell]
    for i in range(probes, min(2 * probes + PADDING, len(chosen))):
        chosen[i] = -1
    return probes, states, unprobed, rounding


@kernel
def widened(square: float, stretch: float, rounding: float) -> float:
    """The farthest that the cells can put a state whose true squared distance is `square`."""
    return (math.sqrt(square) / stretch + rounding) * (1 + _RELATIVE_ERROR)
