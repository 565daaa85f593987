"""Gathering a user's documents into the batches that kernels work on."""

from itertools import groupby
from typing import Any

import apache_beam as beam

from tokenflow.errors import UsageError
from tokenflow.ragged import Ragged
from tokenflow.sources.part import BATCH_BYTES
from tokenflow.tokenizer import as_utf8


class Batches(beam.PTransform):
    """`str`, `bytes`, lists of them or Raggeds in; Raggeds of about `size` values out.

    No batch spans two windows.
    """

    def __init__(self, size: int = BATCH_BYTES) -> None:
        super().__init__()
        self.size = size

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        gather = beam.BatchElements(
            self.size, self.size, element_size_fn=_size, record_metrics=False
        )
        return documents | gather | beam.Map(_joined)


def _size(element: Any) -> int:
    """One more for each document, so that empty ones fill a batch too."""
    if isinstance(element, str | bytes):
        return len(element) + 1
    if isinstance(element, Ragged):
        return len(element.flat) + len(element)
    if isinstance(element, list) and all(isinstance(item, str | bytes) for item in element):
        return sum(map(len, element)) + len(element)
    raise UsageError(
        f"Documents must be str or bytes, not {type(element).__name__}. "
        "Pick out the text first, with beam.Map."
    )


def _joined(elements: list[Any]) -> Ragged:
    pieces: list[Ragged] = []
    for are_batches, run in groupby(elements, lambda element: isinstance(element, Ragged)):
        if are_batches:
            pieces += run
        else:
            texts = (text for item in run for text in (item if isinstance(item, list) else [item]))
            pieces.append(Ragged.from_bytes(map(as_utf8, texts)))
    return Ragged.concatenate(pieces)
