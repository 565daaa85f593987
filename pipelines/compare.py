"""A corpus and tokenizers in; figures and a report out."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.console import log
from tokenflow.counts.histogram import CountHistogram
from tokenflow.errors import DataError, UsageError
from tokenflow.pipelines.count import Counting
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.base import Runner
from tokenflow.report.figures import Figures, of_survey
from tokenflow.report.survey import NO_VALUE, Survey
from tokenflow.report.tokens import load_named
from tokenflow.settings import CountSettings, Reading, Splitting, keywords
from tokenflow.settings.base import as_list
from tokenflow.settings.comparing import CompareSettings, Comparing
from tokenflow.settings.signatures import takes
from tokenflow.tokenizer import Tokenizer
from tokenflow.transforms.compare import SurveyTokenizers
from tokenflow.transforms.read import Listed, ReadDocuments

# Each Task returns a count for every token of every tokenizer, so their number is limited.
_LEAST_TASK, _MOST_TASKS = 8_000_000, 128


@takes(CompareSettings)
def compare(
    inputs: Any,
    tokenizers: Any,
    html: storage.Location | None = None,
    **settings: Unpack[keywords.CompareSettings],
) -> Figures:
    """The figures of `tokenflow compare --json`, whose flags are the settings.

    `tokenizers` is a list of Tokenizers or their locations, or a dict of them by name.
    """
    parsed = CompareSettings.parse(settings)
    page = None if html is None else storage.absolute(html)
    if page and (storage.is_folder(page) or not page.lower().endswith((".html", ".htm"))):
        raise UsageError(f"The report cannot be written to {html}. Name a file that ends in .html.")
    named = load_named(tokenizers)
    with running_job(parsed, None) as runner:
        corpus = _find(inputs, parsed, runner.folder, page)
        survey = _survey(runner, corpus, as_list(inputs), named, parsed.only(Comparing))
        figures = of_survey(survey, named, parsed.training_tokens)
        if page:
            from tokenflow.report.page import save_report

            usages = [survey.usages[number] for number in range(len(named))]
            histogram = _histogram(runner, corpus, named)
            save_report(page, figures, named, usages, survey.excerpts(), histogram)
            log.info(f"The report is in {html}.")
    return figures


def _find(
    inputs: Any, settings: CompareSettings, work_folder: str, page: str | None
) -> sources.Corpus:
    if type(inputs) is dict:
        raise UsageError("Tokenizers are compared on a list of inputs, not on a dict.")
    # Data in memory keeps only one column beside its text: the one that would name documents.
    kept = settings.language_column or settings.source_column
    kept = settings.id_column if settings.exclude_ids else kept
    reading = settings.only(Reading).model_copy(update={"id_column": kept})
    corpus = sources.find(inputs, reading, work_folder, page)
    if corpus.counts:
        raise UsageError("Tokenizers are compared on text, and some inputs are counts.")
    ids = {"id_column": kept if settings.exclude_ids else None}
    return replace(corpus, reading=corpus.reading.model_copy(update=ids))


def _survey(
    runner: Runner,
    corpus: sources.Corpus,
    inputs: list[Any],
    tokenizers: Mapping[str, Tokenizer],
    comparing: Comparing,
) -> Survey:
    runner.check_reach([corpus])
    labels = [
        os.fspath(item) if isinstance(item, str | os.PathLike) else f"input {number}"
        for number, item in enumerate(inputs, 1)
    ]
    source = {file: labels[n] for file, n in zip(corpus.files, corpus.file_inputs, strict=True)}
    size = max(_LEAST_TASK, corpus.size // max(_MOST_TASKS, 4 * runner.workers))
    read = ReadDocuments(Listed({None: corpus}, size), ranges=True, work=runner.job)
    surveying = SurveyTokenizers(list(tokenizers.values()), source, comparing, runner.job)
    survey = runner.run(lambda pipeline: pipeline | read | surveying, "Comparing", corpus.size)
    sources.account(survey.ledger, corpus.reading)
    if not survey.totals:
        raise DataError(sources.NO_TEXT)
    columns = {"source": comparing.source_column, "language": comparing.language_column}
    for kind, column in columns.items():
        if [name for its_kind, name in survey.totals if its_kind == kind] == [NO_VALUE]:
            log.warning(f"No document has a value for {column!r}. Check --{kind}-column.")
    return survey


def _histogram(
    runner: Runner, corpus: sources.Corpus, tokenizers: Mapping[str, Tokenizer]
) -> CountHistogram:
    """Of the corpus's chunks, as the first tokenizer with a pattern cuts them."""
    splittings = (tokenizer.splitting for tokenizer in tokenizers.values())
    splitting = next((one for one in splittings if one.pattern != "none"), Splitting.parse({}))
    return Counting(runner, [corpus], CountSettings.parse(splitting.model_dump())).run().histogram
