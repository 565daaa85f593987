"""Encoding by looking up: first in the hot table, and then among all the chunks seen."""

import numpy as np

from tokenflow import spill
from tokenflow.chunks.split import Scanner
from tokenflow.chunks.transcode import in_charset
from tokenflow.encoding.encoders import ChunkEncoder
from tokenflow.encoding.seen import SeenChunks
from tokenflow.kernels import hot
from tokenflow.kernels.recall import SLACK, admit, fill, recall
from tokenflow.kernels.unicode import CLASSES
from tokenflow.kernels.window import REACH
from tokenflow.ragged import Array, Ragged, with_room
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary

_HITS, _MISSES = 1 << 20, 1 << 16  # in one step
_SHORT = 1 << 14  # bytes, which are sure to take one step
# The hot table grows with the number of chunks seen, so that light use takes little memory.
_FEWEST_SLOTS, _MOST_SLOTS = 1 << 14, 1 << 20


class ChunkCache:
    """An encoder that is asked about each distinct chunk only once. Each thread needs its own."""

    def __init__(self, encoder: ChunkEncoder, vocabulary: Vocabulary, splitting: Splitting) -> None:
        """Of `splitting`, only the charset matters here."""
        self._memo, self._splitting = SeenChunks(encoder, vocabulary), splitting
        self._slots, self._slot_count = hot.new_slots(_FEWEST_SLOTS), _FEWEST_SLOTS
        self._hits = np.empty(_HITS, self._memo.ids.dtype)
        self._missed_ends, self._gaps, self._rows = np.zeros((3, _MISSES), np.int64)
        self._set_aside(hot.ROOM * _MISSES)
        self._short = _ShortText(self._hits.dtype)

    def encode(self, texts: Ragged, style: int, guide: Array = CLASSES) -> Ragged:
        """Split each text in the scanner's `style`, and encode it into the narrowest ids."""
        row, at, size = 0, texts.offsets.item(0), 0
        ids = spill.empty(len(texts.flat) * 3 // 4 + 64, self._hits.dtype, texts.values)
        ends, marks = np.zeros(len(texts) + 1, np.int64), np.empty((len(texts) + 1, 2), np.int64)
        while row < len(texts):
            first, start = row + 1, at
            row, at, misses = self._recall(texts, row, at, style, guide, marks)
            if row < first and at == start:  # a chunk is too long to be set aside
                self._set_aside(2 * len(self._missed))
                continue
            ids, size = self._fill(misses, marks[first : row + 1], ids, size, ends[first : row + 1])
        if len(self._missed) > hot.ROOM * _MISSES:
            self._set_aside(hot.ROOM * _MISSES)
        return Ragged(ids[:size], ends)

    def encode_short(self, text: bytes, ready: Scanner) -> list[int] | None:
        """The same for one text, unless it is long."""
        if len(text) > _SHORT:
            return None
        own = self._short
        own.text[: len(text)], own.span[1] = text, len(text)
        texts, style, guide = ready(own.readable)
        if texts is not own.readable:  # it was cut into rows
            return self.encode(texts, style, guide).flat.tolist()
        _, _, misses = self._recall(texts, 0, 0, style, guide, own.marks)
        if not misses:
            return self._hits[: self._gaps.item(0)].tolist()
        ids, size = self._fill(misses, own.marks, own.ids, 0, own.no_ends)
        return ids[:size].tolist()

    def _set_aside(self, size: int) -> None:
        """Make room for this many bytes of the chunks that a step misses."""
        self._missed = np.empty(size, np.uint8)
        self._readable = Ragged(self._missed, self._missed_ends)

    def _recall(
        self, texts: Ragged, row: int, at: int, style: int, guide: Array, marks: Array
    ) -> tuple[int, int, int]:
        outputs = self._hits, self._missed, self._missed_ends, self._gaps, marks
        return recall(texts.values, texts.offsets, row, at, style, guide, self._slots, *outputs)

    def _fill(
        self, misses: int, marks: Array, ids: Array, start: int, ends: Array
    ) -> tuple[Array, int]:
        """Finish a step, from `ids[start]` on. Returns the ids, in a larger array if need be."""
        memo, rows, size = self._memo, self._rows[:misses], start + self._gaps.item(misses)
        if misses:
            chunks = Ragged(self._readable.values, self._readable.offsets[: misses + 1])
            memo.find(in_charset(chunks, self._splitting), rows)
            if self._slot_count < min(4 * len(memo), _MOST_SLOTS):
                self._slot_count *= 8
                self._slots = hot.new_slots(self._slot_count)
            size += admit(chunks.values, chunks.offsets, rows, memo.ids, memo.ends, self._slots)
        ids = with_room(ids, size + SLACK, start)
        fill(self._hits, self._gaps, marks, rows, memo.ids, memo.ends, ids, start, ends)
        return ids, size


class _ShortText:
    """Arrays at hand, since making them would take longer than the work."""

    def __init__(self, dtype: np.dtype) -> None:
        self.text, self.span = bytearray(_SHORT + REACH), np.zeros(2, np.int64)
        self.readable = Ragged(np.frombuffer(self.text, np.uint8), self.span)
        self.marks, self.no_ends = np.empty((2, 2), np.int64), np.empty(0, np.int64)
        self.ids = np.empty(_SHORT + SLACK, dtype)
