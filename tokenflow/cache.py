"""Encoding each distinct chunk once. Over 99% of the chunks in real text are repeats."""

import numpy as np

from tokenflow.encoders import Encoder
from tokenflow.kernels.rows import gather
from tokenflow.ragged import Array, Ragged, read_only, with_room
from tokenflow.table import BLOCK, ChunkTable
from tokenflow.vocabulary import Vocabulary

# Beyond either, the cache starts afresh; so it never takes much more than 100 MB.
_MOST_CHUNKS = (1 << 20) - 2 * BLOCK
_MOST_IDS = 1 << 23


class ChunkCache:
    """An encoder, with a memory. Each thread needs its own."""

    def __init__(self, encoder: Encoder, vocabulary: Vocabulary) -> None:
        self._encoder = encoder
        # Tokens for whole chunks are simply known from the start.
        whole = {vocabulary.tokens[id]: id for id in vocabulary.whole + vocabulary.stop_list}
        self._whole_chunks = Ragged.from_bytes(whole)
        self._whole_ids = np.array(list(whole.values()), np.uint32)
        self._reset()

    def encode(self, chunks: Ragged, ids: Array, start: int) -> tuple[Array, Array]:
        """Write the chunks' ids from `ids[start]` on, in a larger array if need be.

        Returns that array, and the chunks' offsets in it.
        """
        known = len(self._table)
        if known > max(_MOST_CHUNKS, 2 * len(self._whole_ids)) or self._ends[known] > _MOST_IDS:
            self._reset()
            known = len(self._table)
        try:
            numbers = self._table.number(chunks)
            if len(self._table) > known:
                self._remember(known, self._encoder(self._table.chunks[known:]))
        except BaseException:
            self._reset()  # or it would hold chunks without their ids
            raise
        ends = np.empty(len(chunks) + 1, np.int64)
        ends[0] = start
        while True:
            gather(read_only(self._ids), read_only(self._ends), numbers, ids, ends)
            if ends[-1] <= len(ids):
                return ids, ends
            ids = with_room(ids, ends[-1], start)

    def _reset(self) -> None:
        self._table = ChunkTable()
        self._table.number(self._whole_chunks)
        self._ids = self._whole_ids.copy()
        self._ends = np.arange(len(self._ids) + 1)

    def _remember(self, known: int, new: Ragged) -> None:
        used, size = self._ends[known], len(new.flat)
        self._ids = with_room(self._ids, used + size, used)
        self._ids[used : used + size] = new.flat
        self._ends = with_room(self._ends, known + len(new) + 1, known + 1)
        self._ends[known : known + len(new) + 1] = new.offsets + (used - new.offsets[0])
