"""Reading files into a user's own pipeline."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions
from typing_extensions import Unpack

from tokenflow import sources, storage
from tokenflow.errors import UsageError
from tokenflow.ragged import Ragged
from tokenflow.settings import Reading, keywords
from tokenflow.settings.base import as_list
from tokenflow.settings.signatures import takes
from tokenflow.sources.part import Ledger, Task
from tokenflow.transforms.job import tally

TASK_BYTES = 32_000_000


class ReadDocuments(beam.PTransform):
    """The documents of files, folders, globs or URLs, each as `str`, or `bytes` if not UTF-8.

    Without `inputs`, it reads the locations in a PCollection. With `batches=True` it yields many
    documents at a time, as a Ragged, which is faster and which tokenflow's transforms all take.
    The settings are the reading flags; `max_bad_records` holds for each task, not for their sum.
    """

    @takes(Reading)
    def __init__(
        self, inputs: Any = None, *, batches: bool = False, **settings: Unpack[keywords.Reading]
    ) -> None:
        super().__init__()
        self.reading, self.batches = Reading.parse(settings), batches
        self.inputs = None if inputs is None else [_location(item) for item in as_list(inputs)]

    def expand(self, start: Any) -> beam.PCollection:
        if self.inputs is None and not isinstance(start, beam.PCollection):
            raise UsageError("ReadDocuments needs inputs, or a PCollection of locations.")
        # A worker lists the files, so that the job graph holds none of their names.
        locations = start if self.inputs is None else start | beam.Create([self.inputs])
        # Only what cannot be read in place is copied: a pipe, or a server's file without ranges.
        shared = locations.pipeline.options.view_as(GoogleCloudOptions).temp_location
        scratch = storage.join(shared or tempfile.gettempdir(), f"tokenflow-{uuid.uuid4().hex}")
        batches = (
            locations
            | "List" >> beam.FlatMap(_tasks, self.reading, scratch)
            | beam.Reshuffle()
            | "Read" >> beam.FlatMapTuple(_read)
        )
        return batches if self.batches else batches | "Unbatch" >> beam.FlatMap(_texts)


def _location(item: Any) -> str:
    if not isinstance(item, str | os.PathLike):
        raise UsageError(
            f"ReadDocuments takes locations, not {type(item).__name__}. "
            "Give documents in memory to beam.Create."
        )
    return storage.absolute(item)


def _tasks(
    locations: str | Sequence[str], reading: Reading, scratch: str
) -> Iterator[tuple[Task, Reading]]:
    corpus = sources.find(locations, reading, scratch)
    if corpus.counts:
        raise UsageError(f"{corpus.counts[0]} holds counts, not documents.")
    return ((task, corpus.reading) for task in sources.plan(corpus.files, TASK_BYTES))


def _read(task: Task, reading: Reading) -> Iterator[Ragged]:
    ledger = Ledger()
    for part in task:
        yield from (documents.texts for documents in sources.read(part, reading, ledger))
    sources.account(ledger, reading)
    tally(
        documents=ledger.documents,
        text_bytes=ledger.text_bytes,
        skipped_records=ledger.skipped.total(),
    )


def _texts(batch: Ragged) -> Iterator[Any]:  # a union would make Beam refuse functions of str
    for document in batch.to_bytes():
        try:
            text: str | bytes = document.decode()
        except UnicodeDecodeError:
            text = document
        yield text
