"""Best-fit packing: rows of one length, with no cut in a document that fits in one.

The idea is from Ding and others, "Fewer Truncations Improve Language Modeling" (2024).
"""

from bisect import bisect_left, insort

import numpy as np

from tokenflow import spill
from tokenflow.ragged import Array
from tokenflow.shards.index import with_column
from tokenflow.shards.pieces import Piece, PieceStore, Stream
from tokenflow.shards.shuffle import random_keys

BLOCK_TOKENS = 1 << 24  # packed together


def pack(store: PieceStore, row_length: int, block: Stream, stem: str, seed: str = "") -> Piece:
    columns, index = store.load(block)
    order, starts, total = best_fit(columns["ids"].lengths, row_length, seed)
    packed = {}
    for name, documents in columns.items():
        packed[name] = spill.empty(total, documents.values.dtype, documents.values)
        packed[name][:] = store.columns[name].pad
        for document, start in zip(order.tolist(), starts.tolist(), strict=True):
            values = documents[document]
            packed[name][start : start + len(values)] = values
    with store.writing(stem) as writer:
        writer.add(packed, with_column(index.take(order), "start", starts))
    return writer.piece


def best_fit(lengths: Array, row_length: int, seed: str = "") -> tuple[Array, Array, int]:
    """The documents in their new order, where each starts, and the tokens in all the rows.

    A long document fills whole rows, and only its remainder is packed. It stays in one run of
    tokens, so a bin takes at most two: one that ends in the bin's row, and one that begins there.
    With a `seed`, the bins come in random order.
    """
    sizes = ((lengths - 1) % row_length + 1).tolist()
    is_long = (lengths > row_length).tolist()
    bins: list[list[int]] = []
    # (room left, bin), sorted: of the bins that may take another long document, and of the rest.
    free: tuple[list[tuple[int, int]], ...] = ([], [])
    longs: list[int] = []
    for document in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        size = sizes[document]
        fits = [
            (rooms[at], rooms, at)
            for rooms in free[: 1 if is_long[document] else 2]
            if (at := bisect_left(rooms, (size, 0))) < len(rooms)
        ]
        if fits:
            (room, chosen), rooms, at = min(fits)
            del rooms[at]
        else:
            room, chosen = row_length, len(bins)
            bins.append([])
            longs.append(0)
        bins[chosen].append(document)
        longs[chosen] += is_long[document]
        if room > size:
            insort(free[longs[chosen] == 2], (room - size, chosen))

    order, starts, at = [], [], 0
    # By the document that opened each bin, or rows would run from long documents to short ones.
    bins.sort()
    if seed:  # even so, of documents of one length only the later ones open bins
        bins = [bins[number] for number in np.argsort(random_keys(seed, len(bins)))]
    for members in bins:
        long = [document for document in members if is_long[document]]
        for document in (*long[:1], *sorted(set(members) - set(long)), *long[1:]):
            order.append(document)
            starts.append(at)
            at += int(lengths[document])
        at += -at % row_length
    return np.array(order, np.int64), np.array(starts, np.int64), at
