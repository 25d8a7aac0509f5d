"""The running list of nearest states, ordered in float64 by distance and then by recency.

`rows` and `squares` hold the list. Unfilled places have row -1 and the distance that an entry must not
exceed, so the last square is always the bar to beat. Indices in hot loops are unsigned, which spares the test
for negative ones.
"""

import numpy as np

from edmstream.jit import Floats, Ints, kernel
from edmstream.lanes import LANES, bit_count, load, repeated, store, within
from edmstream.space.embedding import add_terms, four_terms, read_state, squared_distance

_BLOCK = 64 * LANES  # a bit of a mask for each group of lanes
_FIRST_BLOCK = 128
_INFINITE = 0x7FF << 52  # the bits of infinity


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
    """Replace the list by the nearest states from `first` to `last` within its bar. Returns its length."""
    # Rows within the bar join a pool, latest first. Whenever it is cut back to the nearest, the bar falls.
    k, bar, count = len(rows), squares[-1], 0
    pool_rows, pool = np.empty(2 * k + _BLOCK + LANES, np.int64), np.empty(2 * k + _BLOCK + 2 * LANES)
    totals = np.empty(_BLOCK)
    stop, size = last + 1, _FIRST_BLOCK
    while stop - first >= LANES and bar >= 0:
        groups = min(size, stop - first) // LANES
        alive = _measure(values, channels, lags, weights, query, stop, groups, bar, totals)
        while alive:
            group, alive = _pop_lowest(alive)
            near = within(load(totals, group * LANES), bar)
            for lane in range(LANES - 1, -1, -1):
                pool_rows[np.uint64(count)] = stop - (group + 1) * LANES + lane
                pool[np.uint64(count)] = totals[np.uint64(group * LANES + lane)]
                count += near >> lane & 1
        stop, size = stop - groups * LANES, min(2 * size, _BLOCK)
        if count >= k + k // 2:
            # The rows still to come are older, so they lose ties.
            count, bar = k, _just_below(_keep_nearest(pool_rows, pool, count, k))
    for row in range(min(stop, first + LANES) - 1, first - 1, -1):
        pool_rows[count], pool[count] = row, squared_distance(values, channels, lags, weights, query, row)
        count += pool[count] <= bar
    if count > k:
        _keep_nearest(pool_rows, pool, count, k)
    count = min(count, k)
    _put_in_order(pool_rows, pool, count, rows, squares)
    return count


@kernel
def _pop_lowest(mask: int) -> tuple[int, int]:
    """The number of the lowest bit that is set, and the mask without it."""
    return bit_count(~mask & (mask - 1)), mask & (mask - 1)


@kernel
def _measure(
    values: Floats,
    channels: Ints,
    lags: Ints,
    weights: Floats,
    query: Floats,
    stop: int,
    groups: int,
    bar: float,
    totals: Floats,
) -> int:
    """Measure up to 64 groups of `LANES` rows, back from `stop`, and return a mask of those within `bar`.

    `totals` gets their `squared_distance`, bit for bit. A group is dropped as soon as the coordinates so far
    put all of it too far away.
    """
    alive = (1 << (groups - 1) << 1) - 1
    for j in range(0, len(lags), 4):
        terms, waiting, alive = four_terms(values, channels, lags, weights, query, j), alive, 0
        while waiting:
            group, waiting = _pop_lowest(waiting)
            total = load(totals, group * LANES) if j else repeated(0.0)
            total = add_terms(total, values, stop - (group + 1) * LANES, terms)
            store(totals, group * LANES, total)
            alive |= int(within(total, bar) != 0) << group
        if not alive:
            break
    return alive


@kernel
def _just_below(square: float) -> float:
    return float(np.int64(np.float64(square).view(np.int64) - 1).view(np.float64)) if square else -1.0


@kernel
def _count_within(pool: Floats, count: int, bar: float) -> int:
    total = 0
    for i in range(0, count, LANES):
        total += bit_count(within(load(pool, i), bar))
    return total


@kernel
def _keep_nearest(pool_rows: Ints, pool: Floats, count: int, k: int) -> float:
    """Keep the `k` least of the pool as they lie, the earlier among equals, and return the largest kept."""
    store(pool, count, repeated(np.nan))
    # Squares order as their bits do, so halving the range of bits always ends. Counting takes no branch.
    low, high, kept = -1, _INFINITE, count
    while kept > k and high - low > 1:
        middle = low + (high - low) // 2
        found = _count_within(pool, count, np.int64(middle).view(np.float64))
        low, high, kept = (middle, high, kept) if found < k else (low, middle, found)
    bar = np.int64(high).view(np.float64)
    while kept > k:
        count -= 1
        if pool[count] == bar:
            pool[count], kept = np.nan, kept - 1
    kept = start = 0
    while kept < k:
        near = within(load(pool, start), bar)
        for lane in range(LANES):
            place, source = np.uint64(kept), np.uint64(start + lane)
            pool_rows[place], pool[place] = pool_rows[source], pool[source]
            kept += near >> lane & 1
        start += LANES
    largest = 0.0
    for i in range(k):
        largest = max(largest, pool[i])
    return largest


@kernel
def _put_in_order(pool_rows: Ints, pool: Floats, count: int, rows: Ints, squares: Floats) -> None:
    """Make the pool the list. An entry's place is the number that are no farther, less later equals."""
    store(pool, count, repeated(np.nan))
    for i in range(count):  # the pool's spare room holds the places
        pool_rows[count + i] = _count_within(pool, count, pool[i]) - 1
    for i in range(len(rows)):
        rows[i], squares[i] = -1, squares[-1]
    for i in range(count - 1, -1, -1):
        place = np.uint64(pool_rows[count + i])
        while rows[place] >= 0:
            place -= np.uint64(1)
        rows[place], squares[place] = pool_rows[i], pool[i]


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
        if bar == np.inf:
            break
    squares[-1] = bar
    return scan(values, channels, lags, weights, query, max(first, unindexed), last, rows, squares)
