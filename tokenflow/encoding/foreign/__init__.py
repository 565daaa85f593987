"""Tokenizers that are stored as another library's file. It does what the kernels cannot."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.pieces import CharacterBpe, Unigram, WordPiece
from tokenflow.vocabulary.spec import Foreign, TokenizerSpec

if TYPE_CHECKING:
    from tokenflow.encoding.added import AddedTokens
    from tokenflow.encoding.pieces.base import PieceEncoder

Spans = list[tuple[int, int]]

NOT_UTF8 = "bytes that are not UTF-8, which were encoded as U+FFFD"
UNKNOWN = "pieces that were encoded as the unknown token"
SPECIAL = "spellings of special tokens that the tokenizer turned into their ids"


class ForeignEngine(ABC):
    """Stands in for TextEncoder and Decoder. Threads may share one."""

    def __init__(self, spec: TokenizerSpec, file: Foreign) -> None:
        self._library, self._file, self._special = spec.encoder, file, spec.special_tokens
        self._vocabulary, self._added = spec.vocabulary, spec.vocabulary.added
        self._lossy = {id for id in (*self._special.values(), file.unknown) if id is not None}

    @property
    @abstractmethod
    def _cut_first(self) -> tuple[AddedToken, ...]:
        """The added tokens that are cut out before the file's own rules apply: the last ones."""

    @property
    @abstractmethod
    def _strangers(self) -> tuple[AddedToken, ...]:
        """The added tokens that the library cannot decode."""

    @abstractmethod
    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged: ...

    @abstractmethod
    def _decode_ids(self, ids: list[int]) -> str: ...

    @abstractmethod
    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]: ...

    def encode(self, texts: Ragged, allowed: Collection[str], noted: Counter[str]) -> Ragged:
        def encode_rest(rest: Ragged) -> Ragged:
            with failures_of(self._library):
                if self._kernels:
                    ids = self._kernels.encode(rest, allowed)
                else:
                    ids = self._encode_texts(
                        [*map(bytes.decode, rest.to_bytes())], frozenset(allowed)
                    )
            if allowed or self._may_lose:
                self._note_losses(ids.flat, allowed, noted)
            return ids

        return self._first.encode(as_utf8_only(texts, noted), allowed, encode_rest)

    def encode_short(self, text: bytes) -> list[int] | None:
        """The ids of one short text that loses nothing; None for any other."""
        if not self._kernels or self._first.may_match(text):
            return None
        noted: Counter[str] = Counter()
        _to_text(text, noted)
        ids = None if noted else self._kernels.encode_short(text)
        return ids if ids and self._lossy.isdisjoint(ids) else None

    def spans(self, text: str | bytes, allowed: Collection[str], ids: list[int]) -> Spans:
        """Where in the text each of the ids that `encode` gave starts and stops."""
        if isinstance(text, str):
            find = self._own_spans if self._kernels else self._spans
            with suppress(DataError), failures_of(self._library):
                found, spans = find(text, frozenset(allowed))
                if found == ids:
                    return spans
        raise UsageError("This tokenizer gives no offsets for this text. It must be a plain str.")

    def decode(self, ids: Array) -> bytes:
        texts = {token.id: token.text for token in self._strangers}
        with failures_of(self._library):
            return "".join(
                "".join(map(texts.__getitem__, run)) if is_added else self._decode_ids(list(run))
                for is_added, run in groupby(ids.tolist(), texts.__contains__)
            ).encode()

    @cached_property
    def _first(self) -> AddedTokens:
        from tokenflow.encoding.added import AddedTokens

        return AddedTokens({token.text.encode(): token for token in self._cut_first})

    @cached_property
    def _kernels(self) -> PieceEncoder | None:
        """What encodes in the library's stead."""
        model, added = self._file.native, self._added[: len(self._added) - len(self._cut_first)]
        if isinstance(model, CharacterBpe):
            from tokenflow.encoding.pieces.characters import CharacterEncoder

            return CharacterEncoder(model, self._vocabulary, added)
        if isinstance(model, Unigram | WordPiece) and model.rules:
            from tokenflow.encoding.pieces.words import WordEncoder

            return WordEncoder(model, self._vocabulary, added)
        return None

    @cached_property
    def _is_lossy(self) -> Array:
        marked = np.zeros(self._vocabulary.size, bool)
        marked[list(self._lossy)] = True
        return marked

    @cached_property
    def _may_lose(self) -> bool:
        """Whether ordinary text can get a special id or the unknown one."""
        if not isinstance(model := self._file.native, CharacterBpe):
            return True
        made = np.append(model.symbols[model.symbols >= 0], model.merges[:, 2])
        return bool(self._is_lossy[made].any())

    def _note_losses(self, ids: Array, allowed: Collection[str], noted: Counter[str]) -> None:
        from tokenflow.kernels.rows import count_marked

        if not count_marked(ids, self._is_lossy):
            return
        is_barred = self._is_lossy.copy()
        is_barred[[self._special[text] for text in allowed]] = False
        if (id := self._file.unknown) is not None:
            is_barred[id] = False
        unknown, special = np.count_nonzero(ids == id), count_marked(ids, is_barred)
        noted.update(+Counter({UNKNOWN: int(unknown), SPECIAL: special}))

    def _own_spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]:
        from tokenflow.encoding.pieces.base import around

        assert self._kernels
        whole = Ragged.from_bytes([text.encode()])
        found = np.array([*around(self._first, whole, allowed, self._kernels.locate)], np.int64)
        ids, firsts, lasts = found.reshape(-1, 3).T
        begun = np.cumsum(whole.flat & 0xC0 != 0x80)  # characters, up to and with each byte
        spans = zip((begun[firsts] - 1).tolist(), begun[lasts].tolist(), strict=True)
        return ids.tolist(), list(spans)


def as_utf8_only(texts: Ragged, noted: Counter[str]) -> Ragged:
    """The texts with U+FFFD for bytes that are not UTF-8."""
    if len(text := texts.flat) > 1 << 12:  # for less, Python is quicker
        from tokenflow.kernels.unicode import breaks_utf8

        edges = read_only(np.concatenate([text[-70:], np.zeros(3, np.uint8), text[:70]]))
        firsts = texts.values[texts.offsets[:-1][texts.lengths > 0]]
        if not (breaks_utf8(text) or breaks_utf8(edges) or (firsts & 0xC0 == 0x80).any()):
            return texts
    return Ragged.from_bytes(_to_text(data, noted).encode() for data in texts.to_bytes())


def _to_text(data: bytes, noted: Counter[str]) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        noted[NOT_UTF8] += len(data) - len(data.decode(errors="ignore").encode())
        return data.decode(errors="replace")


@contextmanager
def failures_of(library: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError, ImportError):
        raise
    except BaseException as error:  # a panic in Rust is no Exception
        raise DataError(f"`{library}` cannot use this tokenizer: {error}.") from None
