"""Measuring tokenizers on documents, in sums that can be added in any order."""

from __future__ import annotations

import operator
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.report.census import SCRIPTS, census
from tokenflow.report.excerpts import excerpt
from tokenflow.report.usage import Usage, length_bins
from tokenflow.settings.comparing import Comparing
from tokenflow.sources.part import Documents, Ledger
from tokenflow.tokenizer import Tokenizer

MAX_GROUPS = 10_000
NO_VALUE = "(none)"

Group = tuple[str, str]  # "source", "script" or "language", and which one


class Quote(NamedTuple):
    """Some of a document. Of two quotes, the earlier in the corpus is kept."""

    place: tuple[int, int]  # the number of the Part, and the row in it
    file: str
    text: bytes


@dataclass
class Survey:
    """A tokenizer is known here by its place in the list."""

    ledger: Ledger = field(default_factory=Ledger)
    # Documents, bytes and words, then each tokenizer's tokens.
    totals: dict[Group, Array] = field(default_factory=dict)
    samples: dict[Group, Quote] = field(default_factory=dict)
    usages: dict[int, Usage] = field(default_factory=dict)
    failures: dict[int, int] = field(default_factory=dict)  # documents that decode otherwise
    lost: dict[int, int] = field(default_factory=dict)  # the bytes that those lack
    first_failures: dict[int, Quote] = field(default_factory=dict)

    def add(self, other: Survey) -> None:
        self.ledger += other.ledger
        _merge(self.totals, other.totals, operator.add)
        _merge(self.samples, other.samples, min)
        _merge(self.usages, other.usages, operator.add)
        _merge(self.failures, other.failures, operator.add)
        _merge(self.lost, other.lost, operator.add)
        _merge(self.first_failures, other.first_failures, min)
        if len(self.totals) > MAX_GROUPS:
            kind, _ = Counter(kind for kind, _ in self.totals).most_common(1)[0]
            raise DataError(
                f"The documents have over {MAX_GROUPS:,} different values for their {kind}. "
                f"Name a column with fewer in --{kind}-column."
            )

    def excerpts(self) -> dict[str, bytes]:
        """Different ones by their group's name, taking the largest groups of each kind in turn."""
        ranked: dict[str, list[Group]] = {}
        for group in self.largest_first():
            ranked.setdefault(group[0], []).append(group)
        turns = zip_longest(*(ranked[kind] for kind in sorted(ranked)))
        names: dict[bytes, str] = {}
        for group in filter(None, chain.from_iterable(turns)):
            names.setdefault(self.samples[group].text, group[1])
        return {name: text for text, name in names.items()}

    def largest_first(self) -> list[Group]:
        return sorted(self.totals, key=lambda group: (-self.totals[group][1], group))


def _merge(mine: dict[Any, Any], theirs: Mapping[Any, Any], combine: Callable[..., Any]) -> None:
    for key, value in theirs.items():
        mine[key] = combine(mine[key], value) if key in mine else value


class PartLabel(NamedTuple):
    """Where a batch of documents is from."""

    part: int
    file: str
    source: str


def measure(
    documents: Documents, origin: PartLabel, tokenizers: Sequence[Tokenizer], comparing: Comparing
) -> Survey:
    texts, survey = documents.texts, Survey()

    def quote(row: int, text: bytes) -> Quote:
        return Quote((origin.part, int(documents.rows[row])), origin.file, text)

    words, scripts = census(texts)
    amounts = [np.ones(len(texts), np.int64), texts.lengths, words]
    for number, tokenizer in enumerate(tokenizers):
        ids = tokenizer.encode_batch(texts, noted=Counter())
        amounts.append(ids.lengths)
        frequencies = np.bincount(ids.flat, minlength=tokenizer.vocab_size)
        survey.usages[number] = Usage(frequencies, length_bins(ids.lengths))
        failed = _failed_rows(tokenizer, texts, ids)
        survey.failures[number] = len(failed)
        survey.lost[number] = sum(
            _lost(texts[row].tobytes(), tokenizer.decode_bytes(ids[row])) for row in failed
        )
        if failed:
            row = failed[0]
            lost = _first_loss(texts[row].tobytes(), tokenizer.decode_bytes(ids[row]))
            survey.first_failures[number] = quote(row, lost)

    groupings = {"source": ([origin.source], np.zeros(len(texts), np.int64))}
    if comparing.source_column:
        groupings["source"] = _values(documents.columns[comparing.source_column])
    if comparing.language_column:
        groupings["language"] = _values(documents.columns[comparing.language_column])
    else:
        groupings["script"] = SCRIPTS, scripts
    for kind, (names, codes) in groupings.items():
        sums = np.column_stack([np.bincount(codes, amount) for amount in amounts]).astype(np.int64)
        for code, row in zip(*np.unique(codes, return_index=True), strict=True):
            survey.totals[kind, names[code]] = sums[code]
            survey.samples[kind, names[code]] = quote(row, excerpt(texts[int(row)]))
    return survey


def _values(column: pa.Array) -> tuple[list[str], Array]:
    """A column's distinct values, and the place among them of each row's."""
    encoded = column.fill_null(NO_VALUE).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _failed_rows(tokenizer: Tokenizer, texts: Ragged, ids: Ragged) -> list[int]:
    """The documents that do not decode to themselves. Mostly one look at the batch clears all."""
    spelled = offsets_of(tokenizer.vocabulary.spellings.lengths[ids.flat])
    same_lengths = np.array_equal(np.diff(spelled[ids.offsets - ids.offsets[0]]), texts.lengths)
    if same_lengths and tokenizer.decode_bytes(ids.flat) == texts.flat.tobytes():
        return []
    pairs = enumerate(zip(ids, texts.to_bytes(), strict=True))
    return [row for row, (tokens, text) in pairs if tokenizer.decode_bytes(tokens) != text]


def _lost(text: bytes, decoded: bytes) -> int:
    """How many bytes did not come back, wherever they stand. Composing accents loses nothing."""
    before, after = (
        unicodedata.normalize("NFC", data.decode(errors="surrogateescape"))
        for data in (text, decoded)
    )
    ours, theirs = (
        np.bincount(np.frombuffer(own.encode(errors="surrogateescape"), np.uint8), minlength=256)
        for own in (before, after)
    )
    return max(int((ours - theirs).clip(0).sum()), int(before != after))


def _first_loss(text: bytes, decoded: bytes) -> bytes:
    """The text around the first byte that did not come back."""
    shared = min(len(text), len(decoded))
    ours, theirs = (np.frombuffer(data, np.uint8, shared) for data in (text, decoded))
    at = int(np.append(ours != theirs, True).argmax())
    return excerpt(np.frombuffer(text, np.uint8)[max(at - 20, 0) : at + 20])
