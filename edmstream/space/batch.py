"""The neighbours of many states at once, among a library that is known in advance.

The ranking is the index's own. Such a library needs no cells that can grow, and a call to FAISS costs more
than a whole search does here, so the states are halved into nested boxes and only the near boxes are scanned.
"""

import numpy as np

from edmstream.jit import Floats, Ints, kernel
from edmstream.space.embedding import Embedding
from edmstream.space.ranking import offer

_LEAF_PER_COORDINATE = 16
_NOW = 2**62  # `offer` prefers the higher label, so labels count down from here with distance in time


def nearest(
    values: Floats, embedding: Embedding, library: Ints, origins: Ints, k: int, exclusion: int = 0
) -> tuple[Ints, Floats]:
    """For the state at each of `origins`, the `k` nearest `library` rows and their distances, nearest first.

    Every state must be whole. Rows within `exclusion` of the origin are passed over, the origin included.
    Equal distances go to the row nearer in time, then to the earlier. Spare places hold -1 and infinity.
    """
    rows, squares = Boxes(values, embedding, library).search(origins, k, embedding.weights, exclusion)
    return rows, np.sqrt(squares, out=squares)


class Boxes:
    """The whole states at the rows `library`, in nested boxes."""

    def __init__(self, values: Floats, embedding: Embedding, library: Ints) -> None:
        self._values, self._embedding = values, embedding
        # Time is one more coordinate, which counts only among equal states.
        self._points = np.empty((len(embedding) + 1, len(library)))
        self._points[:-1], self._points[-1] = embedding.states(values, library).T, library
        if len(library):
            leaf = _LEAF_PER_COORDINATE * len(embedding)
            self._nodes, self._boxes = _split(self._points, np.abs(embedding.weights), leaf)

    def search(
        self, origins: Ints, k: int, weights: Floats, exclusion: int = 0, spans: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """As `nearest`, with distances squared. `spans` holds the first and last row each may use."""
        rows, squares = np.full((len(origins), k), -1, np.int64), np.full((len(origins), k), np.inf)
        if self._points.size:
            queries = np.ascontiguousarray(self._embedding.states(self._values, origins))
            limits = np.empty((len(origins), 3), np.int64)
            limits[:, 0], limits[:, 1:] = origins, (0, _NOW) if spans is None else spans
            _search(
                self._points, weights, self._nodes, self._boxes, queries, limits, exclusion, rows, squares
            )
        return rows, squares


@kernel
def _split(points: Floats, weights: Floats, leaf: int) -> tuple[Ints, Floats]:
    """Reorder `points` into boxes. A node is its first point, its end, and its first child or 0."""
    time, size = len(points) - 1, points.shape[1]
    nodes, boxes = np.empty((2 * size, 3), np.int64), np.empty((2 * size, time + 1, 2))
    nodes[0, 0], nodes[0, 1] = 0, size
    node, count = 0, 1
    while node < count:
        start, stop = nodes[node, 0], nodes[node, 1]
        axis, widest = time, 0.0
        for j in range(time + 1):
            low = high = points[j, start]
            for i in range(start, stop):
                low, high = min(low, points[j, i]), max(high, points[j, i])
            boxes[node, j, 0], boxes[node, j, 1] = low, high
            if j < time and (high - low) * weights[j] > widest:
                axis, widest = j, (high - low) * weights[j]
        low, high = boxes[node, axis, 0], boxes[node, axis, 1]
        nodes[node, 2] = 0
        if stop - start > leaf and low < high:
            cut, middle = low + (high - low) / 2, start
            cut = cut if cut < high else low
            for i in range(start, stop):
                if points[axis, i] <= cut:
                    for j in range(time + 1):
                        points[j, i], points[j, middle] = points[j, middle], points[j, i]
                    middle += 1
            nodes[node, 2] = count
            nodes[count, 0], nodes[count, 1] = start, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, stop
            count += 2
        node += 1
    return nodes[:count], boxes[:count]


@kernel
def _search(
    points: Floats,
    weights: Floats,
    nodes: Ints,
    boxes: Floats,
    queries: Floats,
    limits: Ints,
    exclusion: int,
    rows: Ints,
    squares: Floats,
) -> None:
    time, last = len(weights), rows.shape[1] - 1
    waiting, bounds, block = np.empty(len(nodes), np.int64), np.empty(len(nodes)), np.empty(points.shape[1])
    labels, ranked, least = np.empty(last + 1, np.int64), np.empty(last + 1), np.empty(last + 1)
    places = np.empty(len(block) + 1, np.uint64)
    for q in range(len(limits)):
        origin, earliest, latest = limits[q, 0], float(limits[q, 1]), float(limits[q, 2])
        for i in range(last + 1):
            labels[i], ranked[i], least[i] = -1, np.inf, np.inf
        waiting[0], bounds[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node, bound = waiting[depth], bounds[depth]
            if bound > ranked[last] or boxes[node, time, 0] > latest or boxes[node, time, 1] < earliest:
                continue
            if bound == ranked[last]:
                apart = max(boxes[node, time, 0] - origin, origin - boxes[node, time, 1], 0.0)
                if _NOW - 2 * int(apart) < labels[last]:
                    continue
            child = nodes[node, 2]
            if child:
                left = right = 0.0
                for j in range(time):
                    at = queries[q, j]
                    left += ((min(max(at, boxes[child, j, 0]), boxes[child, j, 1]) - at) * weights[j]) ** 2
                    low, high = boxes[child + 1, j, 0], boxes[child + 1, j, 1]
                    right += ((min(max(at, low), high) - at) * weights[j]) ** 2
                left_first = (left < right) | ((left == right) & (origin <= boxes[child, time, 1]))
                waiting[depth], bounds[depth] = child + left_first, max(left, right)
                waiting[depth + 1], bounds[depth + 1] = child + 1 - left_first, min(left, right)
                depth += 2
                continue
            # Unsigned indices spare the check for negative ones, which would stop the loops vectorising.
            start, count = np.uint64(nodes[node, 0]), np.uint64(nodes[node, 1] - nodes[node, 0])
            for u in range(count):
                row = points[time, start + np.uint64(u)]
                block[u] = (
                    0.0 if (earliest <= row) & (row <= latest) & (abs(row - origin) > exclusion) else np.nan
                )
            for j in range(time):
                at, weight = queries[q, j], weights[j]
                for u in range(count):
                    block[u] += ((points[j, start + np.uint64(u)] - at) * weight) ** 2
            near, bar = np.uint64(0), least[last]
            for u in range(count):
                places[near] = u
                near += np.uint64(block[u] <= bar)
            # Lowering the bar takes no branch, and leaves few states to offer.
            for u in range(near):
                square = block[places[u]]
                for i in range(last + 1):
                    least[i], square = min(least[i], square), max(least[i], square)
            for u in range(near):
                square = block[places[u]]
                if square <= least[last]:
                    later = int(points[time, start + places[u]]) - origin
                    offer(labels, ranked, _NOW - 2 * abs(later) - (later > 0), square)
        for i in range(last + 1):
            if labels[i] >= 0:
                code = _NOW - labels[i]
                rows[q, i], squares[q, i] = origin + (code // 2 if code % 2 else -code // 2), ranked[i]
