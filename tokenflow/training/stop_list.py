"""A stop list that other tools can hold: they have one id for each string of bytes."""

from dataclasses import replace

import numpy as np

from tokenflow.vocabulary import Vocabulary


def with_shared_stop_list(learned: Vocabulary, chunks: list[bytes], size: int) -> Vocabulary:
    """The bytes, these chunks, then as many learned tokens as fit in `size` ids.

    A learned token that spells one of the chunks takes that chunk's id, and so needs no room.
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
