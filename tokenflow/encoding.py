"""From texts to ids: added tokens, normalization, splitting, and the encoder behind its cache."""

import threading
from collections import Counter
from collections.abc import Collection

import numpy as np

from tokenflow import encoders
from tokenflow.added import AddedTokens
from tokenflow.cache import ChunkCache
from tokenflow.kernels.rows import count_marked
from tokenflow.normalizing import normalize
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.split import split
from tokenflow.transcoding import fold_case, in_charset
from tokenflow.vocabulary import Vocabulary

LOST_BYTES = "bytes that the tokenizer has no token for"


class TextEncoder:
    """The working parts of a Tokenizer. Threads may share one."""

    def __init__(self, vocabulary: Vocabulary, splitting: Splitting, encoder: str) -> None:
        self._vocabulary, self._splitting = vocabulary, splitting
        self._encoder = encoders.build(encoder, vocabulary)
        self._missing = vocabulary.byte_ids < 0
        self._lossy = bool(self._missing.any())
        self._threads = threading.local()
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

    def _encode_plain(self, texts: Ragged) -> Ragged:
        if not hasattr(self._threads, "cache"):
            self._threads.cache = ChunkCache(self._encoder, self._vocabulary)
        ids = np.empty(len(texts.flat) // 2 + 64, np.uint32)
        offsets = np.zeros(len(texts) + 1, np.int64)
        size = done = 0
        for chunks in split(texts, self._splitting):
            ids, ends = self._threads.cache.encode(in_charset(chunks, self._splitting), ids, size)
            reached = texts.offsets.searchsorted(chunks.offsets[-1], "right")
            offsets[done:reached] = ends[chunks.offsets.searchsorted(texts.offsets[done:reached])]
            size, done = ends[-1], reached
        return Ragged(ids[:size], offsets)
