"""Taking the text that some algorithms learn from, because counts of chunks cannot show phrases."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import apache_beam as beam

from tokenflow import storage
from tokenflow.console import log, readable_size
from tokenflow.errors import UsageError
from tokenflow.ragged import Array, Ragged, offsets_of
from tokenflow.settings import Reading
from tokenflow.shards import mixing
from tokenflow.sources.part import BATCH_BYTES, Ledger
from tokenflow.sources.sampling import portion
from tokenflow.storage import work
from tokenflow.transforms.batches import Readable, batched, refuse_ids
from tokenflow.transforms.job import Job, step
from tokenflow.transforms.read import FileRanges, Receipt


class TakeSample(beam.PTransform):
    """Documents in; Samples out, for TrainTokenizer. `fraction` of the text is taken, by its hash.

    With `shares`, only so much of it is learned from that each named source has its share.
    With a `work` folder, the text stays there and only references to it travel.
    """

    def __init__(
        self,
        fraction: float = 1,
        *,
        shares: Mapping[str, float] | None = None,
        work: Job | storage.Location | None = None,
    ) -> None:
        super().__init__()
        if not (isinstance(fraction, int | float) and 0 < fraction <= 1):
            raise UsageError("TakeSample takes a fraction above 0 and up to 1, such as 0.1.")
        self.fraction, self.job = fraction, Job.of(work)
        self.shares = mixing.parse_weights(shares or {})

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return batched(documents) | "Take" >> step(_take, self.job, self.fraction, self.shares)


@dataclass(frozen=True)
class Sample:
    """The text taken from one element."""

    text: work.SavedArrays | Sequence[Array]
    ledger: Ledger
    max_bad_records: int
    place: tuple[str, int]  # puts samples in order, whoever took them
    source: str | None
    shares: Mapping[str | None, float]  # of every source, in a mix

    def batches(self, fraction: float = 1) -> Iterator[Ragged]:
        text = self.text
        values, offsets, bounds = text.load() if isinstance(text, work.SavedArrays) else text
        texts = Ragged(values, offsets)
        if fraction < 1:
            return portion(texts, round(fraction * len(texts.flat))).batches(BATCH_BYTES)
        return (texts[a:b] for a, b in pairwise(bounds.tolist()))


def fractions_in_mix(samples: Sequence[Sample]) -> list[float]:
    """How much of each sample to learn from. Repeats would make rare phrases look common."""
    shares, sizes = samples[0].shares, Counter[str | None]()
    if not shares:
        return [1] * len(samples)
    for sample in samples:
        sizes[sample.source] += sample.ledger.text_bytes
    mixing.check_weighted(sizes, shares)
    mixing.check_text(shares, sizes)
    passes = mixing.count_passes(shares, sizes)
    if 2 * (size := sum(passes[name] * sizes[name] for name in sizes)) < sizes.total():
        log.warning(
            f"Source {max(passes, key=passes.__getitem__)} is so small for its weight that the "
            f"tokenizer learns from only {readable_size(size)} of {readable_size(sizes.total())}."
        )
    return [passes[sample.source] for sample in samples]


def _take(documents: Readable, job: Job, fraction: float, shares: Any) -> Sample:
    refuse_ids(documents, "TakeSample")
    reading: Reading = documents.reading
    if fraction < 1:
        update = {"sample": fraction * (reading.sample or 1)}
        documents = replace(documents, reading=reading.model_copy(update=update))

    make = partial(job.hand_over, _read, documents)
    if not isinstance(documents, FileRanges):
        return Sample(*make(work.random_stem()), 0, ("", 0), documents.source, shares)
    facts, size = ("sampling", documents.facts), documents.size
    taken = work.once(
        job.folder, facts, tuple[work.SavedArrays, Ledger], make, lambda: job.advance(size)
    )
    return Sample(*taken, reading.max_bad_records, documents.place, documents.source, shares)


def _read(documents: Readable, job: Job, stem: str) -> tuple[Any, Ledger]:
    receipt = Receipt()
    batches = [batch.texts for batch in documents.read(receipt, job, passages=True)]
    text = Ragged.concatenate([Ragged.from_bytes([]), *batches])
    arrays = text.values, text.offsets, offsets_of(list(map(len, batches)))
    return work.SavedArrays.of(arrays, job.folder, stem) if job.folder else arrays, receipt.ledger
