"""Encoding texts of which some bytes are marked, and telling which tokens touch those bytes."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from tokenflow.encoding.added import AddedTokens
from tokenflow.kernels.alignment import mark_rows
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.vocabulary import Vocabulary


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
        ids, spellings = (
            Ragged.from_lengths(ids.flat, ids.lengths),
            self._tokenizer.vocabulary.spellings,
        )
        mask, are_alike = np.empty(len(ids.flat), np.uint8), np.empty(len(rows), bool)
        spelled = ids.values, ids.offsets, spellings.values, spellings.offsets
        mark_rows(rows.values, rows.offsets, marks, *spelled, mask, are_alike)
        for row in np.flatnonzero(~are_alike).tolist():  # a normalizer has changed these
            text, own = rows[row], marks[slice(*rows.offsets[row : row + 2])]
            _, spans = self._tokenizer.encode_with_offsets(text.tobytes().decode(), allowed)
            before = np.append(0, own[text & 0xC0 != 0x80].cumsum())
            starts, stops = np.array(spans, np.int64).reshape(-1, 2).T
            mask[slice(*ids.offsets[row : row + 2])] = before[stops] > before[starts]
        return Masked(ids, mask)

    def _encode_around(
        self, text: Array, marks: Array, typed: Sequence[int], noted: Counter[str]
    ) -> Masked:
        """One text, cut at the special tokens that were not typed."""
        starts, stops, ids = self.finder.matches(Ragged(text, (0, len(text))), self._special)
        kept = np.searchsorted(typed, starts) == np.searchsorted(typed, stops)
        starts, stops, ids = starts[kept], stops[kept], ids[kept]
        data = text.tobytes()
        # Some tokenizers treat the start of a text apart. So each later stretch follows a token.
        lead = next((own for own in self._leads if own.encode() not in data), "")
        leads = [b"", *[lead.encode()] * len(ids)]
        stretches = [*zip(leads, [0, *stops], [*starts, len(text)], strict=True)]
        between = Masked(
            Ragged.from_bytes(own + data[a:b] for own, a, b in stretches),
            np.frombuffer(
                b"".join(bytes(len(own)) + marks[a:b].tobytes() for own, a, b in stretches),
                np.uint8,
            ),
        )
        rest = self._encode(between, [lead] * bool(lead), noted)
        places, values, mask = rest.rows.offsets[1:-1], rest.rows.flat.copy(), rest.mask
        # A marker's own bytes decide, and not the whitespace that it swallows.
        trained = [marks[a:b][text[a:b] > 32].any() for a, b in zip(starts, stops, strict=True)]
        if lead:
            values[places], mask[places] = ids, trained
        else:
            values, mask = np.insert(values, places, ids), np.insert(mask, places, trained)
        return Masked(Ragged(values, (0, len(values))), mask)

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
