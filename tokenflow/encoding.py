"""From texts to ids: added tokens, normalization, splitting, and the encoder behind its cache."""

import threading
from collections import Counter
from collections.abc import Collection

import numpy as np

from tokenflow import encoders
from tokenflow.added import AddedTokens
from tokenflow.cache import ChunkCache
from tokenflow.kernels.match import STYLES
from tokenflow.kernels.rows import count_marked
from tokenflow.kernels.scan import WINDOW, scan
from tokenflow.kernels.unicode import CLASSES
from tokenflow.normalizing import normalize
from tokenflow.ragged import Ragged, read_only
from tokenflow.settings.splitting import Splitting
from tokenflow.split import split
from tokenflow.transcoding import fold_case, in_charset
from tokenflow.vocabulary import Vocabulary

LOST_BYTES = "bytes that the tokenizer has no token for"
_SHORT = 1 << 14


class TextEncoder:
    """The working parts of a Tokenizer. Threads may share one."""

    def __init__(self, vocabulary: Vocabulary, splitting: Splitting, encoder: str) -> None:
        self._vocabulary, self._splitting = vocabulary, splitting
        self._encoder = encoders.build(encoder, vocabulary)
        self._missing = vocabulary.byte_ids < 0
        self._lossy = bool(self._missing.any())
        self._threads = _ForEachThread(self._encoder, vocabulary)
        # Whole documents seldom repeat, so they skip the cache, unless its whole tokens matter.
        self._repeats = splitting.pattern != "none" or bool(vocabulary.whole + vocabulary.stop_list)
        steps = splitting.to_saved().keys() - {"pattern"}
        plain = all(token.special for token in vocabulary.added) and not self._lossy
        self._style = STYLES.get(splitting.pattern) if plain and not steps else None
        self._unsplit = plain and not self._repeats and steps <= {"capcode"}
        early = [token for token in vocabulary.added if not token.normalized]
        late = [token for token in vocabulary.added if token.normalized]
        needles = normalize(Ragged.from_bytes(token.text.encode() for token in late), splitting)
        self._early = AddedTokens({token.text.encode(): token for token in early})
        self._late = AddedTokens(dict(zip(needles.to_bytes(), late, strict=True)))

    def encode(self, texts: Ragged, allowed: Collection[str], noted: Counter[str]) -> Ragged:
        def encode_raw(raw: Ragged) -> Ragged:
            return self._late.encode(normalize(raw, self._splitting), allowed, encode_normalized)

        def encode_normalized(plain: Ragged) -> Ragged:
            if self._lossy and (lost := count_marked(plain.flat, self._missing)):
                noted[LOST_BYTES] += lost
            return self._encode_plain(fold_case(plain, self._splitting))

        return self._early.encode(texts, allowed, encode_raw)

    def encode_short(self, text: bytes) -> list[int] | None:
        """The ids of one short text that needs no step but splitting; None for any other.

        Making arrays would take longer than the work, so each thread has a set at hand.
        """
        if self._unsplit:
            whole = Ragged(np.frombuffer(text, np.uint8), (0, len(text)))
            return self._encoder(fold_case(whole, self._splitting)).flat.tolist()
        if self._style is None or len(text) > _SHORT:
            return None
        own = self._threads
        own.span[1] = len(text)
        own.text[: len(text)] = text
        count, _ = scan(*own.readable, 0, self._style, CLASSES, own.bounds)
        ids, ends = own.cache.encode(Ragged(own.readable[0], own.found[: count + 1]), own.ids, 0)
        return ids[: ends.item(count)].tolist()

    def _encode_plain(self, texts: Ragged) -> Ragged:
        if not self._repeats:
            [chunks] = split(texts, self._splitting)
            return self._encoder(in_charset(chunks, self._splitting)).grouped(chunks, texts)
        ids = np.empty(len(texts.flat) * 3 // 4 + 64, np.uint32)
        offsets = np.zeros(len(texts) + 1, np.int64)
        size = done = 0
        for chunks in split(texts, self._splitting):
            ids, ends = self._threads.cache.encode(in_charset(chunks, self._splitting), ids, size)
            reached = texts.offsets.searchsorted(chunks.offsets[-1], "right")
            offsets[done:reached] = ends[chunks.offsets.searchsorted(texts.offsets[done:reached])]
            size, done = ends[-1], reached
        return Ragged(ids[:size], offsets)


class _ForEachThread(threading.local):
    def __init__(self, encoder: encoders.Encoder, vocabulary: Vocabulary) -> None:
        self.cache = ChunkCache(encoder, vocabulary)
        self.text, self.span = bytearray(_SHORT + WINDOW), np.zeros(2, np.int64)
        self.bounds = np.zeros(_SHORT + 2 * WINDOW, np.int64)
        self.ids = np.empty(_SHORT, np.uint32)
        self.readable = read_only(np.frombuffer(self.text, np.uint8)), read_only(self.span)
        self.found = read_only(self.bounds)
