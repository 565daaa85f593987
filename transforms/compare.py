"""Measuring tokenizers on a corpus."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import apache_beam as beam

from tokenflow.report.survey import PartLabel, Survey, measure
from tokenflow.settings import Reading
from tokenflow.settings.comparing import Comparing
from tokenflow.sources.part import Ledger, Part
from tokenflow.transforms.job import Job, Work
from tokenflow.transforms.read import read_part
from tokenflow.transforms.tokenizers import ShippedTokenizer


@dataclass
class SurveyParts(beam.PTransform):
    """Lists of Parts in, each with its PartLabel; one Survey out."""

    tokenizers: Sequence[ShippedTokenizer]
    reading: Reading
    comparing: Comparing
    job: Job

    def expand(self, tasks: beam.PCollection) -> beam.PCollection:
        work = Work(_survey, self.job, self.tokenizers, self.reading, self.comparing)
        return tasks | "Measure" >> work | "Sum" >> beam.CombineGlobally(_sum, self.job)


def _survey(
    task: Sequence[tuple[Part, PartLabel]],
    job: Job,
    shipped: Sequence[ShippedTokenizer],
    reading: Reading,
    comparing: Comparing,
) -> Survey:
    tokenizers, survey, ledger = [tokenizer.get() for tokenizer in shipped], Survey(), Ledger()
    columns = sorted(filter(None, {comparing.source_column, comparing.language_column}))
    for part, origin in task:
        for documents in read_part(part, reading, ledger, job, columns):
            survey.add(measure(documents, origin, tokenizers, comparing))
    return replace(survey, ledger=ledger)


def _sum(surveys: Iterable[Survey], job: Job) -> Survey:
    total = Survey()
    with job.reporting():
        for survey in surveys:
            total.add(survey)
    return total
