"""Finding any of many byte strings, cutting them out of texts, and putting their ids in."""

import numpy as np

from tokenflow.kernels.intrinsics import bytes_between, copy_items, lowest_bit
from tokenflow.kernels.jit import Array, Word, kernel
from tokenflow.kernels.trie import ROOT, longest_prefix

_BLOCK = 64  # bytes that are compared at once


@kernel
def find(text: Array, offsets: Array, nodes: Array, openers: Array, found: Array) -> int:
    """Write the start and the token of each match, leftmost then longest, while there is room.

    `nodes` is the tokens' trie. Each row of `openers` is a range of bytes that they start with.
    Returns the number of matches, written or not.
    """
    count, row, free = 0, 0, offsets[0]
    for block in range(offsets[0], offsets[-1], _BLOCK):
        mask = _opening(text, block, openers)
        while mask:
            at = block + lowest_bit(mask)
            mask &= mask - np.uint64(1)
            if free <= at < offsets[-1]:
                while offsets[row + 1] <= at:
                    row += 1
                token, free = longest_prefix(nodes, ROOT, text, at, offsets[row + 1])
                if token >= 0:
                    if count < len(found):
                        found[count, 0], found[count, 1] = at, token
                    count += 1
    return count


@kernel
def _opening(text: Array, block: int, openers: Array) -> Word:
    """A bit for each byte of the block at which a token may start."""
    mask = np.uint64(0)
    if block + _BLOCK > len(text):
        return ~mask
    for i in range(len(openers)):
        mask |= bytes_between(text, block, openers[i, 0], openers[i, 1])
    return mask


@kernel
def cut_out(
    text: Array, offsets: Array, starts: Array, stops: Array, rest: Array, ends: Array, ranks: Array
) -> int:
    """Copy the pieces between matches to `rest`, and return their number. None is empty.

    `ranks` gets the number of pieces before each match, and then before each of the `offsets`.
    """
    count = match = 0
    ends[0] = ranks[len(starts)] = 0
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        while at < end:
            stop = min(starts[match], end) if match < len(starts) else end
            if at < stop:
                copy_items(rest, ends[count], text, at, stop - at)
                ends[count + 1] = ends[count] + stop - at
                count, at = count + 1, stop
            else:
                ranks[match] = count
                at, match = stops[match], match + 1
        ranks[len(starts) + row + 1] = count
    return count


@kernel
def put_in(rest: Array, places: Array, ids: Array, both: Array) -> None:
    """Write `rest` with each of `ids` inserted at its place, as `np.insert` does more slowly."""
    done = 0
    for i in range(len(ids)):
        copy_items(both, done + i, rest, done, places[i] - done)
        done = places[i]
        both[done + i] = ids[i]
    copy_items(both, done + len(ids), rest, done, len(rest) - done)
