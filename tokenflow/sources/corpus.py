"""From a job's inputs to the files that hold its text."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenflow import storage
from tokenflow.errors import DataError
from tokenflow.settings import Reading
from tokenflow.sources import formats, memory, parquet
from tokenflow.sources.part import File


@dataclass(frozen=True)
class Corpus:
    files: list[File]  # inputs as given, files sorted by name
    counts: list[Any]  # the inputs that are counts and not text: locations, mappings, ChunkCounts
    passed_over: list[str]  # files in the inputs' folders that are not data
    reading: Reading  # to pass to `read`: a sample's size has become a fraction

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def find(inputs: Any, reading: Reading, scratch: str, output: str | None = None) -> Corpus:
    """List the inputs, staging under `scratch` those in memory. `output` is never an input."""
    corpus = Corpus([], [], [], reading.only(Reading))
    for item in inputs if isinstance(inputs, list | tuple) else [inputs]:
        if isinstance(item, str | os.PathLike):
            for file in _files(os.fspath(item)):
                if file.name.endswith(".csv") or (
                    file.format == "parquet" and parquet.holds_counts(file)
                ):
                    corpus.counts.append(file.path)
                else:
                    corpus.files.append(file)
        elif isinstance(item, Mapping) or type(item).__name__ == "ChunkCounts":
            corpus.counts.append(item)
        else:
            corpus.files.extend(memory.stage(item, reading, scratch))
    return corpus


def _files(location: str) -> list[File]:
    pattern = f"{location}/**" if Path(location).is_dir() else location
    names = sorted(n for n in glob.glob(pattern, recursive=True) if Path(n).is_file())  # noqa: PTH207
    if not names:
        raise DataError(f"There is no file at {location}.")
    return [
        File(
            storage.absolute(name),
            name,
            formats.FORMATS.get(formats.extension(name)[0], "text"),
            Path(name).stat().st_size,
            str(Path(name).stat().st_mtime_ns),
        )
        for name in names
    ]
