"""Tokenizers that another library runs, because they have a component that the kernels lack."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from tokenflow.errors import DataError, UsageError
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import Inexact, Json, by_id, to_json
from tokenflow.interchange.tokenizer_json import read_added, vocab_of, write_added
from tokenflow.ragged import Array, Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import AllowedSpecial, Ids, StreamDecoder, Tokenizer
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import unspell

Spans = list[tuple[int, int]]

NOT_UTF8 = "bytes that are not UTF-8, which were encoded as U+FFFD"
UNKNOWN = "pieces that were encoded as the unknown token"
SPECIAL = "spellings of special tokens that the tokenizer turned into their ids"


@dataclass(frozen=True, eq=False, repr=False)
class Delegated(Tokenizer, ABC):
    """`encoder` names the library. The vocabulary only describes the ids."""

    source: bytes = b""  # the library's own file
    lacking: str = ""  # the component to blame
    unknown: int | None = None
    own_added: int = 0  # how many of the added tokens came with the file

    def __post_init__(self) -> None:
        """The encoder is not one of tokenflow's, so there is none to check."""

    @abstractmethod
    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged: ...

    @abstractmethod
    def _decode_ids(self, ids: list[int]) -> str: ...

    @abstractmethod
    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]: ...

    def encode_with_offsets(
        self, text: str | bytes, allowed_special: AllowedSpecial = "none"
    ) -> tuple[list[int], Spans]:
        ids = self.encode(text, allowed_special)
        allowed = frozenset(self._allowed(allowed_special, Ragged.from_bytes([])))
        if isinstance(text, str):
            with suppress(DataError), failures_of(self.encoder):
                found, spans = self._spans(text, allowed)
                if found == ids:
                    return ids, spans
        raise UsageError(
            f"`{self.encoder}` gives no offsets for this text. It must be a plain str."
        )

    def stream_decoder(
        self, *, skip_special: bool = False, ignore_unknown: bool = False
    ) -> StreamDecoder:
        return _InContext(self, skip_special, ignore_unknown)

    @property
    def later(self) -> tuple[AddedToken, ...]:
        """The tokens that the library has never heard of."""
        return self.vocabulary.added[self.own_added :]

    @property
    def _cut_first(self) -> tuple[AddedToken, ...]:
        """The added tokens that the library does not look for."""
        return self.later

    def _encode(self, texts: Ragged, allowed: Collection[str], noted: Counter[str]) -> Ragged:
        from tokenflow.encoding.added import AddedTokens

        barred = [id for text, id in self.special_tokens.items() if text not in allowed]

        def encode_rest(rest: Ragged) -> Ragged:
            decoded = [_to_text(data, noted) for data in rest.to_bytes()]
            with failures_of(self.encoder):
                ids = self._encode_texts(decoded, frozenset(allowed))
            unknown = ids.flat == self.unknown
            special = np.isin(ids.flat, barred) & ~unknown
            noted.update(+Counter({UNKNOWN: int(unknown.sum()), SPECIAL: int(special.sum())}))
            return ids

        first = AddedTokens({token.text.encode(): token for token in self._cut_first})
        return first.encode(texts, allowed, encode_rest)

    def _decode(self, ids: Array) -> bytes:
        texts = {token.id: token.text for token in self._cut_first}
        with failures_of(self.encoder):
            return "".join(
                "".join(map(texts.__getitem__, run)) if is_added else self._decode_ids(list(run))
                for is_added, run in groupby(ids.tolist(), texts.__contains__)
            ).encode()


class _InContext(StreamDecoder):
    """These libraries drop or add spaces at the start, so new ids are decoded after the last."""

    def __init__(self, tokenizer: Tokenizer, skip_special: bool, ignore_unknown: bool) -> None:
        super().__init__(tokenizer, skip_special, ignore_unknown)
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
        shown = self._tokenizer.decode(self._shown, **self._options)
        return self._tokenizer.decode(self._shown + ids, **self._options)[len(shown) :]


class ThroughTokenizers(Delegated):
    @classmethod
    def of(cls, document: Json, added: tuple[AddedToken, ...], lacking: str) -> Tokenizer:
        document = document | {"truncation": None, "padding": None}
        document["added_tokens"] = list(map(write_added, added))
        model, vocab = document["model"], vocab_of(document["model"])
        steps = steps_of(document.get("pre_tokenizer"))
        spelled = _unspelled if any(step["type"] == "ByteLevel" for step in steps) else piece_bytes
        tokens = {id: spelled(text) for text, id in vocab.items()} | {t.id: b"" for t in added}
        tokenizer = cls(
            Vocabulary(by_id(tokens), added=added),
            Splitting(pattern="none"),
            algorithm=model["type"].lower(),
            encoder="tokenizers",
            source=to_json(document),
            lacking=lacking,
            unknown=model.get("unk_id", vocab.get(model.get("unk_token", ""))),
            own_added=len(added),
        )
        with failures_of("tokenizers"):
            tokenizer._engine(frozenset())
        return tokenizer

    def document(self) -> Json:
        """Its tokenizer.json, with the tokens that were added since."""
        document = json.loads(self.source)
        document["added_tokens"] += map(write_added, self.later)
        if read_added(document) != self.vocabulary.added:
            raise Inexact("Hugging Face would renumber the added tokens. Give them the next ids")
        return document

    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged:
        engine = self._engine(allowed)
        if hasattr(engine, "encode_batch_fast"):
            encodings = engine.encode_batch_fast(texts, add_special_tokens=False)
        else:
            encodings = engine.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=True
            )
        return Ragged.from_lists(encoding.ids for encoding in encodings)

    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]:
        encoding = self._engine(allowed).encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def _decode_ids(self, ids: list[int]) -> str:
        return self._engine(frozenset()).decode(ids, skip_special_tokens=False)

    def _engine(self, allowed: frozenset[str]) -> Any:
        """The library allows all special tokens or none, so those allowed become ordinary ones."""
        import tokenizers

        if (engine := self._engines.get(allowed)) is None:
            source = self.source
            if allowed:
                document = json.loads(source)
                for token in document["added_tokens"]:
                    token["special"] &= token["content"] not in allowed
                source = to_json(document)
            engine = tokenizers.Tokenizer.from_str(source.decode())
            if hasattr(engine, "compile"):  # since 1.0
                engine = engine.compile()
            else:
                engine.encode_special_tokens = True
            if len(self._engines) > 2:
                self._engines.clear()
            self._engines[allowed] = engine
        return engine

    @cached_property
    def _engines(self) -> dict[frozenset[str], Any]:
        return {}


def piece_bytes(piece: str) -> bytes:
    """What a piece in SentencePiece's notation stands for."""
    if re.fullmatch("<0x[0-9A-F]{2}>", piece):
        return bytes.fromhex(piece[3:5])
    return piece.replace("▁", " ").encode()


def _unspelled(text: str) -> bytes:
    with suppress(UnicodeEncodeError):
        return unspell(text)
    return text.encode()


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
