"""A BPE tokenizer as its tokenizer.json spells it, which is one form for both of its styles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tokenflow.errors import UsageError
from tokenflow.interchange import byte_level, character_level, tokenizer_json
from tokenflow.interchange.common import Inexact, Json
from tokenflow.ragged import Ragged
from tokenflow.settings import Splitting
from tokenflow.tokenizer import Tokenizer, from_spec
from tokenflow.vocabulary.alphabet import spell
from tokenflow.vocabulary.pieces import CharacterBpe
from tokenflow.vocabulary.spec import TokenizerSpec

Pair = tuple[str, str]

# SentencePiece's style has no pattern. Its trainer keeps letters, digits and other signs apart.
_WORDS = r" *[\p{L}\p{M}\u200c\u200d]+| *[^\s\p{L}\p{M}\p{N}]+| *\p{N}| +|\s"


@dataclass(frozen=True, eq=False)
class BpeFile:
    texts: Sequence[str]  # by id; empty where an id is not in use
    merges: Sequence[Pair]
    document: Json  # for all else that the file says
    splitting: Splitting  # into chunks that its tokens stay within
    is_byte_level: bool  # or else it starts from characters, and falls back to bytes

    @staticmethod
    def of(spec: TokenizerSpec, name: str) -> BpeFile:
        native = spec.foreign.native if spec.foreign else spec
        is_byte_level = isinstance(native, TokenizerSpec) and native.encoder == "merges"
        if not (is_byte_level or isinstance(native, CharacterBpe)):
            lacking = spec.foreign and spec.foreign.lacking
            has = f"has {lacking}" if lacking else f"is {spec.algorithm}"
            raise UsageError(
                "Only byte-level and SentencePiece-style BPE can be adapted, and the tokenizer of "
                f"{name} {has}."
            )
        try:
            document = tokenizer_json.write(spec)
        except Inexact as reason:
            raise UsageError(f"{name} cannot be adapted: {reason}.") from None
        texts = [""] * spec.vocab_size
        for text, id in tokenizer_json.ids_of(document).items():
            texts[id] = text
        listed = document["model"]["merges"]
        merges: list[Any] = [
            tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in listed
        ]
        splitting = getattr(native, "splitting", None) or Splitting.parse({"pattern": _WORDS})
        return BpeFile(texts, merges, document, splitting, is_byte_level)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {text: id for id, text in enumerate(self.texts) if text}

    @cached_property
    def added(self) -> set[str]:
        return {token["content"] for token in self.document["added_tokens"]}

    def is_byte(self, text: str) -> bool:
        """Whether a token is one of those that can spell any text."""
        return len(text if self.is_byte_level else character_level.piece_bytes(text)) == 1

    def text_of(self, token: bytes) -> str:
        return spell(token) if self.is_byte_level else token.decode().replace(" ", "▁")

    def only(self, kept: Sequence[int]) -> BpeFile:
        """With these ids, numbered anew, and every merge whose three tokens stay."""
        texts = [self.texts[id] for id in kept]
        known = set(texts)
        merges = [pair for pair in self.merges if known >= {*pair, pair[0] + pair[1]}]
        return replace(self, texts=texts, merges=merges)

    def with_more(self, characters: Sequence[str] = (), merges: Sequence[Pair] = ()) -> BpeFile:
        texts = [*self.texts, *characters, *(left + right for left, right in merges)]
        return replace(self, texts=texts, merges=[*self.merges, *merges])

    def tokenizer(self, **components: Json | None) -> Tokenizer:
        """With `components` in place of the file's own."""
        added = [
            token | {"id": self.ids[token["content"]]} for token in self.document["added_tokens"]
        ]
        # Added tokens are in the vocabulary too, or Hugging Face would renumber them.
        model = self.document["model"] | {"vocab": self.ids, "merges": self.merges}
        document = self.document | {"added_tokens": added, "model": model} | components
        return from_spec(tokenizer_json.read(document, "The new tokenizer"))

    def encode(self, chunks: Ragged) -> Ragged:
        """The ids of each chunk as it stands: not split, normalized or given a space in front."""
        return self.bare.encode_batch(chunks, noted=Counter())

    @cached_property
    def bare(self) -> Tokenizer:
        if self.is_byte_level:
            return self.tokenizer(**byte_level.write_splitting(Splitting(pattern="none")))
        return self.tokenizer(normalizer=character_level.MARK, pre_tokenizer=None)
