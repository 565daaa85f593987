"""The rank of the merge of two ids, found without a branch: a cuckoo hash table in two halves.

A pair is hashed by a multiplication that could be undone. The top bits choose the slot, and the
slot holds the other bits, above the rank. So eight bytes are enough to tell pairs apart exactly.
"""

import numpy as np

from tokenflow.kernels.intrinsics import lowest_bit, prefetch
from tokenflow.kernels.jit import Array, Word, kernel

_FACTORS = tuple(np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64))  # both odd
_EMPTY = ~np.uint64(0)  # its rank is above every real one
_MOST_MOVES = 500


def index_merges(merges: Array) -> Array:
    """Of two merges of one pair, the later counts."""
    half = 2 << (len(merges) * 5 // 8).bit_length()  # at most 40% full, so the first try will do
    while not _fill(index := np.full(2 * half, _EMPTY), merges):
        half *= 2
    return index


@kernel
def rank_of(index: Array, left: int, right: int, otherwise: int) -> int:
    first, first_tag = _place(index, left, right, 0)
    second, second_tag = _place(index, left, right, 1)
    # Where the tag is the pair's, only the rank is left of the slot.
    rank = min(index[first] ^ first_tag, index[second] ^ second_tag)
    return np.int64(rank) if rank < np.uint64(len(index) // 2 - 1) else otherwise


@kernel
def expect(index: Array, left: int, right: int) -> None:
    """Start fetching what `rank_of` will read."""
    prefetch(index, _place(index, left, right, 0)[0])
    prefetch(index, _place(index, left, right, 1)[0])


@kernel
def _fill(index: Array, merges: Array) -> bool:
    for newest in range(len(merges) - 1, -1, -1):
        if rank_of(index, merges[newest, 0], merges[newest, 1], -1) >= 0:
            continue
        rank = newest
        for move in range(_MOST_MOVES):
            slot, tag = _place(index, merges[rank, 0], merges[rank, 1], move % 2)
            evicted, index[slot] = index[slot], tag | np.uint64(rank)
            if evicted == _EMPTY:
                break
            rank = np.int64(evicted) & len(index) // 2 - 1
        else:
            return False
    return True


@kernel
def _place(index: Array, left: int, right: int, side: int) -> tuple[Word, Word]:
    """A pair's slot in one half, and its tag there."""
    bits = np.uint64(lowest_bit(len(index)) - 1)
    hashed = (np.uint64(left) << np.uint64(32) | np.uint64(right)) * _FACTORS[side]
    return (hashed >> np.uint64(64) - bits) + (np.uint64(side) << bits), hashed << bits
