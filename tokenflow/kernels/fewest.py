"""The shortest path through a text's tokens. Ties go to the longest last token."""

import numpy as np

from tokenflow.kernels.jit import Array, allocating_kernel, kernel
from tokenflow.kernels.matching import LANES, confine, match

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


@allocating_kernel
def encode(
    text: Array,
    bounds: Array,
    tables: tuple[Array, Array, Array, Array, Array],
    limits: tuple[int, int, int],
    ids: Array,
    ends: Array,
) -> None:
    """Write each chunk's ids, and where they end, a window of the text at a time.

    The limits are the longest token, the usual window, and the first id that is to be dropped.
    """
    nodes, ending, lengths, shorter, suffixes = tables
    longest, usual, dropped = limits
    at, window, row, size = bounds[0], usual, 0, 0
    while at < bounds[-1]:
        span = min(window, bounds[-1] - at)
        found, path = np.empty(span, np.int32), np.empty(span + 1, np.int32)
        starts, keys = np.empty(span + 1, np.int32), np.empty(span + 1 + 2 * LANES, np.int64)
        match(nodes, ending, text[at : at + span], found, keys)
        confine(found, at, bounds[row:], lengths, shorter, longest)
        _search(found, suffixes, keys, starts)
        if at + span < bounds[-1]:
            span = _settled(starts, longest, path)
        for token in path[_trace(found, starts, span, lengths, shorter, path) :]:
            while bounds[row + 1] <= at:
                row += 1
                ends[row] = size
            ids[size] = token
            at, size = at + lengths[token], size + (token < dropped)
        # In a long run of one character, the first token depends on where the run ends.
        window = usual if 2 * span > window else 2 * window
    for rest in range(row + 1, len(ends)):
        ends[rest] = size


@kernel
def _search(found: Array, table: Array, keys: Array, starts: Array) -> None:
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
def _settled(starts: Array, longest: int, open: Array) -> int:
    """The last place that the best path must visit, whatever text follows. `open` is scratch."""
    at = len(starts) - 1
    paths = min(longest, len(starts))
    for place in range(len(starts)):
        open[place] = place >= len(starts) - paths
    while paths > 1 or not open[at]:
        if open[at]:
            paths -= open[starts[at]]
            open[starts[at]] = 1
        at -= 1
    return at


@kernel
def _trace(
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
