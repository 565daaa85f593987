"""The shortest path through a text's tokens. Ties go to the longest last token."""

import numpy as np

from tokenflow.kernels.jit import Array, kernel

WIDTH = 7  # lengths in a row of the suffix table; its last column names the row that continues it

_PLACE = (1 << 32) - 1


@kernel
def list_suffixes(lengths: Array, shorter: Array, table: Array) -> None:
    """Write the lengths of the tokens that end each token, padded with ones."""
    for row in range(len(table)):
        token = row
        for column in range(WIDTH):
            table[row, column] = lengths[token] if token >= 0 else 1
            token = shorter[token] if token >= 0 else -1
        table[row, WIDTH] = token


@kernel
def search(found: Array, table: Array, keys: Array, starts: Array) -> None:
    """Write where the last token starts, on the best path to each place.

    A key is a path's tokens and then its end, so the least key settles ties as well. Rows are of
    one width because a loop of varying length would be mispredicted at most bytes.
    """
    keys[0] = best = 0
    for end in range(1, len(found) + 1):
        row = np.int64(found[np.uint64(end - 1)])
        while row >= 0:
            for column in range(WIDTH):
                best = min(best, keys[np.uint64(end - table[np.uint64(row), column])])
            row = table[np.uint64(row), WIDTH]
        starts[end] = best & _PLACE
        keys[end] = best = (best | _PLACE) + 1 + end


@kernel
def settled(starts: Array, longest: int, open: Array) -> int:
    """The last place that the best path must visit, whatever text follows. `open` is zeroed."""
    at = len(starts) - 1
    paths = min(longest, len(starts))
    open[len(starts) - paths :] = True
    while paths > 1 or not open[at]:
        if open[at]:
            paths -= open[starts[at]]
            open[starts[at]] = True
        at -= 1
    return at


@kernel
def trace(
    found: Array, starts: Array, end: int, lengths: Array, shorter: Array, path: Array
) -> int:
    """Write the tokens of the best path to `end` at the back of `path`. Returns their start."""
    first = len(path)
    while end:
        token, start = found[end - 1], starts[end]
        while lengths[token] > end - start:
            token = shorter[token]
        first, end = first - 1, start
        path[first] = token
    return first
