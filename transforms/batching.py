"""Gathering the documents of a user's own pipeline into batches, within their windows."""

from typing import Any

import apache_beam as beam

from tokenflow.errors import UsageError
from tokenflow.ragged import Ragged
from tokenflow.sources.part import BATCH_BYTES
from tokenflow.tokenizer import as_utf8


class Batch(beam.PTransform):
    """`str`, `bytes`, lists of them or Raggeds in; Raggeds of a few megabytes out."""

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        gather = beam.BatchElements(BATCH_BYTES, BATCH_BYTES, element_size_fn=_size, variance=0)
        return documents | gather | "Pack" >> beam.Map(_pack)


def _size(element: Any) -> int:
    if isinstance(element, str | bytes):
        return len(element) + 32  # what the object itself takes
    if isinstance(element, Ragged):
        return len(element.flat) + 32
    if isinstance(element, list):
        return sum(map(_size, element)) + 32
    raise UsageError(
        f"A document must be str or bytes, not {type(element).__name__}. Map each to its text."
    )


def _pack(elements: list[Any]) -> Ragged:
    if all(isinstance(element, str | bytes) for element in elements):
        return Ragged.from_bytes(map(as_utf8, elements))
    lists = (element if isinstance(element, list | Ragged) else [element] for element in elements)
    return Ragged.concatenate([it if isinstance(it, Ragged) else _pack(it) for it in lists])
