"""Corpus or counts in, tokenizer out."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.console import log, readable_size, results
from tokenflow.errors import TokenflowError, UsageError
from tokenflow.interchange import exporting, tokenflow_json
from tokenflow.pipelines.count import Totals, find, total
from tokenflow.pipelines.phrases import context_of, train_on_sample
from tokenflow.pipelines.runner import Runner, running_job
from tokenflow.settings import TrainSettings, keywords
from tokenflow.settings.signatures import takes
from tokenflow.sources import Corpus
from tokenflow.storage import work
from tokenflow.tokenizer import Tokenizer
from tokenflow.training.checks import checked, needs
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms.job import LIBRARY_MEMORY, Job

_BESIDE = (tokenflow_json.LISTING, *exporting.HF_FILES)


@dataclass(frozen=True)
class Trained:
    tokenizers: list[Tokenizer]  # one for each size
    totals: Totals | None = None  # where it was trained from counts


@takes(TrainSettings)
def train(
    inputs: Any = (),
    output: storage.Location | None = None,
    **settings: Unpack[keywords.TrainSettings],
) -> Any:
    """Train a Tokenizer, or a list of them for a list of sizes.

    Given an `output` folder, it is saved there, and an interrupted job resumes.
    """
    tokenizers = run_training(inputs, output, TrainSettings.parse(settings)).tokenizers
    several = len(tokenizers) > 1 or isinstance(settings.get("vocab_size"), list | tuple)
    return tokenizers if several else tokenizers[0]


def run_training(
    inputs: Any,
    output: storage.Location | None,
    settings: TrainSettings,
    found: list[Corpus] | None = None,
) -> Trained:
    """A caller that has `found` the inputs already passes them on: a pipe can be read only once."""
    started, folder = time.monotonic(), None if output is None else storage.absolute(output)
    settings = checked(settings)
    homes = _homes(folder, settings.vocab_size) if folder else []
    with running_job(settings, folder and storage.join(folder, work.NAME)) as runner:
        guarded = [] if settings.overwrite else list(filter(_holds_tokenizer, homes))
        if guarded:
            log.info(f"{output} holds a tokenizer. Unless this is the same, it takes --overwrite.")
        trained = _train(runner, inputs, found, settings, folder)
        housed = list(zip(trained.tokenizers, homes, strict=False))
        for tokenizer, home in housed:
            if home in guarded and not _holds(home, tokenizer):
                raise UsageError(f"{home} holds another tokenizer. To replace it, add --overwrite.")
        _save(housed, runner.job)
    for tokenizer, size in zip(trained.tokenizers, settings.vocab_size, strict=False):
        if tokenizer.vocab_size < size:
            log.warning(
                f"The vocabulary has {tokenizer.vocab_size:,} tokens, not {size:,}: the text has "
                "nothing more to learn. Give it more text, or loosen the cutoff and other limits."
            )
    sizes = " and ".join(f"{tokenizer.vocab_size:,}" for tokenizer in trained.tokenizers)
    where = f", saved in {output}" if folder else ""
    results.info(f"Trained {sizes} tokens{where}. It took {time.monotonic() - started:.1f} s.")
    if trained.totals:
        results.info(trained.totals.describe())
    return trained


def _train(
    runner: Runner,
    inputs: Any,
    found: list[Corpus] | None,
    settings: TrainSettings,
    folder: str | None,
) -> Trained:
    given = not (isinstance(inputs, list | tuple) and not inputs)
    if needs(settings).data == "nothing":
        if given:
            log.info("The byte tokenizer learns nothing, so the inputs are not read.")
        return Trained(train_tokenizers(None, settings))
    if not given:
        raise UsageError("Name the text or the counts to train on.")
    corpora = found or find(inputs, settings, runner.job.scratch, folder)
    if needs(settings).data == "text":
        return Trained(train_on_sample(runner, corpora, settings))
    totals = total(runner, corpora, settings)
    _check_memory(totals, runner, folder, needs(settings).memory)
    # Unlike a task, a function is pickled in a way that a user's lambda survives.
    learn = partial(_learn, settings)
    [tokenizers] = runner.for_light_work().map(learn, [totals], "Training")
    return Trained(tokenizers, totals)


def _learn(settings: TrainSettings, totals: Totals, job: Job) -> list[Tokenizer]:
    with context_of(job, settings) as context:
        return train_tokenizers(totals.gather(), settings, context)


def _check_memory(
    totals: Totals, runner: Runner, folder: str | None, prices: tuple[int, int]
) -> None:
    """The merge loop is the one step that must fit on one machine."""
    if not (runner.is_local or runner.running.max_memory):
        return  # the workers' memory is not known here
    room = max(runner.memory - LIBRARY_MEMORY, runner.job.memory)
    needed = totals.histogram.cost(totals.cutoff, *prices)
    if needed > room:
        name = f"counts-{work.fingerprint(totals.histogram.rows.tolist())[:8]}.parquet"
        kept = storage.join(folder or tempfile.mkdtemp(prefix="tokenflow-"), name)
        replace(totals, cutoff=1).save(kept)
        raise TokenflowError(
            f"Training on {totals.histogram.cost(totals.cutoff):,} distinct chunks needs about "
            f"{readable_size(needed + LIBRARY_MEMORY)}, more than --max-memory. With --freq-cutoff "
            f"{totals.histogram.lowest_cutoff(room, *prices)} it would fit. "
            f"The counts are kept in {kept}: train from that file."
        )


def _save(housed: list[tuple[Tokenizer, str]], job: Job) -> None:
    """A full disk harms no old tokenizer, and no folder ever holds files of two."""
    drafts = {home: job.path(f"tokenizer-{n}") for n, (_, home) in enumerate(housed)}
    for tokenizer, home in housed:
        exporting.write_beside(tokenizer, drafts[home])
        tokenizer.save(drafts[home])
    for home, draft in drafts.items():
        for name in _BESIDE:
            storage.remove(storage.join(home, name))
        for name in (tokenflow_json.NAME, *_BESIDE):
            if storage.exists(storage.join(draft, name)):
                storage.move(storage.join(draft, name), storage.join(home, name))


def _homes(folder: str, sizes: Sequence[int]) -> list[str]:
    if storage.exists(folder) and not storage.is_folder(folder):
        raise UsageError(f"{folder} is a file. The output is a folder.")
    return [storage.join(folder, str(size)) for size in sizes] if len(sizes) > 1 else [folder]


def _holds_tokenizer(folder: str) -> bool:
    """Files that only have the names of ours are someone else's, and stop the job at once."""
    if storage.exists(storage.join(folder, tokenflow_json.NAME)):
        return True
    for path in (storage.join(folder, name) for name in _BESIDE):
        if storage.exists(path):
            raise UsageError(f"{path} exists. To replace it, add --overwrite.")
    return False


def _holds(folder: str, tokenizer: Tokenizer) -> bool:
    path = storage.join(folder, tokenflow_json.NAME)
    return storage.exists(path) and storage.checksum(path) == tokenizer.fingerprint
