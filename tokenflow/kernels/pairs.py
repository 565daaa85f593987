"""Counting adjacent pairs of tokens, and keeping those counts right through merges.

Words lie end to end in cells, one for each token that they begin with. A token's first cell names
the pair that starts there. Its second and last cells hold minus the number that it spans, which
leads to both neighbours without any links. The merge loop mostly waits for cells, so they hold
nothing else: words of one weight lie together, and each block of cells has one weight.

A pair lists the places where it was formed, in order; a place is stale once its cell names another
pair. Merging can only form pairs that hold the new token, so every list is written once, and no
count ever rises. Nor can a pair outnumber the one that it was formed from. So a pair that is too
rare to be merged is forgotten, as if its word ended there.
"""

import numpy as np

from tokenflow.kernels.intrinsics import copy_items, prefetch
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.pairmap import ABSENT, pair_key, slot_of

PAIR = np.dtype(
    [("total", "i8"), ("first", "i8"), ("places", "i4"), ("left", "i4"), ("right", "i4")]
)

Cells = tuple[Array, Array]  # the cells, and the weight of each block of them

_BLOCK_BITS = 5
_AHEAD = 12  # places fetched before they are needed


def lay_out(lengths: Array, weights: Array) -> tuple[Cells, Array, Array]:
    """Empty cells; the group of each word, which is by its weight; and where each group starts."""
    distinct = np.unique(weights)
    groups = distinct.searchsorted(weights)
    blocks = -(-np.bincount(groups, lengths).astype(np.int64) >> _BLOCK_BITS)
    starts = np.cumsum([1, *blocks]) << _BLOCK_BITS  # there is an empty cell at each end
    cells = np.full(starts[-1] + 1, ABSENT, np.int32)
    return (cells, np.append(0, np.repeat(distinct, blocks))), groups, starts


@kernel
def link_words(
    tokens: Array,
    offsets: Array,
    groups: Array,
    starts: Array,
    table: Array,
    weighted: Cells,
    pairs: Array,
    places: Array,
) -> tuple[int, int]:
    """Fill the cells, pairs and places, moving `starts` on. Returns the pairs and places used."""
    cells, known = weighted[0], 0
    for word, group in enumerate(groups):
        spelled, start = tokens[offsets[word] : offsets[word + 1]], starts[group]
        starts[group] += len(spelled)
        for i in range(len(spelled) - 1):
            key = pair_key(spelled[i], spelled[i + 1])
            slot = slot_of(table, key)
            if table[slot, 0] == ABSENT:
                table[slot, 0], table[slot, 1] = key, known
                known += 1
            _form(weighted, start + i, pairs, table[slot, 1], spelled[i], spelled[i + 1])
    used = _allot(pairs, 0, known, 0)
    for at in range(len(cells)):
        if cells[at] != ABSENT:
            _list(cells, at, pairs, places)
    return known, used


@kernel
def merge(
    batch: Array,
    token: int,
    weighted: Cells,
    pairs: Array,
    known: int,
    places: Array,
    used: int,
    newest: Array,
    floor: int,
) -> tuple[int, int]:
    """Merge each pair of the batch into a new token, from `token` on. Returns `known` and `used`.

    `newest[t]` remembers the latest pairs formed with `t` on their left and on their right, which
    spares a hash table: they hold the new token if they are newer than the merge.
    New pairs that occur fewer than `floor` times are forgotten.
    """
    cells = weighted[0]
    for chosen in batch:
        fresh = known
        listed = places[pairs[chosen].first : pairs[chosen].first + pairs[chosen].places]
        merged = 0
        for i in range(len(listed)):
            far = listed[min(i + 2 * _AHEAD, len(listed) - 1)]
            prefetch(cells, far)
            prefetch(weighted[1], far >> _BLOCK_BITS)
            _fetch_neighbours(cells, listed[min(i + _AHEAD, len(listed) - 1)], pairs)
            at = listed[i]
            if cells[at] != chosen:
                continue
            before, absorbed, weight = _before(cells, at), _after(cells, at), _weight(weighted, at)
            if cells[before] != ABSENT:
                old = pairs[np.uint64(cells[before])]
                old.total -= weight
                old.places -= cells[before] >= fresh  # it is gone before it was listed
                if newest[old.left, 0] < fresh:
                    newest[old.left, 0], known = known, known + 1
                _form(weighted, before, pairs, newest[old.left, 0], old.left, token)
            cells[at] = ABSENT
            if cells[absorbed] != ABSENT:
                old = pairs[np.uint64(cells[absorbed])]
                old.total -= weight
                if newest[old.right, 1] < fresh:
                    newest[old.right, 1], known = known, known + 1
                _form(weighted, at, pairs, newest[old.right, 1], token, old.right)
            after = _after(cells, absorbed)
            cells[at + 1] = cells[absorbed] = cells[after - 1] = at - after
            listed[merged] = at
            merged += 1
        pairs[chosen].total = 0

        # Until the kept pairs move together, `places` holds the index that each will have.
        kept, start = fresh, used
        for index in range(fresh, known):
            pair = pairs[index]
            is_kept = pair.total >= floor
            pair.first, used = used, used + is_kept * pair.places
            pair.places, kept = kept if is_kept else ABSENT, kept + is_kept
        for i in range(merged):
            prefetch(cells, listed[min(i + _AHEAD, merged - 1)])
            at = listed[i]
            if cells[_before(cells, at)] != ABSENT:
                _relist(cells, _before(cells, at), pairs, places)
            # Two new tokens side by side are listed once, from the second.
            if cells[at] != ABSENT and pairs[cells[at]].right != token:
                _relist(cells, at, pairs, places)
        _close_up(pairs, fresh, known, start, newest)
        known, token = kept, token + 1
    return known, used


@kernel
def _relist(cells: Array, at: int, pairs: Array, places: Array) -> None:
    """This moves the pair's `first` along its list."""
    pair = pairs[cells[at]]
    cells[at] = pair.places
    if pair.places != ABSENT:
        places[pair.first] = at
        pair.first += 1


@kernel
def _close_up(pairs: Array, fresh: int, known: int, start: int, newest: Array) -> None:
    """Move the kept pairs to their indexes, and clear the rest. Their lists begin at `start`."""
    for index in range(fresh, known):
        pair = pairs[index]
        newest[pair.left, 0] = newest[pair.right, 1] = 0  # the next merge reuses these indexes
        total, end, home = pair.total, pair.first, pair.places
        pair.total = pair.places = 0
        if home != ABSENT:
            moved = pairs[home]
            moved.left, moved.right, moved.total = pair.left, pair.right, total
            moved.first, moved.places, start = start, end - start, end


@kernel
def compact(pairs: Array, places: Array) -> int:
    """Move the lists of the pairs that still occur together. Returns the places that they use."""
    used = 0
    for pair in pairs:
        pair.places *= pair.total > 0
        copy_items(places, used, places, pair.first, pair.places)
        pair.first, used = used, used + pair.places
    return used


@kernel
def count_disjoint(index: int, weighted: Cells, pairs: Array, places: Array) -> int:
    """How often a pair of equal tokens would be merged: twice in a run of five."""
    cells, total = weighted[0], 0
    for at in places[pairs[index].first : pairs[index].first + pairs[index].places]:
        if cells[at] == index and cells[_before(cells, at)] != index:
            counted = True
            while cells[at] == index:
                total += counted * _weight(weighted, at)
                at, counted = _after(cells, at), not counted
    return total


@kernel
def _fetch_neighbours(cells: Array, at: int, pairs: Array) -> None:
    """The pairs on either side. At a stale place these are junk, which does no harm."""
    before, after = max(_before(cells, at), 0), min(_after(cells, at), len(cells) - 1)
    prefetch(pairs, cells[np.uint64(before)])
    prefetch(pairs, cells[np.uint64(after)])


@kernel
def _before(cells: Array, at: int) -> int:
    """Where the last token starts. If it ends another word, its pair is ABSENT."""
    return at + min(-1, cells[np.uint64(at - 1)])


@kernel
def _after(cells: Array, at: int) -> int:
    return at - min(-1, cells[np.uint64(at + 1)])


@kernel
def _weight(weighted: Cells, at: int) -> int:
    return weighted[1][np.uint64(at >> _BLOCK_BITS)]


@kernel
def _form(weighted: Cells, at: int, pairs: Array, index: int, left: int, right: int) -> None:
    weighted[0][np.uint64(at)] = index
    pair = pairs[index]
    pair.left, pair.right = left, right
    pair.total += _weight(weighted, at)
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
    pair = pairs[cells[at]]
    places[pair.first + pair.places] = at
    pair.places += 1
