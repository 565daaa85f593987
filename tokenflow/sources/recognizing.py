"""Looking into the few files whose names say too little."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tokenflow import storage
from tokenflow.errors import DataError, UnreachableError
from tokenflow.settings import Reading
from tokenflow.sources import formats
from tokenflow.sources.formats.helpers import names
from tokenflow.sources.formats.helpers.streams import open_text
from tokenflow.sources.part import File
from tokenflow.sources.retrying import content_of

# In larger folders, files of a kind that agree speak for the rest.
MOST_FILES_OPENED = 32

_HINTS = {"jsonlines", "ldjson", "jl", "wat"}  # extensions that other kinds of file may have too
_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\s+oid sha256:")
_POINTER_SIZES = range(124, 148)
_CHECKSUMS = re.compile(
    rb"(([0-9a-f]{32,128} [ *]?\S.*|\w+ \(.+\) = [0-9a-f]{32,128}\r?)\n)+", re.I
)
_WARC = re.compile(rb"WARC/\d\.\d+\r?\nWARC-|WARC/\d\.\d+\r?\nContent-", re.I)
_OBJECT = re.compile(rb'\s*(\[\s*)?\{\s*"')
_TWO_OBJECTS = re.compile(rb'[^\n]*\}\s*[\r\n]\{\s*"')


def recognized(files: Sequence[File], reading: Reading) -> list[File]:
    """The files, each with the format that its content shows where its name shows none."""
    kinds = defaultdict(list)
    for file in files:
        if file.format == formats.DEFAULT and (kind := _doubtful_kind(file, reading)):
            kinds[kind].append(file)
    found: dict[File, str | None] = {}
    for alike in kinds.values():
        spread = [*alike[:: -(-len(alike) // 8)], max(alike, key=lambda file: file.size)]
        few = {_format(f, reading) for f in spread} if len(alike) > MOST_FILES_OPENED else set()
        if len(few) == 1:
            found |= dict.fromkeys(alike, few.pop())
        else:
            found |= {file: _format(file, reading) for file in alike}
    return [replace(f, format=own) if (own := found and found.get(f)) else f for f in files]


def without_the_columns(files: Sequence[File], reading: Reading) -> list[str]:
    """The names of the files that are read as plain text, though a column was asked for."""
    if not _names_columns(reading):
        return []
    plain = [file for file in files if file.format == formats.DEFAULT]
    opened = plain[:MOST_FILES_OPENED]
    tables = {file for file in opened if formats.by_magic(_head(file, reading))}
    return [] if len(tables) == len(opened) else [f.name for f in plain if f not in tables]


def refuse_pointers(files: Iterable[File]) -> None:
    small = [file for file in files if file.size in _POINTER_SIZES]
    small.sort(key=lambda file: file.format == formats.DEFAULT and not file.compressed)
    for number, file in enumerate(small):  # in a bucket, each look is a request
        is_opened = number < MOST_FILES_OPENED or not storage.is_remote(file.path)
        if is_opened and _POINTER.match(content_of(file)):
            raise DataError(
                f"{file.name} is a Git LFS pointer, and not the data. "
                "Fetch the file with `git lfs pull`."
            )


def lists_checksums(file: File) -> bool:
    head = _head(file, Reading())
    return bool(_CHECKSUMS.fullmatch(head[: head.rfind(b"\n") + 1] or head + b"\n"))


def _names_columns(reading: Reading) -> bool:
    return reading.text_column != "text" or bool(reading.id_column)


def _doubtful_kind(file: File, reading: Reading) -> str | None:
    extension, compressed = formats.extension(file.name)
    if reading.encoding == "binary" or not file.size:
        return None
    if not _names_columns(reading) and (reading.separator or extension == "txt"):
        return None
    if extension.isalpha():
        is_doubtful = compressed or _names_columns(reading) or extension in _HINTS
        return f"{extension} {compressed}" if is_doubtful else None
    return str(compressed)  # what follows the dot in `part.00017` is no extension


def _format(file: File, reading: Reading) -> str | None:
    head, column = _head(file, reading), reading.text_column
    if formats.extension(file.name)[0] == "paths" and head.startswith(b"crawl-data/"):
        raise DataError(f"{file.name} only lists files of Common Crawl. Name the WET files.")
    if _WARC.match(head):
        return "wet"
    if _OBJECT.match(head):
        is_meant = file.compressed or _names_columns(reading) or b'"text"' in head
        return "jsonl" if is_meant or _TWO_OBJECTS.match(head) else None
    if _names_columns(reading) and not reading.separator and not formats.by_magic(head):
        cells = re.split("[,;\t|]", re.split(b"[\r\n]", head)[0].decode(errors="replace"))
        if names.match(column, [cell.strip('" ') for cell in cells]):
            return "delimited"
    return None


def _head(file: File, reading: Reading) -> bytes:
    try:
        with open_text(file, reading.encoding) as stream:
            return stream.head
    except UnreachableError:
        raise
    except DataError:  # it may still be arriving; if not, reading will say what is wrong
        return b""
