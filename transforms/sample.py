"""Taking the text that some algorithms learn from, because counts of chunks cannot show phrases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import apache_beam as beam

from tokenflow import storage
from tokenflow.errors import UsageError
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger
from tokenflow.storage import work
from tokenflow.transforms.batches import Readable, batched, refuse_ids
from tokenflow.transforms.job import Job, step
from tokenflow.transforms.read import FileRanges, Receipt


class TakeSample(beam.PTransform):
    """Documents in; Samples out, for TrainTokenizer. `fraction` of the text is taken, by its hash.

    With a `work` folder, the text stays there and only references to it travel.
    """

    def __init__(self, fraction: float = 1, *, work: Job | storage.Location | None = None) -> None:
        super().__init__()
        if not (isinstance(fraction, int | float) and 0 < fraction <= 1):
            raise UsageError("TakeSample takes a fraction above 0 and up to 1, such as 0.1.")
        self.fraction, self.job = fraction, Job.of(work)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return batched(documents) | "Take" >> step(_take, self.job, self.fraction)


@dataclass(frozen=True)
class Sample:
    """The text taken from one element."""

    text: work.SavedArrays | Sequence[Array]
    ledger: Ledger
    max_bad_records: int
    place: tuple[str, int]  # puts samples in order, whoever took them

    def batches(self) -> Iterator[Ragged]:
        text = self.text
        values, offsets, bounds = text.load() if isinstance(text, work.SavedArrays) else text
        return (Ragged(values, offsets)[a:b] for a, b in pairwise(bounds.tolist()))


def _take(documents: Readable, job: Job, fraction: float) -> Sample:
    refuse_ids(documents, "TakeSample")
    reading: Reading = documents.reading
    if fraction < 1:
        update = {"sample": fraction * (reading.sample or 1)}
        documents = replace(documents, reading=reading.model_copy(update=update))

    def make(stem: str) -> tuple[Any, Ledger]:
        receipt = Receipt()
        batches = [batch.texts for batch in documents.read(receipt, job, passages=True)]
        text = Ragged.concatenate([Ragged.from_bytes([]), *batches])
        arrays = text.values, text.offsets, offsets_of(list(map(len, batches)))
        return work.SavedArrays.of(
            arrays, job.folder, stem
        ) if job.folder else arrays, receipt.ledger

    if not isinstance(documents, FileRanges):
        return Sample(*make(work.random_stem()), 0, ("", 0))
    facts, size = ("sampling", documents.facts), documents.size
    taken = work.once(
        job.folder, facts, tuple[work.SavedArrays, Ledger], make, lambda: job.advance(size)
    )
    return Sample(*taken, reading.max_bad_records, documents.place)
