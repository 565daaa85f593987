"""Encoding chunks by merge rank: the earliest merge first, the leftmost on ties."""

import numpy as np

from tokenflow.kernels.chance import uniform
from tokenflow.kernels.intrinsics import least_of_32, scratch
from tokenflow.kernels.jit import Array, Word, kernel
from tokenflow.kernels.merge_index import expect, rank_of
from tokenflow.kernels.unicode import code_point

_NEVER = 1 << 62
_FEW_BYTES = 254  # up to here, looking at every pair beats keeping a tree
_LANES = 1024  # for all the chunks that are merged side by side, each in whole blocks of 32
_EDGES = _LANES // 32 + 1
_NO_RANK = (1 << 24) - 1  # a lane holds a rank above its own place, in 32 bits
_BORDER = 0xFFFFFFFF  # stands before and after each chunk, and merges with nothing

Room = tuple[Array, Array, Array]


def new_room(longest: int, dropout: bool = False) -> Room:
    """Scratch space for chunks of up to this length: links, a tree, and the dropped merges."""
    size = 2 * longest
    return np.empty(size, np.int32), np.empty(size, np.int64), np.empty(size * dropout, np.int64)


@kernel
def encode(
    text: Array,
    bounds: Array,
    byte_ids: Array,
    merged: Array,
    index: Array,
    ids: Array,
    ends: Array,
    room: Room,
) -> int:
    """Write each chunk's ids, and where they end. Bytes whose id is negative are dropped.

    If the ids of code points follow those of bytes in `byte_ids`, merging starts from them.
    `merged` has the id that each merge makes. Only long chunks need `room`: if it is too small,
    this does nothing but return the length of the longest.
    """
    short = _FEW_BYTES if len(merged) <= _NO_RANK else 0
    count, longest = len(bounds) - 1, 0
    for chunk in range(count):
        longest = max(longest, bounds[chunk + 1] - bounds[chunk])
    if longest > short and len(room[0]) < 2 * longest:
        return longest
    chunk = ends[0] = 0
    while chunk < count:
        if bounds[chunk + 1] - bounds[chunk] <= short:
            chunk += _merge_many(text, bounds[chunk:], byte_ids, merged, index, ids, ends[chunk:])
            continue
        size = _spell(text[bounds[chunk] : bounds[chunk + 1]], byte_ids, ids[ends[chunk] :])
        tokens = ids[ends[chunk] : ends[chunk] + size]
        ends[chunk + 1] = ends[chunk] + _merge(tokens, merged, index, room, 0.0, np.uint64(0))
        chunk += 1
    return 0


@kernel
def sample(
    text: Array,
    bounds: Array,
    byte_ids: Array,
    merged: Array,
    index: Array,
    ids: Array,
    ends: Array,
    room: Room,
    dropout: float,
    seeds: Array,
) -> None:
    """Like `encode`, with dropout. There must be room."""
    ends[0] = 0
    for chunk in range(len(seeds)):
        size = _spell(text[bounds[chunk] : bounds[chunk + 1]], byte_ids, ids[ends[chunk] :])
        tokens = ids[ends[chunk] : ends[chunk] + size]
        ends[chunk + 1] = ends[chunk] + _merge(tokens, merged, index, room, dropout, seeds[chunk])


@kernel
def _spell(text: Array, byte_ids: Array, tokens: Array) -> int:
    size = 0
    if len(byte_ids) > 256:
        return _spell_characters(text, byte_ids, tokens)
    for byte in text:
        tokens[np.uint64(size)] = byte_ids[byte]
        size += byte_ids[byte] >= 0
    return size


@kernel
def _spell_characters(text: Array, symbols: Array, tokens: Array) -> int:
    at = size = 0
    while at < len(text):
        code, width = code_point(text, at, len(text))
        if 256 + code < len(symbols) and symbols[256 + code] >= 0:
            tokens[size], size = symbols[256 + code], size + 1
        else:
            for byte in text[at : at + width]:
                tokens[size], size = symbols[byte], size + 1
        at += width
    return size


@kernel
def _merge_many(
    text: Array,
    bounds: Array,
    byte_ids: Array,
    merged: Array,
    index: Array,
    ids: Array,
    ends: Array,
) -> int:
    """Encode the first few chunks, as long as they are short. Returns how many.

    Each merge in a chunk waits for the lookups of the last. So the chunks take turns, a merge
    each, and the CPU works on several at once.
    """
    tokens, ranks = scratch(_LANES, np.uint32), scratch(_LANES, np.uint32)
    before, after = scratch(_LANES, np.uint16), scratch(_LANES, np.uint16)
    edges, busy = scratch(_EDGES, np.uint16), scratch(_EDGES, np.uint16)
    places = scratch(_EDGES, np.uint16)
    count = edges[0] = 0
    while count + 1 < len(bounds) and edges[count] + _FEW_BYTES + 2 <= _LANES:
        chunk, first = text[bounds[count] : bounds[count + 1]], np.int64(edges[count])
        if len(chunk) > _FEW_BYTES:
            break
        last = first + 1 + _spell(chunk, byte_ids, tokens[first + 1 :])
        tokens[first] = tokens[last] = _BORDER
        edges[count + 1], busy[count] = (last | 31) + 1, count
        ranks[first : edges[count + 1]] = _NO_RANK << 8
        for at in range(np.uint64(first), np.uint64(last)):
            after[at], before[at + np.uint64(1)] = at + np.uint64(1), at
            rank = rank_of(index, tokens[at], tokens[at + np.uint64(1)], _NO_RANK)
            ranks[at] = rank << 8 | np.int64(at) - first
        count += 1

    unfinished = count
    while unfinished:
        turns, unfinished = busy[:unfinished], 0
        for turn in turns:
            first = np.int64(edges[turn])
            best = least_of_32(ranks, first)
            for lane in range(first + 32, edges[turn + np.uint64(1)], 32):
                best = min(best, least_of_32(ranks, lane))
            if best >> 8 == _NO_RANK:
                continue
            place, token = np.uint16(first + (best & 255)), merged[np.uint64(best >> 8)]
            left, absorbed = before[place], after[place]
            right = after[absorbed]
            tokens[place], after[place], before[right] = token, right, place
            ranks[absorbed] = _NO_RANK << 8
            expect(index, tokens[left], token)
            expect(index, token, tokens[right])
            busy[np.uint64(unfinished)], places[np.uint64(unfinished)] = turn, place
            unfinished += 1
        # A large vocabulary's index is not in the CPU's cache, so it is read a round later.
        for i in range(unfinished):
            first, place = np.int64(edges[busy[i]]), places[i]
            left, token, right = before[place], tokens[place], after[place]
            ranks[left] = rank_of(index, tokens[left], token, _NO_RANK) << 8 | left - first
            ranks[place] = rank_of(index, token, tokens[right], _NO_RANK) << 8 | place - first

    for turn in range(count):
        to, place = ends[turn], after[edges[turn]]
        while tokens[place] != _BORDER:
            ids[np.uint64(to)], to, place = tokens[place], to + 1, after[place]
        ends[turn + 1] = to
    return count


@kernel
def _merge(
    tokens: Array, merged: Array, index: Array, room: Room, dropout: float, seed: Word
) -> int:
    """Merge in place, in time n log n. Returns the number of tokens left.

    Leaf `size + i` of the tree holds the rank and place of the pair at `i`, and every other node
    the least of its two children: so the root is the next merge. A merge that is dropped sits
    out until another has been made.
    """
    size = len(tokens)
    if size < 2:
        return size
    turn = waiting = 0
    links, tree, skipped = room
    before, after = links[:size], links[size:]
    for at in range(size):
        before[at], after[at] = at - 1, at + 1
        tree[size + at] = _priority(tokens, at, at + 1, index)
    for node in range(size - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    while tree[1] != _NEVER:
        at = tree[1] & 0xFFFFFFFF
        turn += 1
        if dropout and uniform(seed, turn) < dropout:
            skipped[waiting], waiting = tree[1], waiting + 1
            _update(tree, size + at, _NEVER)
            continue
        tokens[at] = merged[tree[1] >> 32]
        while waiting:
            waiting -= 1
            _update(tree, size + (skipped[waiting] & 0xFFFFFFFF), skipped[waiting])
        _update(tree, size + after[at], _NEVER)
        after[at] = after[after[at]]
        if after[at] < size:
            before[after[at]] = at
        _update(tree, size + at, _priority(tokens, at, after[at], index))
        if at:
            _update(tree, size + before[at], _priority(tokens, before[at], at, index))
    at = kept = 0
    while at < size:
        tokens[kept] = tokens[at]
        at, kept = after[at], kept + 1
    return kept


@kernel
def _priority(tokens: Array, left: int, right: int, index: Array) -> int:
    rank = rank_of(index, tokens[left], tokens[right], -1) if right < len(tokens) else -1
    return _NEVER if rank < 0 else rank << 32 | left


@kernel
def _update(tree: Array, leaf: int, priority: int) -> None:
    node = np.uint64(leaf)
    tree[node] = priority
    while node > 1:
        priority = min(priority, tree[node ^ np.uint64(1)])
        node >>= np.uint64(1)
        tree[node] = priority
