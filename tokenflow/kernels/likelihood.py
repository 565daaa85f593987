"""Merging the pair with the highest count(xy) / (count(x) count(y)), then the smallest ids.

A merge lowers the counts of its two tokens, and so raises the score of every pair that holds one.
Each token therefore heads a list of its entries, and the entries play a tournament: node `i` of
the tree names the better of those at `2i` and `2i + 1`. A pair's own count only falls, which
leaves its score too high until it wins, and is put right then.
"""

import numpy as np

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.pairmap import ABSENT, pair_key
from tokenflow.kernels.pairs import Cells, count_disjoint, merge

ENTRY = np.dtype([("score", "f8"), ("key", "i8"), ("pair", "i4"), ("next", "i4", 2)])

Words = tuple[Cells, Array, Array, Array]  # the cells, pairs, places and newest of `pairs.merge`
Tokens = tuple[Array, Array]  # each one's count and length
Contest = tuple[Array, Array, Array]  # entries (0 stands for none), tree, each token's two lists


@kernel
def merge_likeliest(
    words: Words,
    tokens: Tokens,
    contest: Contest,
    sizes: tuple[int, int, int],
    least: int,
    longest: int,
    merged: Array,
) -> tuple[int, int, int, bool]:
    """Merge pairs seen `least` times or more, noting each by its token in `merged`.

    The contest starts zeroed. `sizes` are the numbers of tokens, pairs and places. Returns those,
    and whether such pairs ran out; if not, there is no room for more.
    """
    cells, pairs, places, newest = words
    counts, lengths = tokens
    entries, tree, heads = contest
    token, known, used = sizes
    entered, fresh = 1, 0
    while token < len(merged):
        for index in range(fresh, known):
            pair = pairs[index]
            if pair.total >= least and lengths[pair.left] + lengths[pair.right] <= longest:
                if entered == len(entries):
                    return token, known, used, False
                entry = entries[entered]
                entry.pair, entry.key = index, pair_key(pair.left, pair.right)
                entry.next[0], heads[pair.left, 0] = heads[pair.left, 0], entered
                entry.next[1], heads[pair.right, 1] = heads[pair.right, 1], entered
                _rescore(entered, contest, pairs, counts, least)
                entered += 1
        while tree[1] and _rescore(tree[1], contest, pairs, counts, least):
            pass
        if not entries[tree[1]].score:
            return token, known, used, True
        merged[token] = index = entries[tree[1]].pair
        pair = pairs[index]
        if known + 2 * (token + 1) > len(pairs):
            break
        counts[token] = pair.total
        if pair.left == pair.right:
            counts[token] = count_disjoint(index, cells, pairs, places)
        counts[pair.left] -= counts[token]
        counts[pair.right] -= counts[token]
        lengths[token] = lengths[pair.left] + lengths[pair.right]
        fresh = known
        batch = merged[token : token + 1]
        known, used = merge(batch, token, cells, pairs, known, places, used, newest, 0)
        token += 1
        for side in range(2):
            _rescore_list(pair.left, side, contest, pairs, counts, least)
            _rescore_list(pair.right, side, contest, pairs, counts, least)
    return token, known, used, False


@kernel
def _rescore_list(
    token: int, side: int, contest: Contest, pairs: Array, counts: Array, least: int
) -> None:
    """Entries that are out of the running leave the list."""
    entries, _, heads = contest
    at, last = heads[token, side], ABSENT
    while at:
        _rescore(at, contest, pairs, counts, least)
        following = entries[at].next[side]
        if entries[at].score:
            last = at
        elif last == ABSENT:
            heads[token, side] = following
        else:
            entries[last].next[side] = following
        at = following


@kernel
def _rescore(at: int, contest: Contest, pairs: Array, counts: Array, least: int) -> bool:
    """Bring an entry's score up to date, and replay its matches. Returns whether it changed."""
    entries, tree, _ = contest
    pair, score = pairs[entries[at].pair], 0.0
    if pair.total >= least:
        score = pair.total / (np.float64(counts[pair.left]) * np.float64(counts[pair.right]))
    if score == entries[at].score:
        return False
    entries[at].score = score
    node = len(entries) + at
    tree[node] = winner = np.int32(at)
    while node > 1:
        ours, theirs = entries[winner], entries[tree[node ^ 1]]
        if theirs.score > ours.score or (theirs.score == ours.score and theirs.key < ours.key):
            winner = tree[node ^ 1]
        node >>= 1
        if tree[node] == winner != at:
            break
        tree[node] = winner
    return True
