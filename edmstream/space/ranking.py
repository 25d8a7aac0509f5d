"""The running list of nearest states, ordered in float64 by distance and then by recency.

`rows` and `squares` hold the list. Unfilled places have row -1 and the distance that an entry must not
exceed, so the last square is always the bar to beat.
"""

import numpy as np

from edmstream.jit import Floats, Ints, kernel
from edmstream.space.embedding import read_state, squared_distance, squared_distances

_BLOCK = 2048
_GROUP = 32


@kernel
def offer(rows: Ints, squares: Floats, row: int, square: float) -> bool:
    """Put `row` in its place, and say whether it has one."""
    end = len(rows) - 1
    if not (square < squares[end] or (square == squares[end] and row >= rows[end])):
        return False
    place = count = 0
    for i in range(len(rows)):  # counting vectorises, where a search would mispredict its branches
        place += (squares[i] < square) | ((squares[i] == square) & (rows[i] > row))
        count += rows[i] >= 0
    if rows[place] != row:
        for i in range(np.uint64(min(count, end) - place)):
            to = np.uint64(min(count, end)) - i
            rows[to], squares[to] = rows[to - np.uint64(1)], squares[to - np.uint64(1)]
        rows[place], squares[place] = row, square
    return True


@kernel
def scan(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    query: Floats,
    first: int,
    last: int,
    rows: Ints,
    squares: Floats,
) -> int:
    """Offer every state from `last` back to `first`, and return the length of the list."""
    block = np.empty(_BLOCK)
    for stop in range(last + 1, first, -_BLOCK):
        start = max(first, stop - _BLOCK)
        squared_distances(values, channels, lags, weights, query, start, block[: stop - start])
        # A group becomes a mask of its near states in a few vector instructions. A constant length would be
        # unrolled instead.
        for group in range((stop - start - 1) // _GROUP, -1, -1):
            bottom, bar, near = np.uint64(group * _GROUP), squares[-1], 0
            for i in range(min(_GROUP, stop - start - group * _GROUP)):
                near |= int(block[bottom + np.uint64(i)] <= bar) << i
            while near:
                i = (int(np.float64(near).view(np.int64)) >> 52) - 1023  # the highest bit that is set
                near ^= 1 << i
                if block[group * _GROUP + i] <= squares[-1]:
                    offer(rows, squares, start + group * _GROUP + i, block[group * _GROUP + i])
    return filled(rows)


@kernel
def filled(rows: Ints) -> int:
    """The length of the list."""
    count = len(rows)
    while count and rows[count - 1] < 0:
        count -= 1
    return count


@kernel
def restart(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    query: Floats,
    now: int,
    first: int,
    unindexed: int,
    last: int,
    rows: Ints,
    squares: Floats,
) -> int:
    """Start a list for `query`, read from row `now` unless that is -1, and scan from `unindexed` on.

    Returns the length of the list, or -1 if the query is not whole.
    """
    if now >= 0:
        read_state(values, channels, lags, now, query)
    for j in range(len(query)):
        if query[j] != query[j]:
            return -1
    # Any k states bound the k-th distance, and the successors of the last neighbours bound it closely.
    bar = 0.0
    for i in range(len(rows)):
        square = np.inf
        if rows[i] >= 0 and first <= rows[i] + 1 <= last:
            square = squared_distance(values, channels, lags, weights, query, rows[i] + 1)
        bar = max(bar, square) if square == square else np.inf
    for i in range(len(rows)):
        rows[i], squares[i] = -1, bar
    return scan(values, channels, lags, weights, query, max(first, unindexed), last, rows, squares)
