"""Measuring tokenizers on a corpus."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam

from tokenflow.report.survey import PartLabel, Survey, measure
from tokenflow.settings.comparing import Comparing
from tokenflow.sources.part import File
from tokenflow.tokenizer import Tokenizer
from tokenflow.transforms.job import Job, heavy_step
from tokenflow.transforms.read import FileRanges, Receipt
from tokenflow.transforms.shipped import Shipped, ship


@dataclass
class SurveyTokenizers(beam.PTransform):
    """FileRanges in; one Survey out."""

    tokenizers: Sequence[Tokenizer]
    origins: Mapping[File, str]  # what to call the input that each file came from
    comparing: Comparing
    job: Job

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        shipped = ship((self.tokenizers, self.origins), self.job)
        surveys = documents | "Measure" >> heavy_step(_survey, self.job, shipped, self.comparing)
        return surveys | "Sum" >> beam.CombineGlobally(_sum, self.job).without_defaults()


def _survey(ranges: FileRanges, job: Job, shipped: Shipped[Any], comparing: Comparing) -> Survey:
    (tokenizers, origins), survey, receipt = shipped.get(), Survey(), Receipt()
    columns = sorted(filter(None, {comparing.source_column, comparing.language_column}))
    for documents in ranges.read(receipt, job, columns):
        file = ranges.parts[number := len(receipt.records)].file
        label = PartLabel(ranges.place[1] << 32 | number, file.name, origins[file])
        survey.add(measure(documents, label, tokenizers, comparing))
    return replace(survey, ledger=receipt.ledger)


def _sum(surveys: Iterable[Survey], job: Job) -> Survey:
    total = Survey()
    with job.reporting():
        for survey in surveys:
            total.add(survey)
    return total
