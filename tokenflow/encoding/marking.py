"""Encoding texts of which some bytes are marked, and telling which tokens touch those bytes."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from tokenflow.encoding.added import AddedTokens
from tokenflow.errors import UsageError
from tokenflow.kernels.alignment import mark_rows
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary import Vocabulary

UNSURE = 2  # in a mask, for a text whose tokens have no exact places in it


class Encodes(Protocol):
    """What is used of a Tokenizer."""

    @property
    def vocabulary(self) -> Vocabulary: ...
    def encode_batch(self, texts: Ragged, allowed: Any, /, *, noted: Counter[str]) -> Ragged: ...
    def encode_with_offsets(self, text: str, allowed: Any, /) -> tuple[list[int], list[Any]]: ...


class Masked(NamedTuple):
    rows: Ragged
    mask: Array  # a byte for each of `rows.flat`

    def take(self, rows: Array) -> "Masked":
        masks = Ragged.from_lengths(self.mask, self.rows.lengths)
        return Masked(self.rows.take(rows), masks.take(rows).flat)


class Marker:
    """Each text is encoded whole, since its parts by themselves could give other ids."""

    def __init__(self, tokenizer: Encodes) -> None:
        self._tokenizer = tokenizer
        self._special = {t.text: t for t in tokenizer.vocabulary.added if t.special}

    def encode(self, texts: Masked, typed: dict[int, list[int]], noted: Counter[str]) -> Masked:
        """Special tokens get their ids, but for those that begin at the `typed` places of a row."""
        if not typed:
            return self._encode(texts, self._special, noted)
        others = np.setdiff1d(np.arange(len(texts.rows)), list(typed))
        parts = [self._encode(texts.take(others), self._special, noted)]
        marks = Ragged.from_lengths(texts.mask, texts.rows.lengths)
        for row, places in typed.items():
            parts.append(self._encode_around(texts.rows[row], marks[row], places, noted))
        ids, masks = zip(*parts, strict=True)
        order = np.argsort([*others, *typed])
        return Masked(Ragged.concatenate(ids), np.concatenate(masks)).take(order)

    def _encode(self, texts: Masked, allowed: Collection[str], noted: Counter[str]) -> Masked:
        rows, marks = (
            Ragged.from_lengths(texts.rows.flat, texts.rows.lengths),
            read_only(texts.mask),
        )
        ids = self._tokenizer.encode_batch(rows, allowed, noted=noted)
        ids, spellings = Ragged.from_lengths(ids.flat, ids.lengths), self._spellings
        mask, are_alike = np.empty(len(ids.flat), np.uint8), np.empty(len(rows), bool)
        spelled = ids.values, ids.offsets, spellings.values, spellings.offsets
        mark_rows(rows.values, rows.offsets, marks, *spelled, mask, are_alike)
        for row in np.flatnonzero(~are_alike).tolist():  # a normalizer has changed these
            own = marks[slice(*rows.offsets[row : row + 2])]
            mask[slice(*ids.offsets[row : row + 2])] = self._by_offsets(rows[row], own, allowed)
        return Masked(ids, mask)

    def _by_offsets(self, text: Array, marks: Array, allowed: Collection[str]) -> Array | int:
        if marks.all() or not marks.any():
            return marks[0]
        try:
            _, spans = self._tokenizer.encode_with_offsets(text.tobytes().decode(), allowed)
        except UsageError:
            return UNSURE
        before = np.append(0, marks[text & 0xC0 != 0x80].cumsum())
        starts, stops = np.array(spans, np.int64).reshape(-1, 2).T
        return before[stops] > before[starts]

    @cached_property
    def _spellings(self) -> Ragged:
        """SentencePiece's added runs of spaces keep its sign for a space."""
        vocabulary = self._tokenizer.vocabulary
        runs = {t.id: len(t.text) for t in vocabulary.added if not t.text.strip("▁")}
        if not runs:
            return vocabulary.spellings
        spellings = enumerate(vocabulary.spellings.to_bytes())
        return Ragged.from_bytes(b" " * runs[id] if id in runs else own for id, own in spellings)

    def _encode_around(
        self, text: Array, marks: Array, typed: Sequence[int], noted: Counter[str]
    ) -> Masked:
        """One text, cut at the special tokens that were not typed."""
        found = zip(*self.finder.matches(Ragged(text, (0, len(text))), self._special), strict=True)
        cuts, loose = [], set(typed)
        for start, stop, id in found:
            if inside := loose.intersection(range(start, stop)):
                loose -= inside
            else:
                cuts.append((start, stop, [id]))
        data = text.tobytes()
        # A token that is not special matches wherever it is whole.
        cuts += [(at + 1, at + 1, []) for at in loose if data.startswith(self._ordinary, at)]
        starts, stops, tokens = zip(*sorted(cuts), (len(data), 0, []), strict=True)
        # Some tokenizers treat the start of a text apart. So each later stretch follows a token.
        lead = next((own for own in self._leads if own.encode() not in data), "")
        leads = [b"", *[lead.encode()] * len(cuts)]
        stretches = [*zip(leads, (0, *stops), starts, strict=False)]
        between = Masked(
            Ragged.from_bytes(own + data[a:b] for own, a, b in stretches),
            np.concatenate(
                [np.append(np.zeros(len(own), "u1"), marks[a:b]) for own, a, b in stretches]
            ),
        )
        rest = self._encode(between, [lead] * bool(lead), noted)
        ids, mask = [], []
        for row, (first, end) in enumerate(pairwise(rest.rows.offsets.tolist())):
            own, marker = slice(first + bool(leads[row]), end), slice(starts[row], stops[row])
            ids += [*rest.rows.values[own].tolist(), *tokens[row]]
            # A marker's own bytes decide, and not the whitespace that it swallows.
            is_trained = marks[marker][text[marker] > ord(" ")].any()
            mask += [*rest.mask[own].tolist(), *[is_trained] * len(tokens[row])]
        return Masked(Ragged.from_lists([ids]), np.array(mask, np.uint8))

    @cached_property
    def _ordinary(self) -> tuple[bytes, ...]:
        return tuple(t.text.encode() for t in self._tokenizer.vocabulary.added if not t.special)

    @cached_property
    def finder(self) -> AddedTokens:
        return AddedTokens({text.encode(): token for text, token in self._special.items()})

    @cached_property
    def _leads(self) -> list[str]:
        return [
            t.text
            for t in self._special.values()
            if not (t.rstrip or t.single_word or t.normalized)
        ]
