"""Corpus or counts in, tokenizer out."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from typing_extensions import Unpack

from tokenflow import storage
from tokenflow.console import listed, log, results
from tokenflow.counts import saved
from tokenflow.errors import TokenflowError, UsageError
from tokenflow.interchange import exporting, side_files, tokenflow_json
from tokenflow.interchange.chat_style import read_templates
from tokenflow.pipelines.count import Counting, by_name, find, report, shares_of
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.base import Runner
from tokenflow.pipelines.runners.part import or_a_part
from tokenflow.settings import Splitting, TokenizerSettings, TrainSettings, keywords
from tokenflow.settings.signatures import takes
from tokenflow.sources import Corpus
from tokenflow.sources.part import Ledger
from tokenflow.storage import work
from tokenflow.storage.checked import deliver
from tokenflow.tokenizer import Tokenizer
from tokenflow.training import languages
from tokenflow.training.checks import checked, needs, refuse_counts
from tokenflow.training.train import train_tokenizers
from tokenflow.transforms.job import Job
from tokenflow.transforms.read import Listed, ReadDocuments
from tokenflow.transforms.sample import TakeSample
from tokenflow.transforms.train import TooManyChunksError, Trained, TrainTokenizer

_SAMPLE_TASK_BYTES = 64_000_000
_BESIDE = (tokenflow_json.LISTING, *exporting.HF_FILES)


@takes(TrainSettings)
@or_a_part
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
    templates = read_templates(settings.chat_template) if settings.chat_template else {}
    homes = _homes(folder, settings.vocab_size) if folder else []
    with running_job(settings, folder and storage.join(folder, work.NAME)) as runner:
        guarded = [] if settings.overwrite else list(filter(_holds_tokenizer, homes))
        if guarded:
            runner.pass_over(output)
            log.info(f"{output} holds a tokenizer. Unless this is the same, it takes --overwrite.")
        trained = learn(runner, inputs, found, settings, folder)
        trained.tokenizers[:] = [
            replace(own, carried=side_files.with_templates(own.carried, templates))
            for own in trained.tokenizers
        ]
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
    sizes = listed(f"{tokenizer.vocab_size:,}" for tokenizer in trained.tokenizers)
    where = f", saved in {output}" if folder else ""
    results.info(f"Trained {sizes} tokens{where}. It took {time.monotonic() - started:.1f} s.")
    report(trained.ledger, trained.histogram, trained.cutoff)
    return trained


def learn(
    runner: Runner,
    inputs: Any,
    found: list[Corpus] | None,
    settings: TrainSettings,
    folder: str | None,
) -> Trained:
    given = not (isinstance(inputs, list | tuple) and not inputs)
    if needs(settings).data == "nothing":
        if settings.part:
            raise UsageError("The byte tokenizer learns nothing, so it has no parts.")
        if given:
            log.info("The byte tokenizer learns nothing, so the inputs are not read.")
        return Trained(train_tokenizers(None, settings), Ledger())
    if not given:
        raise UsageError("Name the text or the counts to train on.")
    corpora = found or find_text(inputs, settings, runner.folder, folder)
    if needs(settings).data == "text":
        return _from_sample(runner, corpora, settings)
    if apart := needs(settings).by_source:
        corpora = _as_languages(corpora, settings)
    counting = Counting(runner, corpora, settings, apart)
    own = {
        k: v
        for k, v in settings.given(TokenizerSettings).items()
        if k not in Splitting.model_fields
    }
    try:
        return counting.then(TrainTokenizer(summary=True, work=runner.job, **own))
    except TooManyChunksError as error:
        if not (counts := error.counts):
            raise
        name = f"counts-{work.fingerprint(counts.histogram.rows.tolist())[:8]}.parquet"
        kept = storage.join(folder or tempfile.mkdtemp(prefix="tokenflow-"), name)
        saved.save(kept, counts.pieces(), counts.splitting, counting.inherited_cutoff)
        raise TokenflowError(
            f"{error} The counts are kept in {kept}: train from that file."
        ) from None


def find_text(
    inputs: Any, settings: TrainSettings, work_folder: str, output: str | None
) -> list[Corpus]:
    if needs(settings).by_source and isinstance(inputs, list | tuple) and len(inputs) > 1:
        inputs = dict(zip(languages.names_of(inputs), inputs, strict=True))
    return find(inputs, settings, work_folder, output)


def _as_languages(corpora: list[Corpus], settings: TrainSettings) -> list[Corpus]:
    languages.check(by_name(corpora), settings)
    if shares_of(corpora):
        log.info("parity balances the languages itself, so their weights shape only the shards.")
    return [replace(corpus, share=None) for corpus in corpora]


def _from_sample(runner: Runner, corpora: Sequence[Corpus], settings: TrainSettings) -> Trained:
    if any(corpus.counts for corpus in corpora):
        refuse_counts(settings)
    runner.check_reach(corpora)
    fraction, usual, job = 1.0, needs(settings).sample_bytes, runner.job
    shares = shares_of(corpora)
    if not any(corpus.reading.sample for corpus in corpora):
        if shares:
            whole = sum(shares.values())
            corpora = [_sampled(c, usual * (c.share or 0) / whole) for c in corpora]
        else:
            fraction = usual / max(usual, sum(corpus.text_bytes() for corpus in corpora))
    read = ReadDocuments(Listed(by_name(corpora), _SAMPLE_TASK_BYTES), ranges=True, work=job)
    take = TakeSample(fraction, shares=shares, work=job)
    train = TrainTokenizer(summary=True, work=job, **settings.given(TokenizerSettings))
    size = sum(corpus.size for corpus in corpora)
    return runner.run(lambda p: p | read | take | train, "Reading", size)


def _sampled(corpus: Corpus, size: float) -> Corpus:
    fraction = size / max(size, corpus.text_bytes())
    return replace(corpus, reading=corpus.reading.model_copy(update={"sample": fraction}))


def _save(housed: list[tuple[Tokenizer, str]], job: Job) -> None:
    """A full disk harms no old tokenizer, and no folder ever holds files of two."""
    drafts = {home: job.path(f"tokenizer-{n}") for n, (_, home) in enumerate(housed)}
    for tokenizer, home in housed:
        exporting.write_beside(tokenizer, drafts[home], home)
        tokenflow_json.save(tokenizer, drafts[home])
    if housed:
        job.check_held()
    for tokenizer, home in housed:
        draft = drafts[home]
        templates = map(side_files.template_file, side_files.chat_templates(tokenizer.carried))
        for name in _BESIDE:
            storage.remove(storage.join(home, name))
        for name in (tokenflow_json.NAME, *_BESIDE, *templates):
            if storage.exists(storage.join(draft, name)):
                deliver(storage.join(draft, name), storage.join(home, name))


def _homes(folder: str, sizes: Sequence[int]) -> list[str]:
    storage.check_output_folder(folder)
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
