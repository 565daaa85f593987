"""Choosing the next pairs to merge: highest count first, then smallest (left id, right id).

The heap's rows are a count, a pair's key and its index. Counts only fall, so a stale row is
too high, and is put right when it reaches the top.
"""

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.pairmap import pair_key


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
def prefix_batch(heap: Array, size: int, pairs: Array, batch: Array) -> tuple[int, int]:
    """Take the best pairs for as long as merging them one by one would choose the same.

    A pair that overlaps a taken one may lose occurrences to it, so the batch stops there. Each
    pair that a merge forms ranks below such an overlapping pair, and so after the whole batch;
    unless the merge is of equal tokens, which overlap themselves, so it stops after those too.
    Returns how many were taken, and the heap's size.
    """
    taken = 0
    while taken < len(batch):
        size = _refresh_top(heap, size, pairs)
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
def _refresh_top(heap: Array, size: int, pairs: Array) -> int:
    while size and heap[0, 0] != pairs[heap[0, 2]].total:
        total = pairs[heap[0, 2]].total
        if total:
            _sink(heap, size, total, heap[0, 1], heap[0, 2])
        else:
            size = _pop(heap, size)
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
