"""A true shuffle in bounded memory.

Deal documents into piles at random, deal each pile again until it fits in memory, then permute
it. Every order is equally likely (Rao, 1961; Sandelius, 1962).
"""

from dataclasses import dataclass

import numpy as np
import xxhash

from tokenflow.ragged import Array
from tokenflow.shards.pieces import Piece, PieceStore, Stream

# Both shape the output, so neither may depend on the machine.
BLOCK_TOKENS = 1 << 25  # in memory at once
MAX_PILES = 64  # each is a range of every block, and the driver keeps a record of each range


@dataclass(frozen=True)
class Dealt:
    piece: Piece
    bounds: list[int]  # between its piles, in tokens
    documents: list[int]  # in each pile, where a pair counts as one


def piles_for(tokens: int) -> int:
    """Enough that chance will hardly leave one too large."""
    return min(-(-5 * tokens // (4 * BLOCK_TOKENS)), MAX_PILES) if tokens > BLOCK_TOKENS else 1


def rounds_for(tokens: int) -> int:
    piles = piles_for(tokens)
    return 1 + (rounds_for(tokens // piles) if piles > 1 else 0)


def deal(store: PieceStore, block: Stream, piles: int, seed: str, stem: str) -> Dealt:
    """Write a block's documents in random order, and so that each pile is one range."""
    columns, index = store.load(block)
    together = store.ids.together
    keys = random_keys(seed, len(index) // together)
    order = np.argsort(keys)
    steps = np.array([2**64 * pile // piles for pile in range(piles)], np.uint64)
    firsts = np.append(keys[order].searchsorted(steps), len(order))
    order = _rows(order, together)
    with store.writing(stem) as writer:
        writer.add_documents(columns, index, order)
    bounds = np.append(0, columns["ids"].lengths[order].cumsum())[firsts * together]
    return Dealt(writer.piece, bounds.tolist(), np.diff(firsts).tolist())


def draw(store: PieceStore, block: Stream, fraction: float, stem: str) -> Piece:
    """Write documents, chosen at random, that fill a fraction of a block as nearly as they can."""
    columns, index = store.load(block)
    lengths = columns["ids"].lengths.reshape(-1, store.ids.together).sum(axis=1)
    waiting, room = np.argsort(random_keys("draw", len(lengths))), round(fraction * lengths.sum())
    is_drawn = np.zeros(len(lengths), bool)
    while len(waiting := waiting[lengths[waiting] <= room]):
        drawn, waiting = np.split(waiting, [lengths[waiting].cumsum().searchsorted(room, "right")])
        is_drawn[drawn] = True
        room -= int(lengths[drawn].sum())
    with store.writing(stem) as writer:
        writer.add_documents(columns, index, _rows(np.flatnonzero(is_drawn), store.ids.together))
    return writer.piece


def _rows(chosen: Array, together: int) -> Array:
    return (chosen[:, None] * together + np.arange(together)).ravel()


def random_keys(seed: str, count: int) -> Array:
    """Distinct random numbers. NumPy promises this generator's raw stream in every version."""
    return np.random.PCG64(xxhash.xxh3_128_intdigest(seed.encode())).random_raw(count)
