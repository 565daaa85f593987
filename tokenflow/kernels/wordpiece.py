"""Longest-match encoding with continuation pieces."""

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.trie import ROOT, longest_prefix


@kernel
def encode(
    text: Array,
    bounds: Array,
    starting: Array,
    continuing: Array,
    lengths: Array,
    real: int,
    unknown: int,
    ids: Array,
    ends: Array,
) -> None:
    """`starting` is a trie, and `continuing` holds the longest piece that begins at each byte.

    Pieces from `real` on stand for bytes that the vocabulary lacks. Such a byte turns its whole
    chunk into `unknown`, or is dropped if that is negative.
    """
    for chunk in range(len(bounds) - 1):
        at, end, size = bounds[chunk], bounds[chunk + 1], ends[chunk]
        while at < end:
            piece = continuing[at]
            if at == bounds[chunk]:
                piece = longest_prefix(starting, ROOT, text, at, end)[0]
            at += lengths[piece]
            if piece < real:
                ids[size], size = piece, size + 1
            elif unknown >= 0:
                ids[ends[chunk]], size, at = unknown, ends[chunk] + 1, end
        ends[chunk + 1] = size
