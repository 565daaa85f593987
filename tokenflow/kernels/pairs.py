"""Counting adjacent pairs of tokens, and keeping those counts right through merges.

Words lie end to end in cells, one for each token that they begin with. A token's first cell names
the pair that starts there. Its second and last cells hold minus the number that it spans, which
leads to both neighbours without any links.

A pair lists the places where it was formed, in order; a place is stale once its cell names another
pair. Merging can only form pairs that hold the new token, so every list is written once, and no
count ever rises. Nor can a pair outnumber the one that it was formed from. So a pair that is too
rare to be merged is forgotten, as if its word ended there.
"""

import numpy as np

from tokenflow.kernels.intrinsics import prefetch
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.pairmap import ABSENT, pair_key, slot_of

PAIR = np.dtype(
    [("total", "i8"), ("first", "i8"), ("places", "i4"), ("left", "i4"), ("right", "i4")]
)

_AHEAD = 12  # places fetched before they are needed


def new_cells(tokens: int, heaviest: int) -> Array:
    """With an empty one at each end. The merge loop mostly waits for cells, so they are small."""
    return np.empty(tokens + 2, [("pair", "i4"), ("weight", "u4" if heaviest < 2**32 else "i8")])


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
    cells[0].pair = cells[-1].pair = ABSENT
    for word in range(len(weights)):
        spelled = tokens[offsets[word] : offsets[word + 1]]
        for i in range(len(spelled)):
            at = offsets[word] + i + 1
            cells[at].pair, cells[at].weight = ABSENT, weights[word]
            if i + 1 < len(spelled):
                key = pair_key(spelled[i], spelled[i + 1])
                slot = slot_of(table, key)
                if table[slot, 0] == ABSENT:
                    table[slot, 0], table[slot, 1] = key, known
                    known += 1
                _form(cells, at, pairs, table[slot, 1], spelled[i], spelled[i + 1])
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
    floor: int,
) -> tuple[int, int]:
    """Merge each pair of the batch into a new token, from `token` on. Returns `known` and `used`.

    `newest[t]` remembers the latest pairs formed with `t` on their left and on their right, which
    spares a hash table: they hold the new token if they are newer than the merge.
    New pairs that occur fewer than `floor` times are forgotten.
    """
    for chosen in batch:
        fresh = known
        listed = places[pairs[chosen].first : pairs[chosen].first + pairs[chosen].places]
        merged = 0
        for i in range(len(listed)):
            prefetch(cells, listed[min(i + 2 * _AHEAD, len(listed) - 1)])
            _fetch_neighbours(cells, listed[min(i + _AHEAD, len(listed) - 1)], pairs)
            at = listed[i]
            cell = cells[at]
            if cell.pair != chosen:
                continue
            before, absorbed = _before(cells, at), _after(cells, at)
            if cells[before].pair != ABSENT:
                old = pairs[np.uint64(cells[before].pair)]
                old.total -= cell.weight
                old.places -= cells[before].pair >= fresh  # it is gone before it was listed
                if newest[old.left, 0] < fresh:
                    newest[old.left, 0], known = known, known + 1
                _form(cells, before, pairs, newest[old.left, 0], old.left, token)
            cell.pair = ABSENT
            if cells[absorbed].pair != ABSENT:
                old = pairs[np.uint64(cells[absorbed].pair)]
                old.total -= cell.weight
                if newest[old.right, 1] < fresh:
                    newest[old.right, 1], known = known, known + 1
                _form(cells, at, pairs, newest[old.right, 1], token, old.right)
            after = _after(cells, absorbed)
            cells[at + 1].pair = cells[absorbed].pair = cells[after - 1].pair = at - after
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
            if cells[_before(cells, at)].pair != ABSENT:
                _relist(cells, _before(cells, at), pairs, places)
            # Two new tokens side by side are listed once, from the second.
            if cells[at].pair != ABSENT and pairs[cells[at].pair].right != token:
                _relist(cells, at, pairs, places)
        _close_up(pairs, fresh, known, start, newest)
        known, token = kept, token + 1
    return known, used


@kernel
def _relist(cells: Array, at: int, pairs: Array, places: Array) -> None:
    """This moves the pair's `first` along its list."""
    pair = pairs[cells[at].pair]
    cells[at].pair = pair.places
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
def count_disjoint(index: int, cells: Array, pairs: Array, places: Array) -> int:
    """How often a pair of equal tokens would be merged: twice in a run of five."""
    total = 0
    for at in places[pairs[index].first : pairs[index].first + pairs[index].places]:
        if cells[at].pair == index and cells[_before(cells, at)].pair != index:
            counted = True
            while cells[at].pair == index:
                total += counted * cells[at].weight
                at, counted = _after(cells, at), not counted
    return total


@kernel
def _fetch_neighbours(cells: Array, at: int, pairs: Array) -> None:
    """The pairs on either side. At a stale place these are junk, which does no harm."""
    before, after = max(_before(cells, at), 0), min(_after(cells, at), len(cells) - 1)
    prefetch(pairs, cells[np.uint64(before)].pair)
    prefetch(pairs, cells[np.uint64(after)].pair)


@kernel
def _before(cells: Array, at: int) -> int:
    """Where the last token starts. If it ends another word, its pair is ABSENT."""
    return at + min(-1, cells[np.uint64(at - 1)].pair)


@kernel
def _after(cells: Array, at: int) -> int:
    return at - min(-1, cells[np.uint64(at + 1)].pair)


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
