"""Encoding chunks by merge rank: the earliest merge first, the leftmost on ties."""

import numpy as np

from tokenflow.kernels.chance import uniform
from tokenflow.kernels.jit import Array, Word, kernel
from tokenflow.kernels.pairmap import ABSENT, pair_key, slot_of

_NEVER = 1 << 62
_SHORT = 32  # up to here, looking at every pair beats keeping a tree


@kernel
def index_merges(merges: Array, table: Array) -> None:
    """Enter each pair's rank and merged id, in one number that sorts by rank."""
    for rank in range(len(merges)):
        key = pair_key(merges[rank, 0], merges[rank, 1])
        slot = slot_of(table, key)
        table[slot, 0], table[slot, 1] = key, rank << 32 | merges[rank, 2]


@kernel
def encode(
    text: Array,
    bounds: Array,
    byte_ids: Array,
    merges: Array,
    table: Array,
    ids: Array,
    ends: Array,
    links: Array,
    tree: Array,
    chance: tuple[float, Array, Array],
) -> None:
    """Write each chunk's ids, and where they end. Bytes whose id is negative are dropped.

    `links` and `tree` are scratch space, two items for each byte of the longest chunk. `chance`
    is the dropout; unless that is zero, a seed for each chunk and as much scratch space again.
    """
    dropout, seeds, skipped = chance
    for chunk in range(len(bounds) - 1):
        tokens = ids[ends[chunk] :]
        size = 0
        for byte in text[bounds[chunk] : bounds[chunk + 1]]:
            tokens[size] = byte_ids[byte]
            size += byte_ids[byte] >= 0
        if 1 < size <= _SHORT and not dropout:
            size = _merge_short(tokens, size, table, tree)
        elif size > 1:
            seed = seeds[chunk] if dropout else np.uint64(0)
            size = _merge(tokens, size, merges, table, links, tree, (dropout, seed, skipped))
        ends[chunk + 1] = ends[chunk] + size


@kernel
def _merge_short(tokens: Array, size: int, table: Array, found: Array) -> int:
    """Merge in place, closing each gap. Returns the number of tokens left."""
    for at in range(size - 1):
        found[at] = _merge_of(tokens[at], tokens[at + 1], table)
    while size > 1:
        best = _NEVER
        for at in range(size - 1):
            best = min(best, found[at] >> 32 << 32 | at)
        if best == _NEVER:
            break
        at, size = best & _SHORT - 1, size - 1
        tokens[at] = found[at] & 0xFFFFFFFF
        for later in range(at + 1, size):
            tokens[later], found[later] = tokens[later + 1], found[later + 1]
        if at:
            found[at - 1] = _merge_of(tokens[at - 1], tokens[at], table)
        if at + 1 < size:
            found[at] = _merge_of(tokens[at], tokens[at + 1], table)
    return size


@kernel
def _merge_of(left: int, right: int, table: Array) -> int:
    merge = table[slot_of(table, pair_key(left, right)), 1]
    return _NEVER if merge == ABSENT else merge


@kernel
def _merge(
    tokens: Array,
    size: int,
    merges: Array,
    table: Array,
    links: Array,
    tree: Array,
    chance: tuple[float, Word, Array],
) -> int:
    """Merge in place, in time n log n. Returns the number of tokens left.

    Leaf `size + i` of the tree holds the rank and place of the pair at `i`, and every other node
    the least of its two children: so the root is the next merge. A merge that is dropped sits
    out until another has been made.
    """
    dropout, seed, skipped = chance
    turn = waiting = 0
    before, after = links[:size], links[size:]
    for at in range(size):
        before[at], after[at] = at - 1, at + 1
        tree[size + at] = _priority(tokens, at, at + 1, size, table)
    for node in range(size - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    while tree[1] != _NEVER:
        at = tree[1] & 0xFFFFFFFF
        turn += 1
        if dropout and uniform(seed, turn) < dropout:
            skipped[waiting], waiting = tree[1], waiting + 1
            _update(tree, size + at, _NEVER)
            continue
        tokens[at] = merges[tree[1] >> 32, 2]
        while waiting:
            waiting -= 1
            _update(tree, size + (skipped[waiting] & 0xFFFFFFFF), skipped[waiting])
        _update(tree, size + after[at], _NEVER)
        after[at] = after[after[at]]
        if after[at] < size:
            before[after[at]] = at
        _update(tree, size + at, _priority(tokens, at, after[at], size, table))
        if at:
            _update(tree, size + before[at], _priority(tokens, before[at], at, size, table))
    at = kept = 0
    while at < size:
        tokens[kept] = tokens[at]
        at, kept = after[at], kept + 1
    return kept


@kernel
def _priority(tokens: Array, left: int, right: int, size: int, table: Array) -> int:
    if right >= size:
        return _NEVER
    merge = _merge_of(tokens[left], tokens[right], table)
    return _NEVER if merge == _NEVER else merge >> 32 << 32 | left


@kernel
def _update(tree: Array, leaf: int, priority: int) -> None:
    node = np.uint64(leaf)
    tree[node] = priority
    while node > 1:
        priority = min(priority, tree[node ^ np.uint64(1)])
        node >>= np.uint64(1)
        tree[node] = priority
