"""Giving each distinct chunk a number."""

import numpy as np

from tokenflow.kernels import table
from tokenflow.ragged import Array, Ragged, read_only, with_room

BLOCK = 1 << 15  # chunks handled at once: their bounds and numbers stay in the CPU's cache
_FULLEST = 1 / 2  # of the slots


class ChunkTable:
    """Numbers chunks from zero, in the order first seen."""

    def __init__(self) -> None:
        self._size = self._room = 0
        self._slots = np.zeros(1, np.int64)
        self._text = np.zeros(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._stored = Ragged(self._text, self._offsets)  # the same, read-only

    def __len__(self) -> int:
        return self._size

    @property
    def chunks(self) -> Ragged:
        return self.chunks_from(0)

    def chunks_from(self, number: int) -> Ragged:
        return Ragged(self._stored.values, self._stored.offsets[number : self._size + 1])

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._text.nbytes + self._offsets.nbytes

    def number(self, chunks: Ragged) -> Array:
        """Each chunk's number. Chunks not seen before get the next ones."""
        numbers = np.empty(len(chunks), np.int64)
        for first in range(0, len(numbers), BLOCK):
            block = slice(first, first + BLOCK)
            self.number_block(chunks.values, chunks.offsets[first : block.stop + 1], numbers[block])
        return read_only(numbers)

    def number_block(self, text: Array, bounds: Array, numbers: Array) -> None:
        size, used = self._size + len(bounds), self._offsets.item(self._size)
        needed = used + bounds.item(-1) - bounds.item(0) + table.PADDING
        if needed > len(self._text) or size > len(self._offsets) or size > self._room:
            self._grow(size, needed, used)
        self._size = table.number_chunks(
            text, bounds, numbers, self._slots, self._text, self._offsets, self._size
        )

    def _grow(self, size: int, text: int, used: int) -> None:
        self._text = with_room(self._text, text, used)
        self._offsets = with_room(self._offsets, size, self._size + 1)
        self._stored = Ragged(self._text, self._offsets)
        if size > self._room:
            count = 1 << int(size / _FULLEST).bit_length()
            self._slots, self._room = np.zeros(count, np.int64), int(count * _FULLEST)
            known, numbers = self.chunks, np.empty(self._size, np.int64)
            table.number_chunks(
                known.values, known.offsets, numbers, self._slots, self._text, self._offsets, 0
            )


def hashes(chunks: Ragged) -> Array:
    """A 64-bit hash of each row of bytes, the same on every machine."""
    result = np.empty(len(chunks), np.uint64)
    table.hash_chunks(chunks.values, chunks.offsets, result)
    return result
