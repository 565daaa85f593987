"""Tokenizers that another library runs, because they have a component that the kernels lack."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby

import numpy as np

from tokenflow.errors import DataError, UsageError
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import Foreign, TokenizerSpec

Spans = list[tuple[int, int]]

NOT_UTF8 = "bytes that are not UTF-8, which were encoded as U+FFFD"
UNKNOWN = "pieces that were encoded as the unknown token"
SPECIAL = "spellings of special tokens that the tokenizer turned into their ids"


class ForeignEngine(ABC):
    """Stands in for TextEncoder and Decoder. Threads may share one."""

    def __init__(self, spec: TokenizerSpec, file: Foreign) -> None:
        self._library, self._file, self._special = spec.encoder, file, spec.special_tokens
        self._added = spec.vocabulary.added

    @property
    def _cut_first(self) -> tuple[AddedToken, ...]:
        """The added tokens that the library does not look for."""
        return self._added[self._file.own_added :]

    @abstractmethod
    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged: ...

    @abstractmethod
    def _decode_ids(self, ids: list[int]) -> str: ...

    @abstractmethod
    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]: ...

    def encode(self, texts: Ragged, allowed: Collection[str], noted: Counter[str]) -> Ragged:
        from tokenflow.encoding.added import AddedTokens

        barred = [id for text, id in self._special.items() if text not in allowed]

        def encode_rest(rest: Ragged) -> Ragged:
            decoded = [_to_text(data, noted) for data in rest.to_bytes()]
            with failures_of(self._library):
                ids = self._encode_texts(decoded, frozenset(allowed))
            unknown = ids.flat == self._file.unknown
            special = np.isin(ids.flat, barred) & ~unknown
            noted.update(+Counter({UNKNOWN: int(unknown.sum()), SPECIAL: int(special.sum())}))
            return ids

        first = AddedTokens({token.text.encode(): token for token in self._cut_first})
        return first.encode(texts, allowed, encode_rest)

    def encode_short(self, text: bytes) -> None:
        """There is no quicker way for short texts."""
        return None

    def spans(self, text: str | bytes, allowed: Collection[str], ids: list[int]) -> Spans:
        """Where in the text each of the ids that `encode` gave starts and stops."""
        if isinstance(text, str):
            with suppress(DataError), failures_of(self._library):
                found, spans = self._spans(text, frozenset(allowed))
                if found == ids:
                    return spans
        raise UsageError(
            f"`{self._library}` gives no offsets for this text. It must be a plain str."
        )

    def decode(self, ids: Array) -> bytes:
        texts = {token.id: token.text for token in self._cut_first}
        with failures_of(self._library):
            return "".join(
                "".join(map(texts.__getitem__, run)) if is_added else self._decode_ids(list(run))
                for is_added, run in groupby(ids.tolist(), texts.__contains__)
            ).encode()


def as_utf8_only(texts: Ragged, noted: Counter[str]) -> Ragged:
    """The texts with U+FFFD for bytes that are not UTF-8."""
    if len(text := texts.flat) > 1 << 12:  # for less, Python is quicker
        from tokenflow.kernels.unicode import breaks_utf8

        edges = read_only(np.concatenate([text[-3:], np.zeros(3, np.uint8), text[:3]]))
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
