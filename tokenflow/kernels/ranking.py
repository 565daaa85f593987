"""Choosing the next pairs to merge: highest count first, then smallest (left id, right id).

The heap's rows are a count, a pair's key and its index. Counts only fall, so a stale row is
too high, and is put right when it reaches the top.
"""

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.pairmap import pair_key
from tokenflow.kernels.pairs import Cells, count_disjoint

Rule = tuple[int, bool]  # the least count that is merged, and whether runs count as disjoint pairs


@kernel
def enqueue(heap: Array, size: int, pairs: Array, start: int, lengths: Array, longest: int) -> int:
    """Add the pairs from `start` on that occur and are short enough. Returns the heap's size."""
    for index in range(start, len(pairs)):
        pair = pairs[index]
        if pair.total > 0 and lengths[pair.left] + lengths[pair.right] <= longest:
            _rise(heap, size, pair.total, pair_key(pair.left, pair.right), index)
            size += 1
    return size


@kernel
def prefix_batch(
    heap: Array, size: int, pairs: Array, cells: Cells, places: Array, rule: Rule, batch: Array
) -> tuple[int, int]:
    """Take the best pairs for as long as merging them one by one would choose the same.

    A pair that overlaps a taken one may lose occurrences to it, so the batch stops there. Each
    pair that a merge forms ranks below such an overlapping pair, and so after the whole batch;
    unless the merge is of equal tokens, which overlap themselves, so it stops after those too.
    Returns how many were taken, and the heap's size.
    """
    taken = 0
    while taken < len(batch):
        size = _refresh_top(heap, size, pairs, cells, places, rule)
        if not size:
            break
        pair = pairs[heap[0, 2]]
        for earlier in batch[:taken]:
            if pair.left == pairs[earlier].right or pair.right == pairs[earlier].left:
                return taken, size
        batch[taken] = heap[0, 2]
        taken, size = taken + 1, _pop(heap, size)
        if pair.left == pair.right:
            break
    return taken, size


@kernel
def wide_batch(
    heap: Array,
    size: int,
    pairs: Array,
    cells: Cells,
    places: Array,
    rule: Rule,
    batch: Array,
    seen: Array,
) -> tuple[int, int]:
    """Of the best `len(batch)` pairs, take each that overlaps no better one, taken or not.

    `seen` starts false, and marks the tokens met on the left and on the right.
    """
    listed = taken = 0
    while listed < len(batch):
        size = _refresh_top(heap, size, pairs, cells, places, rule)
        if not size:
            break
        batch[listed] = heap[0, 2]
        listed, size = listed + 1, _pop(heap, size)
    for index in batch[:listed]:
        pair = pairs[index]
        if seen[pair.left, 1] or seen[pair.right, 0]:
            _rise(heap, size, pair.total, pair_key(pair.left, pair.right), index)
            size += 1
        else:
            batch[taken] = index
            taken += 1
        seen[pair.left, 0] = seen[pair.right, 1] = True
    return taken, size


@kernel
def _refresh_top(
    heap: Array, size: int, pairs: Array, cells: Cells, places: Array, rule: Rule
) -> int:
    least, disjoint = rule
    while size:
        index = heap[0, 2]
        total = pairs[index].total
        if disjoint and pairs[index].left == pairs[index].right:
            total = count_disjoint(index, cells, pairs, places)
        if total < least:
            size = _pop(heap, size)
        elif total < heap[0, 0]:
            _sink(heap, size, total, heap[0, 1], index)
        else:
            break
    return size


@kernel
def _pop(heap: Array, size: int) -> int:
    size -= 1
    _sink(heap, size, heap[size, 0], heap[size, 1], heap[size, 2])
    return size


@kernel
def _rise(heap: Array, at: int, total: int, key: int, index: int) -> None:
    while at and not _outranks(heap, (at - 1) // 2, total, key):
        parent = (at - 1) // 2
        _put(heap, at, heap[parent, 0], heap[parent, 1], heap[parent, 2])
        at = parent
    _put(heap, at, total, key, index)


@kernel
def _sink(heap: Array, size: int, total: int, key: int, index: int) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _outranks(heap, child + 1, heap[child, 0], heap[child, 1]):
            child += 1
        if not _outranks(heap, child, total, key):
            break
        _put(heap, at, heap[child, 0], heap[child, 1], heap[child, 2])
        at = child
    _put(heap, at, total, key, index)


@kernel
def _outranks(heap: Array, at: int, total: int, key: int) -> bool:
    return heap[at, 0] > total or (heap[at, 0] == total and heap[at, 1] < key)


@kernel
def _put(heap: Array, at: int, total: int, key: int, index: int) -> None:
    heap[at, 0], heap[at, 1], heap[at, 2] = total, key, index
