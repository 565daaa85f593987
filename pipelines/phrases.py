"""Documents in, tokenizer out: for tokens that span words, which counts of chunks cannot show."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tokenflow import sources, storage
from tokenflow.algorithms import distilled, superword
from tokenflow.console import log, plural, readable_size
from tokenflow.errors import DataError, TokenflowError, UsageError
from tokenflow.kernels.mining import LONGEST
from tokenflow.pipelines.distill import distill
from tokenflow.pipelines.runner import Runner
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Reading, Selecting, Splitting, TrainSettings
from tokenflow.sources.part import Ledger, Task
from tokenflow.storage.versions import __version__
from tokenflow.storage.work import fingerprint
from tokenflow.tokenizer import Tokenizer
from tokenflow.training.train import finish
from tokenflow.transforms.job import LIBRARY_MEMORY, Job
from tokenflow.transforms.phrases import Shelf, read_passages
from tokenflow.vocabulary import Vocabulary

USUAL_SAMPLE = {"distilled": 150_000_000, "superword": 100_000_000}
_TASK_BYTES = 64_000_000
_MEMORY_PER_BYTE = {"distilled": 8, "superword": 48}  # of the sample


def train_on_sample(
    runner: Runner, corpora: Sequence[sources.Corpus], settings: TrainSettings
) -> list[Tokenizer]:
    """One for each size, in the order given."""
    _check(corpora, settings)
    splitting = settings.only(Splitting)
    if settings.algorithm == "superword" or "pattern" not in settings.model_fields_set:
        splitting = splitting.model_copy(update={"pattern": "none"})
    corpora = _sampled(corpora, USUAL_SAMPLE[settings.algorithm])
    inputs = [(corpus.files, corpus.reading.model_dump()) for corpus in corpora]
    name = fingerprint(__version__, inputs, splitting.model_dump(), settings.all_special_tokens)
    samples = Shelf(storage.join(runner.job.scratch, "samples", name))
    read = partial(_read_once, splitting, settings.all_special_tokens, samples)
    bounds, ledger = samples.once("outline", lambda: _read(runner, corpora, read, samples))
    sources.account(ledger, max((c.reading for c in corpora), key=lambda r: r.max_bad_records))
    _report(ledger, runner, settings)
    if settings.algorithm == "distilled":
        vocabularies = distill(runner, samples, bounds, splitting, settings)
    else:
        sizes = [size - settings.reserved for size in settings.vocab_size]
        merge = partial(_superword, samples, settings)
        [vocabularies] = runner.map(merge, [sizes], "Training", sum(sizes), " tokens")
    return [finish(vocabulary, splitting, settings) for vocabulary in vocabularies]


def _check(corpora: Sequence[sources.Corpus], settings: TrainSettings) -> None:
    if any(corpus.counts for corpus in corpora):
        distilled.refuse_counts()
    for name in settings.only(Selecting).model_dump(exclude_defaults=True):
        raise UsageError(f"{name} is for counts, and {settings.algorithm} uses none. Leave it out.")
    if settings.algorithm == "distilled" and (settings.max_token_length or 0) > LONGEST:
        raise UsageError(f"A distilled token has at most {LONGEST} bytes. Lower max_token_length.")
    if settings.charset == "binary" and settings.mode == "strict":
        raise UsageError("The strict mode is for text. Leave it out, or change the charset.")
    largest = max(settings.vocab_size) - settings.reserved
    if settings.subword_size and not 256 <= settings.subword_size <= largest:
        raise UsageError(f"subword_size counts the bytes too. Give one from 256 to {largest:,}.")


def _sampled(corpora: Sequence[sources.Corpus], usual: int) -> Sequence[sources.Corpus]:
    """Unless the user chose a sample, the same share of each, to make the usual size."""
    if any(corpus.reading.sample for corpus in corpora):
        return corpora
    size = sum(corpus.text_bytes() for corpus in corpora)
    if size <= usual:
        return corpora
    update = {"sample": usual / size}
    return [replace(c, reading=c.reading.model_copy(update=update)) for c in corpora]


def _read(
    runner: Runner, corpora: Sequence[sources.Corpus], read: Callable[..., Any], samples: Shelf
) -> tuple[Array, Ledger]:
    """Shelve the sample. Returns its offsets, and what became of the records."""
    tasks = [(task, c.reading) for c in corpora for task in sources.plan(c.files, _TASK_BYTES)]
    results = runner.map(read, tasks, "Reading", sum(corpus.size for corpus in corpora))
    sample = Ragged.concatenate([Ragged.from_bytes([]), *(passages for passages, _ in results)])
    samples.put("sample", sample)
    return sample.offsets, sum((ledger for _, ledger in results), Ledger())


def _read_once(
    splitting: Splitting,
    special: Sequence[str],
    samples: Shelf,
    task: tuple[Task, Reading],
    job: Job,
) -> tuple[Ragged, Ledger]:
    name = f"read-{fingerprint(task[0], task[1].model_dump())}"
    return samples.once(name, lambda: read_passages(*task, splitting, special, job))


def _report(ledger: Ledger, runner: Runner, settings: TrainSettings) -> None:
    if not ledger.documents:
        raise DataError("The inputs hold no text. Check them, and --text-column and --sample.")
    left_out = ledger.skipped["not_sampled"] or ledger.noted["thinned"]
    which = f"a sample of the {plural(ledger.records, 'record')}" if left_out else "all the text"
    size = readable_size(ledger.text_bytes)
    log.info(f"Training on {which}: {size} in {plural(ledger.documents, 'document')}.")
    needed = LIBRARY_MEMORY + _MEMORY_PER_BYTE[settings.algorithm] * ledger.text_bytes
    if (runner.is_local or settings.max_memory) and needed > max(runner.memory, 2 * LIBRARY_MEMORY):
        raise TokenflowError(
            f"Training on {size} of text needs about {readable_size(needed)}, more than "
            "--max-memory. Ask for a smaller --sample."
        )


def _superword(
    samples: Shelf, settings: TrainSettings, sizes: list[int], job: Job
) -> list[Vocabulary]:
    sample = samples.get("sample")
    return [superword.train_on_passages(sample, size, settings, job.advance) for size in sizes]
