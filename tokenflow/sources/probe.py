"""A few megabytes from all over a corpus, and what they say of the whole."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from math import exp, lgamma, log

import numpy as np

from tokenflow.ragged import Ragged
from tokenflow.sources import documents
from tokenflow.sources.corpus import Corpus
from tokenflow.sources.part import Ledger
from tokenflow.sources.planning import plan
from tokenflow.sources.shelf import Shelf

SAMPLE_BYTES, _PLACES = 32_000_000, 16


@dataclass
class Stopwatch:
    seconds: float = 0  # of CPU time

    @contextmanager
    def running(self) -> Iterator[None]:
        started = time.process_time()
        yield
        self.seconds += time.process_time() - started


@dataclass(frozen=True)
class Probe:
    texts: Ragged  # in random order
    text_bytes: int  # of the whole corpus
    read_seconds: float  # to read the whole corpus

    @property
    def scale(self) -> float:
        return self.text_bytes / max(1, len(self.texts.flat))

    def halves(self) -> tuple[Ragged, Ragged]:
        """One to warm caches or learn from, and one to measure on."""
        middle = len(self.texts) // 2
        return self.texts[:middle], self.texts[middle:]

    @staticmethod
    def of(corpora: Sequence[Corpus]) -> "Probe":
        sizes = [corpus.text_bytes() for corpus in corpora]
        is_whole = sum(sizes) <= SAMPLE_BYTES
        batches, seconds = [Ragged.from_bytes([])], 0.0
        for corpus, size in zip(corpora, sizes, strict=True):
            watch = Stopwatch()
            with watch.running():
                wanted = None if is_whole else SAMPLE_BYTES * size // sum(sizes)
                own = list(_read(corpus, wanted))
            batches += own
            # Taking a sample does not spare reading the rest.
            passed = size / (corpus.reading.sample or 1)
            read = sum(len(batch.flat) for batch in own)
            seconds += watch.seconds * (1 if is_whole else passed / max(1, read))
        texts = Ragged.concatenate(batches)
        texts = texts.take(np.random.default_rng(0).permutation(len(texts)))
        return Probe(texts, len(texts.flat) if is_whole else sum(sizes), seconds)


def _read(corpus: Corpus, wanted: int | None) -> Iterator[Ragged]:
    """The beginning of each of several equal stretches; or everything."""
    reading = corpus.reading.model_copy(update={"sample": None}) if wanted else corpus.reading
    tasks = plan(corpus.files, max(1 << 20, corpus.size // _PLACES)) if corpus.files else []
    tasks = tasks[:: max(1, len(tasks) // _PLACES)] if wanted else tasks
    size, shelf = 0, Shelf()
    for number, task in enumerate(tasks, 1):
        parts = (documents.read(part, reading, Ledger(), shelf=shelf) for part in task)
        for batch in chain.from_iterable(parts):
            yield batch.texts
            size += len(batch.texts.flat)
            if wanted is not None and size >= wanted * number / len(tasks):
                break


@dataclass(frozen=True)
class Growth:
    """Heaps' law: the number of distinct chunks grows as a power of the text's size."""

    distinct: float
    exponent: float

    @staticmethod
    def fit(in_half: int, in_all: int, half: float, scale: float) -> "Growth":
        """From the distinct chunks in the fraction `half` of a sample, and in all of it."""
        exponent = log(in_all / in_half) / -log(half) if in_half and half < 1 else 1
        exponent = min(max(exponent, 0), 0.95)
        return Growth(in_all * scale**exponent, exponent)

    def left_by(self, cutoff: int) -> float:
        """How many are seen at least `cutoff` times, if counts follow the matching power law."""
        rest = 1 - self.exponent
        return self.distinct * exp(lgamma(cutoff - self.exponent) - lgamma(cutoff) - lgamma(rest))
