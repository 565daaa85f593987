"""What each id stands for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.settings.base import MAX_IDS

MAX_SCORE = 1e100  # so that no sum of scores overflows
BYTES = tuple(bytes([byte]) for byte in range(256))


@dataclass(frozen=True)
class AddedToken:
    """Text that is cut out of a document before it is split. The flags are Hugging Face's."""

    text: str
    id: int
    special: bool = True  # matches only where the caller allows it
    normalized: bool = False  # is looked for after normalization
    lstrip: bool = False  # swallows the whitespace before it
    rstrip: bool = False
    single_word: bool = False  # never matches inside a word


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Checked on creation, so that kernels can trust every index in it."""

    tokens: tuple[bytes, ...]  # by id; empty where encoders must not produce the id
    merges: Array = field(default_factory=lambda: np.empty((0, 3)))  # left, right and merged ids
    scores: tuple[float, ...] = ()  # by id, for encoders that weigh tokens
    whole: tuple[int, ...] = ()  # ids that are used at once for a chunk that they spell
    stop_list: tuple[int, ...] = ()  # the same, and never used otherwise
    added: tuple[AddedToken, ...] = ()
    continuing: tuple[int, ...] = ()  # WordPiece's ids for all but the start of a chunk

    def __post_init__(self) -> None:
        merges = np.asarray(self.merges, np.int64).reshape(-1, 3)
        object.__setattr__(self, "merges", read_only(merges))
        self._check_added()
        sound = len(self.scores) == len(self.tokens) and (np.abs(self.scores) <= MAX_SCORE).all()
        if self.scores and not sound:
            raise DataError("There must be one finite score for each token.")
        listed = np.array(self.whole + self.stop_list + self.continuing, np.int64)
        used = np.concatenate([merges.ravel(), listed])
        defined = np.array([*map(bool, self.tokens), False])
        if not (known := defined[np.clip(used, -1, len(self.tokens))]).all():
            raise DataError(f"Token {used[~known][0]} is used but never defined.")
        tokens = self.tokens
        for rank, (left, right, merged) in enumerate(zip(*merges.T.tolist(), strict=True)):
            if tokens[left] + tokens[right] != tokens[merged]:
                raise DataError(
                    f"Merge {rank} joins {left} and {right}, which do not spell {merged}."
                )

    def _check_added(self) -> None:
        ids: dict[int, str] = {}
        texts: set[str] = set()
        for token in self.added:
            if not token.text or token.text in texts:
                raise DataError(f"The token {token.text!r} is empty or is there already.")
            if not 0 <= token.id < MAX_IDS:
                raise DataError(f"The id of {token.text!r} must be from 0 to {MAX_IDS - 1:,}.")
            spelled = self.tokens[token.id] if token.id < len(self.tokens) else b""
            if token.id in ids or spelled not in (b"", token.text.encode()):
                holder = ids.get(token.id, spelled)
                raise DataError(f"{token.text!r} cannot have id {token.id}: {holder!r} has it.")
            ids[token.id] = token.text
            texts.add(token.text)

    @cached_property
    def size(self) -> int:
        """The largest id, plus one."""
        return max([len(self.tokens), *(token.id + 1 for token in self.added)])

    @cached_property
    def spellings(self) -> Ragged:
        """The bytes of every id, added tokens included; none for an id that is not in use."""
        rows = [*self.tokens, *[b""] * (self.size - len(self.tokens))]
        for token in self.added:
            rows[token.id] = token.text.encode()
        return Ragged.from_bytes(rows)

    @property
    def ids(self) -> dict[bytes, int]:
        """The first id of each of the `tokens`."""
        return {token: id for id, token in reversed(list(enumerate(self.tokens)))}

    @cached_property
    def byte_ids(self) -> Array:
        """The id of each byte; -1 where the vocabulary lacks it."""
        ids = np.full(256, -1, np.int64)
        for id, token in enumerate(self.tokens):
            if len(token) == 1 and ids[token[0]] < 0:
                ids[token[0]] = id
        return ids

    @cached_property
    def whole_chunks(self) -> tuple[Ragged, Array]:
        """The chunks that have a token of their own, and the id of each."""
        ids = {self.tokens[id]: id for id in self.whole + self.stop_list}
        return Ragged.from_bytes(ids), np.array(list(ids.values()), np.uint32)

    def with_added(self, tokens: Iterable[AddedToken]) -> Vocabulary:
        return replace(self, added=(*self.added, *tokens))

    def with_stop_list(self, chunks: list[bytes]) -> Vocabulary:
        """Put these right after the bytes, and move the learned tokens up to make room."""
        count = len(chunks)
        return replace(
            self,
            tokens=(*self.tokens[:256], *chunks, *self.tokens[256:]),
            merges=self.merges + count * (self.merges >= 256),
            scores=self.scores and (*self.scores[:256], *[0.0] * count, *self.scores[256:]),
            stop_list=tuple(range(256, 256 + count)),
            continuing=tuple(id + count for id in self.continuing),
        )


def by_id(tokens: Mapping[int, bytes]) -> tuple[bytes, ...]:
    """The tokens in the order of their ids, with an empty one for each id that is not in use."""
    return tuple(tokens.get(id, b"") for id in range(max(tokens, default=-1) + 1))
