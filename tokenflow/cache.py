"""Encoding each distinct chunk once. Over 99% of the chunks in real text are repeats."""

import numpy as np

from tokenflow.encoders import Encoder
from tokenflow.kernels.rows import gather
from tokenflow.ragged import Array, Ragged, read_only, with_room
from tokenflow.table import BLOCK, ChunkTable
from tokenflow.vocabulary import Vocabulary

# Beyond either, the cache starts afresh; so it never takes much more than 150 MB.
_MOST_CHUNKS = (3 << 19) - 2 * BLOCK
_MOST_IDS = 1 << 23


class ChunkCache:
    """An encoder, with a memory. Each thread needs its own."""

    def __init__(self, encoder: Encoder, vocabulary: Vocabulary) -> None:
        self._encoder = encoder
        # Tokens for whole chunks are simply known from the start.
        whole = {vocabulary.tokens[id]: id for id in vocabulary.whole + vocabulary.stop_list}
        self._whole_chunks = Ragged.from_bytes(whole)
        self._whole_ids = np.array(list(whole.values()), np.uint32)
        self._numbers = self._rows = self._offsets = np.empty(0, np.int64)
        self._reset()

    def encode(self, chunks: Ragged, ids: Array, start: int) -> tuple[Array, Array]:
        """Write a block of chunks' ids from `ids[start]` on, in a larger array if need be.

        Returns that array, and the chunks' offsets in it, which last until the next call.
        """
        count = len(chunks.offsets) - 1
        if count >= len(self._offsets):
            self._numbers, self._offsets = np.empty(count, np.int64), np.empty(count + 1, np.int64)
            self._rows = read_only(self._numbers)
        if self._is_full:
            self._reset()
        try:
            self._table.number_block(chunks.values, chunks.offsets, self._numbers[:count])
            if len(self._table) > self._size:
                self._remember(self._encoder(self._table.chunks_from(self._size)))
        except BaseException:
            self._reset()  # or it would hold chunks without their ids
            raise
        self._offsets[0] = start
        while True:
            gather(*self._known, self._rows[:count], ids, self._offsets)
            if self._offsets.item(count) <= len(ids):
                return ids, self._offsets[: count + 1]
            ids = with_room(ids, self._offsets[count], start)

    def _reset(self) -> None:
        self._table, self._size = ChunkTable(), 0
        self._table.number(self._whole_chunks)
        self._ids, self._ends = np.zeros(0, np.uint32), np.zeros(1, np.int64)
        self._remember(Ragged(self._whole_ids, np.arange(len(self._whole_ids) + 1)))

    def _remember(self, new: Ragged) -> None:
        ids, used, size = new.flat, self._ends.item(self._size), self._size + len(new)
        if used + len(ids) >= len(self._ids) or size >= len(self._ends):
            self._ids = with_room(self._ids, used + len(ids) + 1, used)
            self._ends = with_room(self._ends, size + 1, self._size + 1)
            self._known = read_only(self._ids), read_only(self._ends)
        self._ids[used : used + len(ids)] = ids
        self._ends[self._size : size + 1] = new.offsets + (used - new.offsets.item(0))
        self._size = size
        self._is_full = size > max(_MOST_CHUNKS, 2 * len(self._whole_ids)) or used > _MOST_IDS
