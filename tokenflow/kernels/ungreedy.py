"""Encoding from left to right, looking at most one token ahead. The idea is TokenMonster's."""

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.trie import ROOT, longest_prefix


@kernel
def encode(
    text: Array, bounds: Array, nodes: Array, branches: int, ids: Array, ends: Array
) -> None:
    """Of the longest few tokens, take the one that gets furthest with the longest after it.

    Ties go to the longer token, and a byte that begins no token is dropped.
    """
    size = 0
    for chunk in range(len(bounds) - 1):
        at, end = bounds[chunk], bounds[chunk + 1]
        while at < end:
            best, after = longest_prefix(nodes, ROOT, text, at, end)
            token, stop, furthest = best, after, at
            for branch in range(branches if branches > 1 else 0):
                if branch:
                    token, stop = longest_prefix(nodes, ROOT, text, at, stop - 1)
                if token < 0:
                    break
                reach = longest_prefix(nodes, ROOT, text, stop, end)[1]
                if reach > furthest:
                    best, after, furthest = token, stop, reach
            if best >= 0:
                ids[size] = best
                size += 1
            at = max(after, at + 1)
        ends[chunk + 1] = size
