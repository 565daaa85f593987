"""The stop list: the commonest chunks, which get ids of their own."""

from dataclasses import replace
from itertools import islice

import numpy as np

from tokenflow.counts import ChunkCounts
from tokenflow.vocabulary import Vocabulary


def take_stop_list(counts: ChunkCounts, size: int) -> tuple[list[bytes], ChunkCounts]:
    """The commonest chunks of two or more characters, and the counts without them."""
    if not size:
        return [], counts
    ranked = ((row, counts.chunks[row].tobytes()) for row in counts.by_frequency())
    long_enough = (item for item in ranked if len(item[1].decode(errors="surrogateescape")) > 1)
    chosen = dict(islice(long_enough, size))
    return list(chosen.values()), counts.take(np.delete(np.arange(len(counts)), list(chosen)))


def with_shared_stop_list(learned: Vocabulary, chunks: list[bytes], size: int) -> Vocabulary:
    """The bytes, these chunks, then as many learned tokens as fit in `size` ids.

    A learned token that spells one of the chunks takes that chunk's id, and so needs no room.
    Other tools can hold such a list, since they have one id for each string of bytes.
    """
    ids = {token: id for id, token in enumerate([*learned.tokens[:256], *chunks])}
    kept = []
    for token in learned.tokens:
        if token not in ids and len(ids) == size:
            break
        kept.append(ids.setdefault(token, len(ids)))
    merges = np.array(kept)[learned.merges[: len(kept) - 256]]
    listed, shared = range(256, 256 + len(chunks)), set(kept)
    return replace(
        learned,
        tokens=tuple(ids),
        merges=merges,
        whole=tuple(id for id in listed if id in shared),
        stop_list=tuple(id for id in listed if id not in shared),
    )
