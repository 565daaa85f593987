"""A hash table from a pair of token ids to one integer. Each row is a key and its value."""

import numpy as np

from tokenflow.kernels.intrinsics import folded_multiply
from tokenflow.kernels.jit import Array, kernel

ABSENT = -1


def new_pair_map(pairs: int) -> Array:
    return np.full((1 << (2 * pairs).bit_length(), 2), ABSENT, np.int64)


@kernel
def pair_key(left: int, right: int) -> int:
    return np.int64(left) << 32 | np.int64(right)


@kernel
def slot_of(table: Array, key: int) -> int:
    """The row that holds the key, or else the empty row where it belongs."""
    last = len(table) - 1
    slot = np.int64(folded_multiply(key, np.uint64(0x9E3779B97F4A7C15))) & last
    while table[slot, 0] != key and table[slot, 0] != ABSENT:
        slot = (slot + 1) & last
    return slot
