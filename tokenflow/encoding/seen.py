"""The ids of every chunk seen. Over 99% of the chunks in real text are repeats."""

import numpy as np

from tokenflow.chunks.numbering import ChunkTable
from tokenflow.encoding.encoders import ChunkEncoder
from tokenflow.kernels.recall import SLACK
from tokenflow.kernels.rows import append_rows
from tokenflow.ragged import Array, Ragged, with_room
from tokenflow.vocabulary import Vocabulary

_MOST_BYTES = 128_000_000  # of chunks and their ids, beyond which it starts afresh
_BYTES_PER_ROW = 40  # two offsets, and a share of the slots


class SeenChunks:
    """Row `n` of `ids` and `ends` belongs to the chunk that a ChunkTable numbers `n`."""

    def __init__(self, encoder: ChunkEncoder, vocabulary: Vocabulary) -> None:
        self._encoder = encoder
        # Tokens for whole chunks are simply known from the start.
        self._whole_chunks, self._whole_ids = vocabulary.whole_chunks
        self._dtype = np.uint16 if vocabulary.size <= 2**16 else np.uint32
        self._reset()

    def __len__(self) -> int:
        return self._size

    def find(self, chunks: Ragged, rows: Array) -> None:
        """Write each chunk's row, which lasts until the next call."""
        if self._taken > _MOST_BYTES:
            self._reset()
        try:
            self._table.number_block(chunks.values, chunks.offsets, rows)
            if len(self._table) > self._size:
                new = self._table.chunks_from(self._size)
                self._taken += len(new.flat) + self._remember(self._encoder(new))
        except BaseException:
            self._reset()  # or it would hold chunks without their ids
            raise

    def _reset(self) -> None:
        self._table, self._size, self._taken = ChunkTable(), 0, 0
        self._table.number(self._whole_chunks)
        self.ids, self.ends = np.zeros(0, self._dtype), np.zeros(1, np.int64)
        self._remember(Ragged(self._whole_ids, np.arange(len(self._whole_ids) + 1)))

    def _remember(self, new: Ragged) -> int:
        """Returns the bytes that these rows take."""
        ids, used = new.flat, self.ends.item(self._size)
        first, self._size = self._size, self._size + len(new)
        if used + len(ids) + SLACK > len(self.ids) or self._size >= len(self.ends):
            self.ids = with_room(self.ids, used + len(ids) + SLACK, used)
            self.ends = with_room(self.ends, self._size + 1, first + 1)
        append_rows(self.ids, self.ends, first, ids, new.offsets)
        return len(ids) * self.ids.itemsize + (self._size - first) * _BYTES_PER_ROW
