"""From ids back to text, at once or as they come."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary

Ids = Sequence[int] | Array

_STRAY_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


class Decoder:
    """Turns ids back into the original bytes, in as many pieces as they come in."""

    def __init__(self, vocabulary: Vocabulary, splitting: Splitting) -> None:
        self._vocabulary, self._splitting = vocabulary, splitting
        self._is_idle = not splitting.transcodes
        if not self._is_idle:
            self._units = codecs.getincrementaldecoder("utf-16-le")("surrogatepass")
            self._markers, self._held = np.zeros(2, np.int64), b""
            self._lines = _Lines()

    def feed(self, ids: Array, final: bool = False) -> bytes:
        """Unless `final`, the start of a character may be held back until its end comes."""
        if self._is_idle:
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
                own = ~_inserted(coded)
                coded, span = coded[own], offsets_of(own)[span]
            if not as_written and self._splitting.unwrap:
                span = _Lines().feed(coded.tobytes(), True)[1][span]
            spans.append(size + span)
            size += span[1, -1]
        starts, stops = np.concatenate(spans, axis=1)
        return starts, stops

    def _runs(self, ids: Array) -> Iterator[tuple[Ragged, bool]]:
        """Stretches of tokens, and whether each is spelled as written, as added tokens are."""
        added = np.isin(ids, [token.id for token in self._vocabulary.added]) | self._is_idle
        starts = np.flatnonzero(np.diff(added, prepend=~added[:1])).tolist()
        for start, stop in pairwise([*starts, len(ids)]):
            yield self._vocabulary.spellings.take(ids[start:stop]), bool(added[start])

    def _restore(self, data: bytes, final: bool = False) -> bytes:
        if self._splitting.charset == "utf-16":
            data = self._narrow(data, final)
        if self._splitting.capcode:
            data = self._unfold(data, final)
        return self._lines.feed(data, final)[0] if self._splitting.unwrap else data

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


class _Lines:
    """Wraps joined lines again. A word is held back until its end shows whether it fits."""

    def __init__(self) -> None:
        self._state, self._held = np.zeros(4, np.int64), b""

    def feed(self, data: bytes, final: bool) -> tuple[bytes, Array]:
        """The text, and the place in it of each byte that was used."""
        from tokenflow.kernels import wrapping

        coded = np.frombuffer(self._held + data, np.uint8)
        text = np.empty(wrapping.GROWTH * len(coded), np.uint8)  # untouched memory is free
        places = np.empty(len(coded) + 1, np.int64)
        used = wrapping.rewrap(coded, final, wrapping.BREAKS, self._state, text, places)
        self._held = b"" if final else coded[used:].tobytes()
        if final:
            self._state[:] = 0
        return text[: places[used]].tobytes(), places[: used + 1]


class StreamDecoder:
    """Decodes ids as a model emits them, holding back a character until it is complete."""

    def __init__(self, decoder: Decoder, checked: Callable[[Ids], Array]) -> None:
        self._decoder, self._checked = decoder, checked
        self._characters = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def feed(self, ids: int | Ids) -> str:
        return self._characters.decode(self._decoder.feed(self._checked(np.atleast_1d(ids))))

    def finish(self) -> str:
        """What was held back."""
        return self._characters.decode(self._decoder.feed(np.empty(0, int), final=True), True)


class ForeignStreamDecoder:
    """Other libraries drop or add spaces at the start, so new ids are decoded after the last."""

    def __init__(self, decode: Callable[[Ids], str]) -> None:
        self._decode = decode
        self._shown: list[int] = []
        self._held: list[int] = []

    def feed(self, ids: int | Ids) -> str:
        held = self._held + np.atleast_1d(ids).tolist()
        text = self._after_shown(held)
        if not text or text.endswith("\ufffd"):
            self._held = held
            return ""
        self._shown, self._held = held if text.strip() else self._shown + held, []
        return text

    def finish(self) -> str:
        held, self._held = self._held, []
        return self._after_shown(held)

    def _after_shown(self, ids: list[int]) -> str:
        return self._decode(self._shown + ids)[len(self._decode(self._shown)) :]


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
