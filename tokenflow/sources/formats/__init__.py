"""The input formats. Each is a module of this package, and a line in `FORMATS`.

A module has `read(part, reading, columns)`, which yields Records. It may also have
`stated_text_bytes(file, reading)`, if its files say how much text they hold; and
`columns_of(file, reading, wanted)`, if they have columns. Side files are read with an empty
`text_column`, for their other columns alone.
"""

import re
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from tokenflow.settings import Reading
from tokenflow.sources.part import File


@dataclass(frozen=True)
class Format:
    """What is known of a format without importing its module, which may load pyarrow or Numba."""

    extensions: tuple[str, ...] = ()
    magic: bytes | None = None  # a regex for how a file begins, should its name not tell
    divisible: bool = True  # whether workers can share one file
    cost: float = 1  # of reading a byte, in bytes of plain text
    joins: bool = False  # whether it has `cut_tiny` and `read_tiny`, to read many files at once
    plain: bool = False  # whether a file is nothing but its text
    counts: bool = False  # whether the module has `holds_counts(file, reading)`


FORMATS = {
    "arrow": Format(("arrow", "feather", "ipc"), magic=rb"ARROW1\0\0|\xff{4}..\0\0\x10\0\0\0"),
    "delimited": Format(("csv", "tsv"), divisible=False, counts=True),
    "huggingface": Format(divisible=False),
    "jsonl": Format(("json", "jsonl", "ndjson"), joins=True),
    "parquet": Format(("parquet", "pq"), magic=rb"PAR1\x15[\0-\x06]", cost=2.5, counts=True),
    "text": Format(("txt",), plain=True, joins=True),
    "wet": Format(("wet", "warc"), divisible=False),
}
DEFAULT = "text"
BY_EXTENSION = {ending: name for name, format in FORMATS.items() for ending in format.extensions}
_MAGIC = {name: re.compile(own.magic, re.S) for name, own in FORMATS.items() if own.magic}
COMPRESSED = {"gz", "gzip", "zst", "zstd", "bz2", "xz"}


def extension(name: str) -> tuple[str, bool]:
    """The extension that tells a file's format, and whether one for compression follows it."""
    _, *suffixes = name.rpartition("/")[2].lower().split(".")
    compressed = bool(suffixes) and suffixes[-1] in COMPRESSED
    if compressed:
        suffixes.pop()
    return suffixes[-1] if suffixes else "", compressed


def is_named(file: File) -> bool:
    """Whether its format is known, and not just taken to be text."""
    return file.format != DEFAULT or extension(file.name)[0] in BY_EXTENSION


def by_magic(head: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if magic.match(head)), None)


def as_recorded(file: File, format: str | None = None) -> File:
    """A listed file as a manifest means it. Those from before WET was known name no format."""
    return replace(file, format=format or DEFAULT) if file.format in (DEFAULT, "wet") else file


def to_record(file: File) -> str | None:
    """Its format, where `as_recorded` could not tell."""
    if file.format in ("jsonl", "delimited"):
        return None if BY_EXTENSION.get(extension(file.name)[0]) == file.format else file.format
    return "wet" if file.format == "wet" else None


def module(format: str) -> Any:
    return import_module(f"{__name__}.{format}")


def holds_counts(file: File, reading: Reading) -> bool:
    """Whether a file holds counts of chunks, and not text."""
    return FORMATS[file.format].counts and module(file.format).holds_counts(file, reading)
