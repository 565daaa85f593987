"""Documents in, tokenizer out: for tokens that span words, which counts of chunks cannot show."""

import json
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from tokenflow import machine, sources, storage
from tokenflow.algorithms.base import Context
from tokenflow.console import Progress, log, plural, readable_size
from tokenflow.errors import DataError, TokenflowError
from tokenflow.pipelines.runner import Runner
from tokenflow.ragged import Ragged
from tokenflow.settings import Reading, TrainSettings
from tokenflow.sources.part import Ledger, Task
from tokenflow.storage.versions import __version__
from tokenflow.storage.work import fingerprint
from tokenflow.tokenizer import Tokenizer
from tokenflow.training.checks import needs, refuse_counts
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms.job import DRIVERS, LIBRARY_MEMORY, Job, unpickle
from tokenflow.transforms.read import read_part

_TASK_BYTES = 64_000_000


def train_on_sample(
    runner: Runner, corpora: Sequence[sources.Corpus], settings: TrainSettings
) -> list[Tokenizer]:
    """One for each size, in the order given."""
    if any(corpus.counts for corpus in corpora):
        refuse_counts(settings)
    corpora = _sampled(corpora, needs(settings).sample_bytes)
    tasks = [(task, c.reading) for c in corpora for task in sources.plan(c.files, _TASK_BYTES)]
    read = runner.map(_read, tasks, "Reading", sum(corpus.size for corpus in corpora))
    ledger = sum((ledger for _, ledger in read), Ledger())
    sources.account(ledger, max((c.reading for c in corpora), key=lambda r: r.max_bad_records))
    _report(ledger, runner, settings)
    files = [file for file, _ in read]
    return runner.for_light_work().map(partial(_learn, settings), [files], "Training")[0]


@contextmanager
def context_of(job: Job, settings: TrainSettings) -> Iterator[Context]:
    def begin(label: str, total: int, unit: str) -> None:
        if driver := DRIVERS.get(job.id):
            driver.progress.close()
            driver.progress = Progress(label, total, unit, settings.quiet)

    threads = settings.workers or machine.cores()
    with ThreadPoolExecutor(threads) as pool:
        yield Context(begin, job.advance, partial(_once, job), pool.map, threads)


def _place(job: Job, facts: Any) -> str:
    return storage.join(job.scratch, "kept", fingerprint(__version__, facts))


def _keep(location: str, make: Callable[[], Any]) -> Any:
    if storage.exists(location):
        return unpickle(location)
    storage.write(location, pickle.dumps(value := make()))
    return value


def _once(job: Job, facts: Any, make: Callable[[], Any]) -> Any:
    return _keep(_place(job, json.dumps(facts)), make)


def _read(task: tuple[Task, Reading], job: Job) -> tuple[str, Ledger]:
    (parts, reading), ledger = task, Ledger()

    def read() -> tuple[list[Ragged], Ledger]:
        found = (read_part(part, reading, ledger, job, passages=True) for part in parts)
        return [documents.texts for batches in found for documents in batches], ledger

    location = _place(job, (parts, reading.model_dump()))
    return location, _keep(location, read)[1]


def _learn(settings: TrainSettings, files: list[str], job: Job) -> list[Tokenizer]:
    with context_of(job, settings) as context:
        batches = (batch for file in files for batch in unpickle(file)[0])
        return train_tokenizers(batches, settings, context)


def _sampled(corpora: Sequence[sources.Corpus], usual: int) -> Sequence[sources.Corpus]:
    """Unless the user chose a sample, the same share of each, to make the usual size."""
    if any(corpus.reading.sample for corpus in corpora):
        return corpora
    size = sum(corpus.text_bytes() for corpus in corpora)
    if size <= usual:
        return corpora
    update = {"sample": usual / size}
    return [replace(c, reading=c.reading.model_copy(update=update)) for c in corpora]


def _report(ledger: Ledger, runner: Runner, settings: TrainSettings) -> None:
    if not ledger.documents:
        raise DataError("The inputs hold no text. Check them, and --text-column and --sample.")
    left_out = ledger.skipped["not_sampled"] or ledger.noted["thinned"]
    which = f"a sample of the {plural(ledger.records, 'record')}" if left_out else "all the text"
    size = readable_size(ledger.text_bytes)
    log.info(f"Training on {which}: {size} in {plural(ledger.documents, 'document')}.")
    needed = LIBRARY_MEMORY + needs(settings).memory[1] * ledger.text_bytes
    if (runner.is_local or settings.max_memory) and needed > max(runner.memory, 2 * LIBRARY_MEMORY):
        raise TokenflowError(
            f"Training on {size} of text needs about {readable_size(needed)}, more than "
            "--max-memory. Ask for a smaller --sample."
        )
