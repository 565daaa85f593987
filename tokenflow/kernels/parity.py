"""Parity-aware BPE's merge loop.

All texts lie in one set of cells, and each has ids of its own: token `t` of text `n` is
`t * texts + n`. So pairs are counted apart, and one merge is a batch with a pair from each text.
"""

import numpy as np

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.pairs import Cells, count_disjoint, merge

# For each pair: its tokens, the next in its chain, and its place in its language's pairing heap.
NODE = np.dtype(
    [("count", "i8"), *((name, "i4") for name in ("left", "right", "next", "child", "sibling"))]
)
NONE, BYTE_PAIRS = -1, 1 << 16

Spellings = tuple[Array, Array]  # the bytes of all tokens, and where each starts
Lists = tuple[Array, Array, Array]  # the nodes, the first of each chain, and the top of each heap


@kernel
def enter(
    pairs: Array, start: int, stop: int, texts: int, lists: Lists, spelled: Spellings, longest: int
) -> None:
    """Put new pairs in their chains, and those that a language may choose in its heap."""
    (nodes, chains, tops), starts = lists, spelled[1]
    for index in range(start, stop):
        pair, node = pairs[index], nodes[index]
        if pair.total > 0:
            left, right, text = pair.left // texts, pair.right // texts, pair.left % texts
            node.count, node.left, node.right, node.child = pair.total, left, right, NONE
            node.next, chains[_chain(left, right)] = chains[_chain(left, right)], index
            size = starts[left + 1] - starts[left] + starts[right + 1] - starts[right]
            if text < len(tops) and size <= longest:
                tops[text] = _meld(nodes, tops[text], index, spelled)


@kernel
def choose(
    pairs: Array, lists: Lists, spelled: Spellings, needs: Array, least: int, batch: Array
) -> tuple[int, int]:
    """The neediest language's best pair of tokens.

    `batch` gets that pair in each text, or the last of `pairs`, which is empty.
    """
    nodes, chains, tops = lists
    while True:
        language = NONE
        for other in range(len(tops)):
            if tops[other] != NONE and (language == NONE or needs[other] > needs[language]):
                language = other
        if language == NONE:
            return NONE, NONE
        top = tops[language] = _refreshed(nodes, tops[language], pairs, least, spelled)
        if top != NONE:
            break
    left, right = nodes[top].left, nodes[top].right
    batch[:] = len(pairs) - 1
    index = chains[_chain(left, right)]
    while index != NONE:
        if nodes[index].left == left and nodes[index].right == right:
            batch[pairs[index].left % len(batch)] = index
        index = nodes[index].next
    return left, right


@kernel
def merge_in_all(
    batch: Array,
    token: int,
    state: tuple[Cells, Array, Array, Array],
    known: int,
    used: int,
    sizes: Array,
) -> tuple[int, int]:
    """As `pairs.merge`, and keep each text's number of tokens current in `sizes`."""
    cells, pairs, places, newest = state
    for text, index in enumerate(batch):
        pair = pairs[index]
        is_run = pair.left == pair.right
        sizes[text] -= count_disjoint(index, cells, pairs, places) if is_run else pair.total
    return merge(batch, token * len(batch), cells, pairs, known, places, used, newest, 0)


@kernel
def _chain(left: int, right: int) -> int:
    """Pairs are found by their newer token, with which they were all formed at once."""
    return 256 * left + right if max(left, right) < 256 else BYTE_PAIRS + max(left, right)


@kernel
def _refreshed(nodes: Array, top: int, pairs: Array, least: int, spelled: Spellings) -> int:
    """Counts only fall, so a stale node is too high, and is put right when it reaches the top."""
    while top != NONE and (nodes[top].count != pairs[top].total or pairs[top].total < least):
        stale, top = top, _without_top(nodes, top, spelled)
        if pairs[stale].total >= least:
            nodes[stale].count, nodes[stale].child = pairs[stale].total, NONE
            top = _meld(nodes, top, stale, spelled)
    return top


@kernel
def _without_top(nodes: Array, top: int, spelled: Spellings) -> int:
    """Meld its children in twos, and then those from the last to the first."""
    child, last = np.int64(nodes[top].child), np.int64(NONE)
    while child != NONE:
        second = np.int64(nodes[child].sibling)
        following = NONE if second == NONE else nodes[second].sibling
        melded = _meld(nodes, second, child, spelled)
        nodes[melded].sibling, last, child = last, melded, following
    top = NONE
    while last != NONE:
        following = nodes[last].sibling
        top, last = _meld(nodes, top, last, spelled), following
    return top


@kernel
def _meld(nodes: Array, one: int, other: int, spelled: Spellings) -> int:
    """The top of two heaps joined. The first may be empty. Ties go to the greater tokens."""
    if one == NONE:
        return other
    a, b = nodes[one], nodes[other]
    if a.count != b.count:
        wins = a.count > b.count
    elif a.left != b.left:
        wins = _is_greater(a.left, b.left, spelled)
    else:
        wins = _is_greater(a.right, b.right, spelled)
    upper, lower = (one, other) if wins else (other, one)
    nodes[lower].sibling, nodes[upper].child = nodes[upper].child, lower
    return upper


@kernel
def _is_greater(one: int, other: int, spelled: Spellings) -> bool:
    values, starts = spelled
    size, other_size = starts[one + 1] - starts[one], starts[other + 1] - starts[other]
    for at in range(min(size, other_size)):
        if values[starts[one] + at] != values[starts[other] + at]:
            return values[starts[one] + at] > values[starts[other] + at]
    return size > other_size
