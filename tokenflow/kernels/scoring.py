"""What each token saves on a text, and what each candidate would save.

A table has a row for each token, the 256 bytes first. SHORTER names the row of its longest proper
prefix, so the longest token that starts at a place leads to all that do.
"""

import numpy as np

from tokenflow.kernels.intrinsics import prefetch
from tokenflow.kernels.jit import Array, kernel

LENGTH, COST, SHORTER = range(3)
UNIT = 1 << 12  # the cost of a token. Whole numbers add up alike however the text is shared out.

_NEVER = 1 << 30  # more than a passage of 128 kB can cost
_AHEAD = 16


@kernel
def link_survivors(pool: Array, rows: Array) -> None:
    """Where a candidate's row is -1, take that of its prefix, which must come before it."""
    for candidate in range(len(rows)):
        if rows[candidate] < 0:
            rows[candidate] = rows[pool[candidate, SHORTER]]


@kernel
def look_up(index: Array, rows: Array, longest: Array) -> None:
    for at in range(len(index)):
        prefetch(rows, index[min(at + 4 * _AHEAD, len(index) - 1)])
        longest[at] = rows[np.uint64(index[at])]


@kernel
def plan_fewest(longest: Array, table: Array, after: Array, chosen: Array) -> None:
    """Write the least cost of the text from each place on, and the token that achieves it."""
    after[len(longest)] = best = 0
    for at in range(len(longest) - 1, -1, -1):
        prefetch(table, 4 * longest[max(at - 2 * _AHEAD, 0)])
        prefetch(table, 4 * table[np.uint64(longest[max(at - _AHEAD, 0)]), SHORTER])
        best, token, choice = best + UNIT, np.uint64(longest[at]), np.uint64(0)
        while token >= 256:
            cost = table[token, COST] + after[np.uint64(at + table[token, LENGTH])]
            choice = token if cost < best else choice
            best, token = min(best, cost), np.uint64(table[token, SHORTER])
        after[at], chosen[at] = best, choice


@kernel
def weigh_fewest(
    longest: Array,
    table: Array,
    after: Array,
    chosen: Array,
    before: Array,
    reach: int,
    sums: Array,
) -> None:
    """Add to each token on the best path one use, and the cost of the best way round it.

    Writes to `before` the least cost of the text up to each place.
    """
    size = len(longest)
    for at in range(size + 1):
        before[at] = _NEVER
    before[0] = on_path = 0
    for at in range(size):
        prefetch(table, 4 * longest[min(at + _AHEAD, size - 1)])
        used = np.uint64(chosen[at] if at == on_path else 0)
        cost, token = before[at], np.uint64(longest[at])
        before[at + 1] = min(before[at + 1], cost + UNIT)
        while token >= 256:
            end = np.uint64(at + table[token, LENGTH])
            before[end] = min(before[end], _NEVER if token == used else cost + table[token, COST])
            token = np.uint64(table[token, SHORTER])
        if at == on_path:
            on_path += table[used, LENGTH]
        if used:
            # Only other tokens have crossed this byte so far, and every path must cross it.
            detour = np.int32(_NEVER)
            for place in range(np.uint64(at + 1), np.uint64(min(at + reach, size) + 1)):
                detour = min(detour, np.int32(before[place] + after[place]))
            sums[used, 0] += detour - after[0] + table[used, COST] - UNIT
            sums[used, 1] += 1
            before[on_path] = min(before[on_path], cost + table[used, COST])


@kernel
def audition_fewest(
    index: Array, pool: Array, before: Array, after: Array, start: int, sums: Array
) -> None:
    """Add what each candidate would save in uses that do not overlap, and note the last's end."""
    last = len(index) - 1
    for at in range(len(index)):
        soon, later = index[min(at + _AHEAD, last)], index[min(at + 2 * _AHEAD, last)]
        prefetch(pool, 4 * later)
        prefetch(pool, 4 * pool[soon, SHORTER])
        prefetch(sums, 3 * soon)
        budget, candidate = after[0] - before[at] - UNIT, np.uint64(index[at])
        while candidate >= 256:
            end = at + pool[candidate, LENGTH]
            gain = budget - after[np.uint64(end)]
            if gain < 0:
                break  # a shorter one would seldom do better
            if gain > 0 and sums[candidate, 2] <= start + at:
                sums[candidate, 0] += gain
                sums[candidate, 1] += 1
                sums[candidate, 2] = start + end
            candidate = np.uint64(pool[candidate, SHORTER])


@kernel
def plan_greedy(longest: Array, table: Array, branches: int, after: Array, chosen: Array) -> None:
    """As `plan_fewest`, for an encoder that goes from left to right."""
    after[len(longest)] = 0
    for at in range(len(longest) - 1, -1, -1):
        chosen[at] = token = _choose(longest, table, branches, at, -1)
        after[at] = UNIT + after[at + table[token, LENGTH]]


@kernel
def weigh_greedy(
    longest: Array, table: Array, branches: int, after: Array, chosen: Array, sums: Array
) -> None:
    at = 0
    while at < len(longest):
        used = np.int64(chosen[at])
        if used >= 256:
            other = _choose(longest, table, branches, at, used)
            sums[used, 0] += UNIT + after[at + table[other, LENGTH]] - after[at]
            sums[used, 1] += 1
        at += table[used, LENGTH]


@kernel
def audition_greedy(
    index: Array,
    pool: Array,
    longest: Array,
    table: Array,
    branches: int,
    after: Array,
    chosen: Array,
    sums: Array,
) -> None:
    """A candidate counts wherever the encoder would take it, for better or worse."""
    at = 0
    while at < len(index):
        end, candidate = at + table[chosen[at], LENGTH], index[at]
        while candidate >= 256:
            stop = at + pool[candidate, LENGTH]
            if _reach(longest, table, branches, stop) > _reach(longest, table, branches, end):
                sums[candidate, 0] += after[at] - UNIT - after[stop]
                sums[candidate, 1] += 1
            candidate = pool[candidate, SHORTER]
        at = end


@kernel
def _choose(longest: Array, table: Array, branches: int, at: int, without: int) -> int:
    token, best, furthest, tried = np.int64(longest[at]), 0, 0, 0
    while tried < branches and token >= 0:
        if token != without:
            reach = _reach(longest, table, branches, at + table[token, LENGTH])
            if reach > furthest:
                best, furthest = token, reach
            tried += 1
        token = table[token, SHORTER]
    return best


@kernel
def _reach(longest: Array, table: Array, branches: int, end: int) -> int:
    return end + table[longest[end], LENGTH] if branches > 1 and end < len(longest) else end
