"""What these encoders share: added tokens, and a cache of chunks that are cut by pairs of bytes."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator

import numpy as np

from tokenflow import spill
from tokenflow.chunks.split import Scan
from tokenflow.encoding.added import AddedTokens
from tokenflow.encoding.cache import ChunkCache
from tokenflow.kernels.match import MARKED
from tokenflow.kernels.words import mark_cuts
from tokenflow.ragged import Array, Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import Vocabulary

Located = Iterator[tuple[int, int, int]]  # each id, with the places of its first and last byte


class PieceEncoder(ABC):
    """Threads may share one."""

    def __init__(self, vocabulary: Vocabulary, added: AddedTokens, cuts: Array) -> None:
        """`cuts[a, b]` says whether a text may be cut between these two bytes."""
        self._vocabulary, self._added, self._cuts = vocabulary, added, cuts.T.ravel().view("u1")
        self._threads = threading.local()

    @abstractmethod
    def _encode_new(self, chunks: Ragged) -> Ragged: ...

    @abstractmethod
    def _locate_plain(self, text: Ragged, allowed: Collection[str]) -> Located: ...

    def encode(self, texts: Ragged, allowed: Collection[str]) -> Ragged:
        return self._added.encode(texts, allowed, self._encode_plain)

    def encode_short(self, text: bytes) -> list[int] | None:
        """The ids of one short text, if there is a quick way to them."""
        return None if self._added.may_match(text) else self._cache.encode_short(text, self._marked)

    def locate(self, text: Ragged, allowed: Collection[str]) -> Located:
        return around(self._added, text, allowed, self._locate_plain)

    def _encode_plain(self, texts: Ragged) -> Ragged:
        return self._cache.encode(*self._marked(texts))

    def _marked(self, texts: Ragged) -> Scan:
        marks = spill.empty(texts.offsets.item(-1) // 8 + 16, np.uint8, texts.values)
        mark_cuts(texts.values, texts.offsets, self._cuts, marks)
        return Scan(texts, MARKED, marks)

    @property
    def _cache(self) -> ChunkCache:
        if not hasattr(own := self._threads, "cache"):
            own.cache = ChunkCache(self._encode_new, self._vocabulary, Splitting())
        return own.cache


def around(
    added: AddedTokens,
    text: Ragged,
    allowed: Collection[str],
    locate_rest: Callable[[Ragged, Collection[str]], Located],
) -> Located:
    """The added tokens in one text, and the tokens between them."""
    for piece, id in added.pieces(text, allowed):
        start, stop = piece.offsets.tolist()
        if id is not None:
            yield id, start, stop - 1
        elif start < stop:
            yield from locate_rest(piece, allowed)
