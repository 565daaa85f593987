"""Gathering a user's documents into the batches that kernels work on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import apache_beam as beam
import numpy as np

from tokenflow.chats import rows, shapes
from tokenflow.chats.typed import strings_in
from tokenflow.errors import UsageError
from tokenflow.ragged import Ragged
from tokenflow.settings import Reading
from tokenflow.sources.documents import sift
from tokenflow.sources.part import BATCH_BYTES, Documents, Records
from tokenflow.tokenizer import Tokenizer, as_utf8
from tokenflow.transforms.job import Job
from tokenflow.transforms.read import Document, FileRanges, Receipt

_ID = "\0id"  # the name of no column


@dataclass(frozen=True)
class Batch:
    """Documents that came through Beam. They are read as FileRanges are."""

    rows: Ragged  # of text, or of ids that EncodeDocuments made
    labels: Mapping[str, list[str | None]]  # ids and columns, if any document has them
    source: str | None
    reading: Reading

    def read(
        self,
        receipt: Receipt,
        job: Job,
        columns: Sequence[str] = (),
        passages: bool = False,
        together: bool = False,
    ) -> Iterator[Documents]:
        import pyarrow as pa

        labels = {name: pa.array(self.labels[name], pa.large_string()) for name in columns}
        found = sift(
            Records(self.rows, 0, labels), 0, self.reading, receipt.ledger, passages, columns
        )
        first = 0
        for texts in found.texts.batches(BATCH_BYTES):
            own = {name: column.slice(first, len(texts)) for name, column in found.columns.items()}
            yield Documents(texts, np.full(len(texts), -1), own)
            first += len(texts)

    def texts(self, job: Job) -> Iterator[Ragged]:
        yield self.rows


Readable = FileRanges | Batch


def batched(documents: beam.PCollection, size: int = BATCH_BYTES) -> beam.PCollection:
    """FileRanges as they are, and other documents as Batches of about `size` values.

    No batch spans two windows, or two sources.
    """
    if documents.element_type is FileRanges:
        return documents  # BatchElements would hold each back from a worker that is free
    gather = beam.BatchElements(size, size, element_size_fn=_size, record_metrics=False)
    return documents | gather | beam.FlatMap(_joined)


def refuse_ids(documents: Any, taker: str) -> None:
    if isinstance(documents, Batch) and documents.rows.values.dtype != np.uint8:
        raise UsageError(f"{taker} needs text, not ids. Leave out the EncodeDocuments before it.")


def _size(element: Any) -> int:
    """One more for each document, so that empty ones fill a batch too."""
    if isinstance(element, str | bytes):
        return len(element) + 1
    if isinstance(element, Document):
        return _size(element.text)
    if isinstance(element, Ragged):
        return len(element.flat) + len(element)
    if isinstance(element, FileRanges):
        return element.size
    if isinstance(element, Mapping) and shapes.has_shape([str(key).casefold() for key in element]):
        return sum(map(len, strings_in(element))) + 1
    if isinstance(element, list) and all(isinstance(item, str | bytes) for item in element):
        return sum(map(len, element)) + len(element)
    if isinstance(element, Tokenizer) or hasattr(element, "tokenizers"):
        raise UsageError(
            "A tokenizer came in place of documents. Give it as an argument: "
            "documents | WriteShards(output, tokenizer)."
        )
    raise UsageError(
        f"Documents must be str or bytes, not {type(element).__name__}. "
        "Pick out the text first, or make a Document of it, with beam.Map."
    )


def _joined(elements: list[Any]) -> Iterator[Any]:
    by_source = defaultdict(list)
    for element in elements:
        if isinstance(element, FileRanges):
            yield element
        else:
            for item in element if isinstance(element, list) else [element]:
                document = item if isinstance(item, Document) else Document(item)
                if is_chat := isinstance(document.text, Mapping):
                    item = replace(document, text=rows.dumps(document.text))
                by_source[document.source, is_chat].append(item)
    yield from (_batch(own, *kind) for kind, own in by_source.items())


def _batch(documents: list[Any], source: str | None, chat: bool) -> Batch:
    pieces: list[Ragged] = []
    ids: list[Any] = []
    columns: list[Mapping[str, Any]] = []
    for are_batches, run in groupby(documents, lambda element: isinstance(element, Ragged)):
        items = list(run)
        if are_batches:
            pieces += items
            ids += [None] * sum(map(len, items))
            columns += [{}] * sum(map(len, items))
        else:
            pieces.append(Ragged.from_bytes(as_utf8(getattr(item, "text", item)) for item in items))
            ids += [getattr(item, "id", None) for item in items]
            columns += [getattr(item, "columns", {}) for item in items]
    labels = {_ID: ids} if ids.count(None) < len(ids) else {}
    reading = Reading(id_column=_ID if labels else None, chat=chat)
    if kept := tuple(dict.fromkeys(name for own in columns for name in own)):
        labels |= {name: [own.get(name) for own in columns] for name in kept}
        reading = Reading.parse(reading.given(Reading) | {"keep_column": kept})
    texts = {name: [None if v is None else str(v) for v in own] for name, own in labels.items()}
    return Batch(Ragged.concatenate(pieces), texts, source, reading)
