"""For tokenizers that work on characters: cutting text, rewriting it, and Unigram's best paths."""

import numpy as np

from tokenflow.kernels.intrinsics import load_word
from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.trie import ROOT, TOKEN, child
from tokenflow.kernels.unicode import code_point

_NEWLINE, _SPACE = b"\n "


@kernel
def look_up(text: Array, rows: Array, reach: Array, chosen: Array, odd: Array) -> int:
    """Write each character's row at its first byte, and return how many places `odd` got.

    Those are of characters without a row, and of any that with the one before it has fewer bytes
    than its `reach`.
    """
    at = count = before = 0
    while at < len(text):
        code, size = code_point(text, at, len(text))
        chosen[at] = rows[code]
        if not rows[code] or before + size < reach[code]:
            odd[count], count = at, count + 1
        at, before = at + size, size
    return count


@kernel
def cut_words(
    chosen: Array,
    bounds: Array,
    rows: tuple[Array, Array],
    spaced: bool,
    words: Array,
    sources: Array,
    ends: Array,
    firsts: Array,
) -> None:
    """Join each chunk's chosen rows, and cut at newlines. Words start with a space if `spaced`.

    `sources` gets the place that each byte came from, and `firsts` each chunk's first word.
    """
    spellings, offsets = rows
    to = count = firsts[0] = ends[0] = 0
    for chunk in range(len(bounds) - 1):
        inside = False
        for at in range(bounds[chunk], bounds[chunk + 1]):
            row = np.uint64(chosen[np.uint64(at)])
            for place in range(offsets[row], offsets[row + np.uint64(1)]):
                byte = spellings[np.uint64(place)]
                if byte != _NEWLINE:
                    if not inside:
                        count += 1
                        if spaced and byte != _SPACE:
                            words[to], sources[to], to = _SPACE, at, to + 1
                    words[np.uint64(to)], sources[np.uint64(to)] = byte, at
                    to = ends[np.uint64(count)] = to + 1
                inside = byte != _NEWLINE
        firsts[chunk + 1] = count


@kernel
def best_paths(
    text: Array,
    bounds: Array,
    model: tuple[Array, Array, int, float],
    room: tuple[Array, Array, Array],
    ids: Array,
    stops: Array,
    ends: Array,
) -> None:
    """Write each row's best spelling, and where each token stops. Unknowns in a run become one."""
    nodes, scores, unknown, limit = model
    _, starts, tokens = room
    to = ends[0] = 0
    for row in range(len(bounds) - 1):
        _score(text[bounds[row] : bounds[row + 1]], nodes, scores, unknown, limit, room)
        first, at = to, bounds[row + 1] - bounds[row]
        while at:
            if not (to > first and ids[to - 1] == tokens[at] == unknown):
                ids[to], stops[to], to = tokens[at], bounds[row] + at, to + 1
            at = starts[at]
        for i in range((to - first) // 2):
            left, right = first + i, to - 1 - i
            ids[left], ids[right] = ids[right], ids[left]
            stops[left], stops[right] = stops[right], stops[left]
        ends[row + 1] = to


@kernel
def _score(
    text: Array, nodes: Array, scores: Array, unknown: int, limit: float, room: tuple[Array, ...]
) -> None:
    """The best path to each place: its sum, and its last token and that token's start.

    Ties go to the longest. A sum below `-limit` is made zero, as SentencePiece does for precision.
    """
    sums, starts, tokens = room
    for place in range(len(text) + 1):
        sums[place] = -np.inf
    sums[0] = at = furthest = 0
    while at < len(text):
        if abs(sums[at]) > limit:
            for place in range(furthest, at - 1, -1):
                sums[place] -= sums[at]
        after = at + code_point(text, at, len(text))[1]
        base, node, known = sums[at], ROOT, False
        for end in range(np.uint64(at + 1), np.uint64(len(text) + 1)):
            node = child(nodes, node, text[end - np.uint64(1)])
            if not node:
                break
            token = nodes[np.uint64(node), TOKEN]
            if token >= 0:
                known |= np.int64(end) == after
                furthest = max(furthest, np.int64(end))
                if base + scores[np.uint64(token)] > sums[end]:
                    sums[end], starts[end], tokens[end] = base + scores[np.uint64(token)], at, token
        if not known and base + scores[-1] > sums[after]:
            sums[after], starts[after], tokens[after] = base + scores[-1], at, unknown
        at, furthest = after, max(furthest, after)


@kernel
def mark_cuts(text: Array, offsets: Array, cuts: Array, marks: Array) -> None:
    """Set a bit at each of the `offsets`, and between any bytes a, b that have `cuts[b, a]`."""
    for block in range(offsets[0] >> 3, (offsets[-1] >> 3) + 1):
        at, bits = 8 * block, 0
        if 0 < at <= len(text) - 16:
            for place in range(7, -1, -1):
                bits = 2 * bits + cuts[load_word(text, at + place - 1) & np.uint64(0xFFFF)]
        else:
            for place in range(max(at, 1), min(at + 8, len(text))):
                bits |= cuts[256 * text[place] + text[place - 1]] << (place - at)
        marks[np.uint64(block)] = bits
    for at in offsets:
        marks[at >> 3] |= 1 << (at & 7)
