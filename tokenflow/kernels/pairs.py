"""Counting adjacent pairs of tokens, and keeping those counts right through merges.

Words are doubly linked cells. A cell names the pair that starts at it, and a pair lists the
places where it was formed; a place is stale once its cell names another pair. Merging can only
form pairs that hold the new token, so every list is written once, and no count ever rises.
"""

import numpy as np

from tokenflow.kernels.intrinsics import prefetch
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.pairmap import ABSENT, pair_key, slot_of

CELL = np.dtype([("weight", "i8"), ("pair", "i4"), ("before", "i4"), ("after", "i4")])
PAIR = np.dtype(
    [("total", "i8"), ("first", "i8"), ("places", "i4"), ("left", "i4"), ("right", "i4")]
)

_AHEAD = 12  # places fetched before they are needed


@kernel
def link_words(
    tokens: Array,
    offsets: Array,
    weights: Array,
    table: Array,
    cells: Array,
    pairs: Array,
    places: Array,
) -> tuple[int, int]:
    """Fill the cells, pairs and places. Returns how many pairs and places there are."""
    known = 0
    for word in range(len(weights)):
        start, stop = offsets[word], offsets[word + 1]
        for at in range(start, stop):
            cell = cells[at]
            cell.weight = weights[word]
            cell.before = at - 1 if at > start else ABSENT
            cell.after = cell.pair = ABSENT
            if at + 1 < stop:
                key = pair_key(tokens[at], tokens[at + 1])
                slot = slot_of(table, key)
                if table[slot, 0] == ABSENT:
                    table[slot, 0], table[slot, 1] = key, known
                    known += 1
                cell.after = at + 1
                _form(cells, at, pairs, table[slot, 1], tokens[at], tokens[at + 1])
    used = _allot(pairs, 0, known, 0)
    for at in range(len(cells)):
        if cells[at].pair != ABSENT:
            _list(cells, at, pairs, places)
    return known, used


@kernel
def merge(
    batch: Array,
    token: int,
    cells: Array,
    pairs: Array,
    known: int,
    places: Array,
    used: int,
    newest: Array,
) -> tuple[int, int]:
    """Merge each pair of the batch into a new token, from `token` on. Returns `known` and `used`.

    `newest[t]` remembers the latest pairs formed with `t` on their left and on their right, which
    spares a hash table: they hold the new token if they are newer than the merge.
    """
    for chosen in batch:
        fresh = known
        listed = places[pairs[chosen].first : pairs[chosen].first + pairs[chosen].places]
        merged = 0
        for i in range(len(listed)):
            prefetch(cells, listed[min(i + _AHEAD, len(listed) - 1)])
            at = listed[i]
            cell = cells[at]
            if cell.pair != chosen:
                continue
            if cell.before != ABSENT:
                old = pairs[cells[cell.before].pair]
                old.total -= cell.weight
                if newest[old.left, 0] < fresh:
                    newest[old.left, 0], known = known, known + 1
                _form(cells, cell.before, pairs, newest[old.left, 0], old.left, token)
            absorbed = cells[cell.after]
            cell.after, cell.pair = absorbed.after, ABSENT
            if cell.after != ABSENT:
                cells[cell.after].before = at
                old = pairs[absorbed.pair]
                old.total -= cell.weight
                if newest[old.right, 1] < fresh:
                    newest[old.right, 1], known = known, known + 1
                _form(cells, at, pairs, newest[old.right, 1], token, old.right)
            absorbed.pair = ABSENT
            listed[merged] = at
            merged += 1
        pairs[chosen].total = 0

        used = _allot(pairs, fresh, known, used)
        for i in range(merged):
            prefetch(cells, listed[min(i + _AHEAD, merged - 1)])
            cell = cells[listed[i]]
            if cell.before != ABSENT:
                _list(cells, cell.before, pairs, places)
            # Two new tokens side by side are listed once, from the second.
            if cell.after != ABSENT and pairs[cell.pair].right != token:
                _list(cells, listed[i], pairs, places)
        token += 1
    return known, used


@kernel
def count_disjoint(index: int, cells: Array, pairs: Array, places: Array) -> int:
    """How often a pair of equal tokens would be merged: twice in a run of five."""
    total = 0
    for at in places[pairs[index].first : pairs[index].first + pairs[index].places]:
        if cells[at].before == ABSENT or cells[cells[at].before].pair != index:
            counted = True
            while cells[at].pair == index:
                total += counted * cells[at].weight
                at, counted = cells[at].after, not counted
    return total


@kernel
def _form(cells: Array, at: int, pairs: Array, index: int, left: int, right: int) -> None:
    cells[at].pair = index
    pair = pairs[index]
    pair.left, pair.right = left, right
    pair.total += cells[at].weight
    pair.places += 1


@kernel
def _allot(pairs: Array, start: int, stop: int, used: int) -> int:
    """Give each of these pairs an empty list, with room for the places counted."""
    for index in range(start, stop):
        pair = pairs[index]
        pair.first, used, pair.places = used, used + pair.places, 0
    return used


@kernel
def _list(cells: Array, at: int, pairs: Array, places: Array) -> None:
    pair = pairs[cells[at].pair]
    places[pair.first + pair.places] = at
    pair.places += 1
