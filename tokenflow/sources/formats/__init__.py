"""The input formats, and how a file's name tells them apart."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

from tokenflow.settings import Reading
from tokenflow.sources.part import Part, Records

Reader = Callable[[Part, Reading, Sequence[str]], Iterator[Records]]

# Each format is a module of this package, whose `read` is a Reader.
FORMATS = {
    "arrow": "arrow",
    "csv": "delimited",
    "feather": "arrow",
    "ipc": "arrow",
    "json": "jsonl",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
    "tsv": "delimited",
    "txt": "text",
}
COMPRESSED = {"gz", "gzip", "zst", "zstd", "bz2", "xz"}


def extension(name: str) -> tuple[str, bool]:
    """The extension that tells a file's format, and whether one for compression follows it."""
    _, *suffixes = name.rpartition("/")[2].lower().split(".")
    compressed = bool(suffixes) and suffixes[-1] in COMPRESSED
    if compressed:
        suffixes.pop()
    return suffixes[-1] if suffixes else "", compressed


def reader(format: str) -> Reader:
    return import_module(f"{__name__}.{format}").read
