"""Lossless changes to the text that tokens spell: capcode, and UTF-16.

Capcode comes before splitting. UTF-16 comes after it, since patterns read UTF-8.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary

_STRAY_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def fold_case(texts: Ragged, splitting: Splitting) -> Ragged:
    """The texts in capcode, if that is on."""
    if not splitting.capcode:
        return texts
    from tokenflow.kernels import capcode

    coded = np.empty(capcode.GROWTH * len(texts.flat), np.uint8)  # untouched memory is free
    ends = np.zeros(len(texts) + 1, np.int64)
    capcode.fold(texts.values, texts.offsets, capcode.CHARACTERS, coded, ends)
    return Ragged(coded[: ends[-1]], ends)


def in_charset(chunks: Ragged, splitting: Splitting) -> Ragged:
    if splitting.charset != "utf-16":
        return chunks
    from tokenflow.kernels.utf16 import widen

    wide, ends = np.empty(2 * len(chunks.flat), np.uint8), np.zeros(len(chunks) + 1, np.int64)
    widen(chunks.values, chunks.offsets, wide, ends)
    return Ragged(wide[: ends[-1]], ends)


class Decoder:
    """Turns ids back into the original bytes, in as many pieces as they come in."""

    def __init__(self, vocabulary: Vocabulary, splitting: Splitting) -> None:
        self._vocabulary, self._splitting = vocabulary, splitting
        self.is_idle = not splitting.capcode and splitting.charset != "utf-16"
        if not self.is_idle:
            self._units = codecs.getincrementaldecoder("utf-16-le")("surrogatepass")
            self._markers, self._held = np.zeros(2, np.int64), b""

    def feed(self, ids: Array, final: bool = False) -> bytes:
        """Unless `final`, the start of a character may be held back until its end comes."""
        if self.is_idle:
            return self._vocabulary.spellings.take(ids).values.tobytes()
        pieces = []
        for spelled, as_written in self._runs(ids):
            data = spelled.flat.tobytes()
            pieces.append(self._restore(b"", True) + data if as_written else self._restore(data))
        return b"".join([*pieces, self._restore(b"", final)])

    def spans(self, ids: Array) -> tuple[Array, Array]:
        """Where in the original bytes each token starts and stops, if `encode` gave these ids."""
        spans, size = [np.empty((2, 0), np.int64)], 0
        for spelled, as_written in self._runs(ids):
            coded, span = spelled.flat, np.stack([spelled.offsets[:-1], spelled.offsets[1:]])
            if not as_written and self._splitting.charset == "utf-16":
                units = np.stack([span[0] // 2, (span[1] + 1) // 2])  # half of one spans it all
                span = offsets_of(_utf8_sizes(coded.view("<u2")))[units]
                coded = np.frombuffer(self._narrow(coded.tobytes(), True), np.uint8)
            if not as_written and self._splitting.capcode:
                span = offsets_of(~_inserted(coded))[span]
            spans.append(size + span)
            size += span[1, -1]
        starts, stops = np.concatenate(spans, axis=1)
        return starts, stops

    def _runs(self, ids: Array) -> Iterator[tuple[Ragged, bool]]:
        """Stretches of tokens, and whether each is spelled as written, as added tokens are."""
        added = np.isin(ids, [token.id for token in self._vocabulary.added]) | self.is_idle
        starts = np.flatnonzero(np.diff(added, prepend=~added[:1])).tolist()
        for start, stop in pairwise([*starts, len(ids)]):
            yield self._vocabulary.spellings.take(ids[start:stop]), bool(added[start])

    def _restore(self, data: bytes, final: bool = False) -> bytes:
        if self._splitting.charset == "utf-16":
            data = self._narrow(data, final)
        return self._unfold(data, final) if self._splitting.capcode else data

    def _narrow(self, data: bytes, final: bool) -> bytes:
        text = self._units.decode(data)
        if final:
            text += self._units.getstate()[0].decode("utf-16-le", "replace")
            self._units.reset()
        return _STRAY_SURROGATE.sub("\ufffd", text).encode(errors="surrogateescape")

    def _unfold(self, data: bytes, final: bool) -> bytes:
        from tokenflow.kernels import capcode

        data = self._held + data
        tail = data[-3:]
        self._held = tail[codecs.utf_8_decode(tail, "replace", final)[1] :]
        coded = np.frombuffer(data, np.uint8, len(data) - len(self._held))
        text = np.empty(len(coded), np.uint8)
        size = capcode.unfold(coded, capcode.CHARACTERS, self._markers, text)
        if final:
            self._markers[:] = 0
        return text[:size].tobytes()


def _utf8_sizes(units: Array) -> Array:
    sizes = 1 + (units >= 0x80) + (units >= 0x800)
    sizes[units >> 10 == 0xDC00 >> 10] = 1  # a byte that is not UTF-8, unless it ends a pair
    pairs = np.flatnonzero(units >> 10 == 0xD800 >> 10)
    sizes[pairs] = sizes[pairs + 1] = 2
    return sizes


def _inserted(coded: Array) -> Array:
    """Which bytes capcode put in: the markers, and the spaces that they delete."""
    inserted = np.isin(coded, list(b"CWD"))
    deleting = np.flatnonzero(coded == ord("D"))
    inserted[deleting + 1 + inserted[deleting + 1]] = True
    return inserted
