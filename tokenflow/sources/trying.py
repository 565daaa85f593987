"""Finding a mistake in the inputs of a stage that is to run much later."""

import os
from typing import Any

from tokenflow.settings import Reading
from tokenflow.settings.base import as_list
from tokenflow.sources import hub, listing
from tokenflow.sources.corpus import find, prepared
from tokenflow.sources.documents import read
from tokenflow.sources.part import Ledger, Part


def try_out(inputs: Any, reading: Reading, folder: str, output: str) -> None:
    """List each location, and read the start of a file in each format. Nothing is used up."""
    reading = reading.model_copy(update={"sample": None})
    for item in as_list(inputs):
        if isinstance(item, str | os.PathLike) and not _is_stream(os.fspath(item)):
            quietly = prepared(find(item, reading, folder, output, arriving=True), strict=False)
            corpus = quietly if quietly.files else find(item, reading, folder, output)
            for file in {file.format: file for file in corpus.files[::-1] if file.size}.values():
                next(read(Part(file, 0, file.size), corpus.reading, Ledger(), reading.labels), None)


def _is_stream(location: str) -> bool:
    if location == "-":
        return True
    file = None if hub.is_dataset(location) else listing.file_at(location)
    return bool(file and file.size < 0)
