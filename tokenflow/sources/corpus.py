"""From a job's inputs to the files that hold its text."""

import os
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Number
from pathlib import Path
from typing import Any

from tokenflow import storage
from tokenflow.console import log, plural, some
from tokenflow.errors import UsageError
from tokenflow.settings import Reading
from tokenflow.sources import (
    estimating,
    formats,
    hub,
    listing,
    memory,
    places,
    recognizing,
    sides,
    splits,
    web,
)
from tokenflow.sources.choosing import choose
from tokenflow.sources.part import File
from tokenflow.sources.retrying import retrying


@dataclass(frozen=True)
class Corpus:
    reading: Reading  # to pass to `read`: a sample's size has become a fraction
    files: list[File] = field(default_factory=list)  # inputs as given, files sorted by name
    counts: list[Any] = field(default_factory=list)  # locations, mappings and ChunkCounts
    file_inputs: list[int] = field(default_factory=list)  # which input each file came from
    passed_over: list[str] = field(default_factory=list)  # what lies beside the data
    name: str | None = None  # of its source
    share: float | None = None  # its source's weight in a mix
    remarks: list[str] = field(default_factory=list)  # on the splits that were chosen

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def text_bytes(self) -> int:
        """About how many bytes of text reading the files will yield, their sample taken."""
        return round(estimating.text_bytes(self.files, self.reading) * (self.reading.sample or 1))


Corpora = Mapping[Any, Corpus]  # by the name of their source, which may be None


def find(
    inputs: Any,
    reading: Reading,
    folder: str,
    output: str | None = None,
    arriving: bool = False,
    recorded: Collection[tuple[str, int]] = (),
) -> Corpus:
    """List the inputs, staging those in memory in the work `folder`. `output` is never an input.

    While files are still `arriving`, there may be none, and none is remarked on.
    To find a manifest's files again, give the names and sizes that it `recorded`.
    """
    corpus, output = Corpus(reading.only(Reading)), output and storage.absolute(output)
    search = _Search(corpus, folder, output, arriving, recorded)
    for position, item in enumerate(_as_list(inputs)):
        for found in _contents(item, search):
            if isinstance(found, File):
                corpus.files.append(found)
                corpus.file_inputs.append(position)
            else:
                corpus.counts.append(found)
    if not arriving:
        _report(corpus)
    corpus = with_sides(corpus, folder, arriving)
    if not isinstance(corpus.reading.sample, int):
        return corpus
    size = estimating.text_bytes(corpus.files, corpus.reading)
    fraction = min(1.0, corpus.reading.sample / max(1.0, size))
    return replace(corpus, reading=corpus.reading.model_copy(update={"sample": fraction}))


def with_sides(corpus: Corpus, folder: str, arriving: bool = False) -> Corpus:
    """Files that are still `arriving` may be half written. Once they rest, call `prepared`."""

    def list_at(location: str) -> list[File]:
        with suppress(*[listing.NothingThereError] * (arriving and location in reading.join)):
            return _files_at(location, _Search(Corpus(Reading()), folder, every_split=True))
        return []

    sides.check_settings(reading := corpus.reading)
    if corpus.counts and (reading.has_rules or reading.dedup):
        log.warning("Counts hold no documents to choose among, and are taken whole.")
    if not reading.has_rules:
        return corpus if arriving else prepared(corpus)
    found = sides.attach(corpus.files, reading, list_at, arriving)
    inputs = [n for n, file in zip(corpus.file_inputs, found, strict=False) if file]
    corpus = replace(corpus, files=list(filter(None, found)), file_inputs=inputs)
    return corpus if arriving else prepared(corpus)


def prepared(corpus: Corpus, strict: bool = True) -> Corpus:
    """With its rules checked against the columns of its files."""
    if not (corpus.reading.has_rules or corpus.reading.keep_column):
        return corpus
    from tokenflow.sources import schemas  # Arrow's compute functions are slow to import

    return replace(corpus, files=schemas.prepared(corpus.files, corpus.reading, strict))


@dataclass(frozen=True)
class _Search:
    corpus: Corpus
    folder: str
    output: str | None = None
    arriving: bool = False
    recorded: Collection[tuple[str, int]] = ()
    every_split: bool = False


def _as_list(inputs: Any) -> Sequence[Any]:
    if not isinstance(inputs, list | tuple):
        return [inputs]
    if not inputs:
        raise UsageError("There are no inputs. Give a file, folder, glob, URL or Text(...).")
    return [iter(inputs)] if all(map(_is_document, inputs)) else inputs


def _is_document(item: Any) -> bool:
    """A str would be a location, and a mapping to numbers would be counts."""
    if isinstance(item, Mapping) and not _is_dataset(item):
        return not all(isinstance(value, Number) for value in item.values())
    return isinstance(item, bytes)


def _contents(item: Any, search: _Search) -> Iterator[Any]:
    """The Files of one input, and whatever in it is counts."""
    corpus, folder = search.corpus, search.folder
    if isinstance(item, list | tuple):
        for inner in _as_list(item):
            yield from _contents(inner, search)
    elif isinstance(item, str | os.PathLike) and search.arriving:
        with suppress(listing.NothingThereError):
            yield from _files_at(os.fspath(item), search)
    elif isinstance(item, str | os.PathLike):
        files = _files_at(os.fspath(item), search)
        found = list(_text_or_counts(files, corpus.reading, folder))
        counts = [path for path in found if isinstance(path, str)]
        if 0 < len(counts) < len(found):
            log.warning(f"Counts lie among the text in {item}, and add to it: {some(counts)}.")
        yield from found
    elif _is_dataset(item):
        from tokenflow.sources.formats import huggingface

        yield from huggingface.files_of(item, corpus.reading, folder)
    elif isinstance(item, Mapping) or _is_instance(item, "tokenflow.counts", "ChunkCounts"):
        yield item
    else:
        yield from memory.stage(memory.batches_of(item, corpus.reading), corpus.reading, folder)


def _is_instance(item: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that the user has not."""
    return isinstance(item, getattr(sys.modules.get(module), name, ()))


def _is_dataset(item: Any) -> bool:
    kinds = "Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict"
    return any(_is_instance(item, "datasets", kind) for kind in kinds)


def _files_at(location: str, search: _Search) -> list[File]:
    files = _listed(location, search)
    if search.recorded:  # the manifest says how each was read
        return files
    recognizing.refuse_pointers(files)
    return recognizing.recognized(files, search.corpus.reading)


def _listed(location: str, search: _Search) -> list[File]:
    if not location.strip():
        raise UsageError("An input's name is empty.")
    if hub.is_dataset(location):
        return hub.files_of(location)
    if file := listing.file_at("/dev/stdin" if location == "-" else location):
        return [file if file.size >= 0 else _copied(file, search.folder)]
    folder, asked = splits.asked_in(location)
    wanted = None if search.every_split and not asked else asked
    files, rest, remarks = choose(listing.tree_at(folder), search.output, wanted, search.recorded)
    if not files:
        passed = f" Passed over: {some(rest)}." if rest else ""
        raise listing.NothingThereError(f"There are no files to read in {location}.{passed}")
    search.corpus.passed_over.extend(rest)
    search.corpus.remarks.extend(remarks)
    return files


def _text_or_counts(files: list[File], reading: Reading, folder: str) -> Iterator[File | str]:
    all_text: dict[str, bool] = {}
    for file in files:
        is_text = all_text.get(file.format) or not formats.holds_counts(file, reading)
        all_text.setdefault(file.format, is_text and len(files) > recognizing.MOST_FILES_OPENED)
        if is_text:
            yield file
        else:  # counts are known by their path, where a URL's secrets must not show
            yield (_copied(file, folder) if places.is_url(file.path) else file).path


def _copied(file: File, folder: str) -> File:
    """A pipe can be read only once, and some servers send a file only whole."""

    def pieces() -> Iterator[bytes]:
        if places.is_url(file.path):
            yield from web.download(file.path)
        else:
            with Path(file.path).open("rb") as pipe:
                yield from iter(lambda: pipe.read(1 << 20), b"")

    def copy() -> tuple[str, int, str]:
        return memory.keep(pieces(), folder, suffix="".join(Path(file.name).suffixes[-2:]))

    path, size, stamp = retrying(copy, file.name) if places.is_url(file.path) else copy()
    origin = places.place_of(file.path) if places.is_url(file.path) else None
    return replace(file, path=path, size=size, stamp=stamp, origin=origin)


def _report(corpus: Corpus) -> None:
    if corpus.passed_over:
        count = plural(len(corpus.passed_over), "file")
        names = some(corpus.passed_over)
        log.warning(f"Passed over {count} beside the data: {names}. To read one, name it.")
    for remark in corpus.remarks:
        log.warning(remark)
    if plain := recognizing.without_the_columns(corpus.files, corpus.reading):
        flag = "--id-column" if corpus.reading.text_column == "text" else "--text-column"
        log.warning(
            f"{flag} has no effect on what is read as plain text: {some(plain)}. "
            "If a file has columns, name it .jsonl or .csv."
        )
    times = Counter((file.name, file.size, file.stamp) for file in corpus.files)
    if twice := [name for (name, *_), count in times.items() if count > 1 and name[0] != "<"]:
        log.warning(f"Named more than once, and read each time: {some(twice)}.")
    plain_names = {file.name for file in corpus.files if not file.compressed}
    packed = (file.name for file in corpus.files if file.compressed)
    if twice := [name for name in packed if name.rpartition(".")[0] in plain_names]:
        log.warning(f"Read both compressed and unpacked, so perhaps twice: {some(twice)}.")
