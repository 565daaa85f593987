"""How often each chunk occurs: all that most algorithms need to know of a corpus."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.chunks.numbering import ChunkTable
from tokenflow.console import log
from tokenflow.errors import DataError, UsageError
from tokenflow.kernels.table import add_at
from tokenflow.ragged import Array, Ragged, read_only, with_room
from tokenflow.settings import keywords
from tokenflow.settings.signatures import takes
from tokenflow.settings.splitting import Splitting


@dataclass(frozen=True, eq=False, repr=False)
class ChunkCounts:
    """Distinct chunks in no particular order, their counts, and the settings behind them."""

    chunks: Ragged
    counts: Array  # int64, all positive
    splitting: Splitting = field(default_factory=Splitting)
    cutoff: int = 1  # chunks seen fewer times than this may be missing

    @staticmethod
    @takes(Splitting)
    def from_dict(
        counts: Mapping[str, int] | Mapping[bytes, int], **splitting: Unpack[keywords.Splitting]
    ) -> ChunkCounts:
        """Keys are chunks as they stand: they are not split again."""
        try:
            chunks = Ragged.from_bytes(
                key.encode(errors="surrogateescape") if isinstance(key, str) else key
                for key in counts
            )
            numbers = np.array(list(map(operator.index, counts.values())), np.int64)
        except (TypeError, OverflowError, UnicodeError) as error:
            raise DataError(
                f"Counts must map text to whole numbers below 2**63: {error}."
            ) from None
        return CountsBuilder.of([(chunks, numbers)]).to_counts(Splitting.parse(splitting))

    @staticmethod
    def load(location: storage.Location) -> ChunkCounts:
        """Read a file that `save` or `tokenflow count` wrote, or one of BatchBPE's."""
        from tokenflow.counts import saved

        found = saved.contents(storage.absolute(location))
        total = CountsBuilder.of(block.read() for block in found.blocks)
        return total.to_counts(found.splitting or Splitting(), found.cutoff)

    def save(self, location: storage.Location) -> None:
        """As .parquet, or as .csv in BatchBPE's layout."""
        from tokenflow.counts import saved

        rows = [(self.chunks, self.counts)]
        saved.save(storage.absolute(location), rows, self.splitting, self.cutoff)

    def to_dict(self) -> dict[str, int]:
        """Bytes that are not UTF-8 appear as surrogate escapes, which `from_dict` undoes."""
        keys = (chunk.decode(errors="surrogateescape") for chunk in self.chunks.to_bytes())
        return dict(zip(keys, self.counts.tolist(), strict=True))

    def take(self, rows: Array | range) -> ChunkCounts:
        return replace(self, chunks=self.chunks.take(rows), counts=self.counts[rows])

    def cut(self, cutoff: int) -> ChunkCounts:
        """Without the chunks seen fewer than `cutoff` times."""
        if cutoff <= 1:
            return self
        kept = self.take(np.flatnonzero(self.counts >= cutoff))
        return replace(kept, cutoff=max(cutoff, self.cutoff))

    def by_frequency(self) -> Array:
        """Row numbers, commonest chunk first; ties are broken by bytes."""
        import pyarrow.compute as pc

        by_bytes = np.from_dlpack(pc.sort_indices(self.chunks.to_arrow())).astype(np.int64)
        return by_bytes[np.argsort(-self.counts[by_bytes], kind="stable")]

    @staticmethod
    def sum(terms: Sequence[ChunkCounts]) -> ChunkCounts:
        """The same as adding one or more with `+`, in one pass."""
        if not terms:
            raise UsageError("There are no counts to add.")
        check_alike({f"counts number {n}": term.splitting for n, term in enumerate(terms, 1)})
        cutoff = warn_of_cutoffs([term.cutoff for term in terms])
        total = CountsBuilder.of((term.chunks, term.counts) for term in terms)
        return total.to_counts(terms[0].splitting, cutoff)

    def __add__(self, other: ChunkCounts) -> ChunkCounts:
        return self.sum([self, other]) if isinstance(other, ChunkCounts) else NotImplemented

    def __radd__(self, zero: int) -> ChunkCounts:
        return self if zero == 0 else NotImplemented  # for sum()

    def __len__(self) -> int:
        return len(self.chunks)

    def __repr__(self) -> str:
        return f"<ChunkCounts: {len(self):,} distinct chunks, pattern {self.splitting.pattern}>"


class CountsBuilder:
    """Counts in the making."""

    def __init__(self) -> None:
        self._table = ChunkTable()
        self._totals = np.zeros(0, np.int64)

    @staticmethod
    def of(tables: Iterable[tuple[Ragged, Array]]) -> CountsBuilder:
        total = CountsBuilder()
        for chunks, counts in tables:
            total.add(chunks, counts)
        return total

    def add(self, chunks: Ragged, counts: Array) -> None:
        known = len(self._table)
        numbers = self._table.number(chunks)
        self._totals = with_room(self._totals, len(self._table), known)
        if counts.min(initial=0) < 0 or not add_at(self._totals, numbers, read_only(counts)):
            raise DataError("A count is negative, or a total exceeds 2**63. Check the counts.")

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._totals.nbytes

    def to_counts(self, splitting: Splitting, cutoff: int = 1) -> ChunkCounts:
        chunks = self._table.chunks
        counts = ChunkCounts(chunks, self._totals[: len(chunks)], splitting, cutoff)
        real = (counts.counts > 0) & (chunks.lengths > 0)
        return counts if real.all() else counts.take(np.flatnonzero(real))


def check_alike(splittings: Mapping[str, Splitting]) -> None:
    """Refuse to mix chunks that were cut in different ways. The keys say where each is from."""
    (first, expected), *others = splittings.items()
    for other, found in others:
        for name, value in expected:
            if value != getattr(found, name):
                raise UsageError(
                    f"The setting {name} is {value!r} in {first} but {getattr(found, name)!r} "
                    f"in {other}. Count everything with the same settings."
                )


def warn_of_cutoffs(cutoffs: Sequence[int]) -> int:
    """The cutoff of a sum of counts: the least total that no missing chunk can have."""
    if len(cutoffs) > 1 and max(cutoffs) > 1:
        log.warning(
            "Counts saved with a cutoff of %d are being added to others, so rare chunks are "
            "undercounted. For exact totals, count without --freq-cutoff.",
            max(cutoffs),
        )
    return 1 + sum(cutoff - 1 for cutoff in cutoffs)
