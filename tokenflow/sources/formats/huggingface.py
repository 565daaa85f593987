"""Objects of the `datasets` library. Workers read their shards where that keeps their content."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import datasets
import dill
import pyarrow as pa
import xxhash

from tokenflow import storage
from tokenflow.errors import DataError
from tokenflow.settings import Reading
from tokenflow.sources import listing, memory
from tokenflow.sources.formats.helpers.columns import Columns, types_in
from tokenflow.sources.part import File, Part, Records

_BATCH_ROWS = 500
_SHARD_BYTES = 32 << 20
# The steps of a streamed dataset under which its shards, end to end, are the dataset.
_SOURCES = {"ArrowExamplesIterable", "ExamplesIterable"}
_ROW_BY_ROW = {
    "FilteredExamplesIterable",
    "FormattedExamplesIterable",
    "MappedExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "SelectColumnsIterable",
}


def files_of(dataset: Any, reading: Reading, work_folder: str) -> list[File]:
    if isinstance(dataset, Mapping):
        return [f for split in dataset.values() for f in files_of(split, reading, work_folder)]
    if _is_arrow(dataset):
        schema = dataset.features.arrow_schema
        columns = Columns(schema, "The dataset", reading, memory.labels(reading, types_in(schema)))
        if isinstance(dataset, datasets.Dataset):
            dataset = dataset.select_columns(columns.roots)
    # Workers on other machines cannot open this one's files.
    backing = None if storage.is_remote(work_folder) and _is_local(dataset) else _backing(dataset)
    if not backing:
        return memory.stage(_batches(dataset, reading), reading, work_folder)
    sizes, stamps = backing
    path, _, digest = memory.keep([dill.dumps(dataset, recurse=True)], work_folder)
    stamp = xxhash.xxh3_128_hexdigest(ascii((digest, stamps)).encode())  # manifests hold it
    name, count = f"dataset {digest[:8]}", len(sizes)
    return [
        File(path, f"<{name}, shard {i}>", "huggingface", size, stamp, shard=(i, count))
        for i, size in enumerate(sizes)
    ]


def read(part: Part, reading: Reading, labels: Sequence[str]) -> Iterator[Records]:
    file = part.file
    index, count = file.shard or (0, 1)
    if part.start:
        return
    shard = _load(file.path).shard(count, index, contiguous=True)
    for batch in _batches(shard, reading):
        yield from Columns(batch.schema, file.name, reading, labels).records(batch, file, (0, 0))


def columns_of(file: File, reading: Reading, wanted: Sequence[str]) -> dict[str, pa.DataType]:
    first = next(_batches(_load(file.path), reading), None)
    return {} if first is None else types_in(first.schema)


@functools.lru_cache(4)
def _load(path: str) -> Any:
    """This unpickles, and so is only ever given what this job has staged."""
    return dill.loads(storage.read(path))


def _is_arrow(dataset: Any) -> bool:
    """Whether Arrow batches hold what iterating gives. A transform works only on the latter."""
    return bool(dataset.features) and getattr(dataset, "format", {}).get("type") != "custom"


def _batches(dataset: Any, reading: Reading) -> Iterator[pa.RecordBatch]:
    try:
        if not _is_arrow(dataset):
            rows = dataset if isinstance(dataset, datasets.Dataset) else dataset.with_format(None)
            yield from memory.batches_of(iter(rows), reading)
            return
        for table in dataset.with_format("arrow").iter(_BATCH_ROWS):
            chunked = len(table.to_batches()) > 4  # as the rows of a shuffled dataset are
            yield from (table.combine_chunks() if chunked else table).to_batches()
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"Cannot read the dataset: {error}") from error


def _backing(dataset: Any) -> tuple[list[int], list[str]] | None:
    """The rough size of each shard and the stamps of the files behind them, if there are any."""
    if isinstance(dataset, datasets.Dataset):
        files = [listing.one_file(cache["filename"]) for cache in dataset.cache_files]
        if not files or not len(dataset) or not _is_arrow(dataset):
            return None
        size = max(1, dataset.data.nbytes * len(dataset) // dataset.data.num_rows)
        count = min(len(dataset), 1 + size // _SHARD_BYTES)
        return [1 + size // count] * count, [file.stamp for file in files]
    locations = _streamed_files(dataset)
    if locations is None:
        return None
    known = list(filter(None, map(listing.file_at, locations)))
    if len(known) != dataset.num_shards:  # nothing but its content tells if it has changed
        return None
    return [1 + 2 * file.size for file in known], [file.stamp for file in known]


def _streamed_files(dataset: Any) -> list[str] | None:
    """The files that a stream names; None if reading it shard by shard might change it."""
    step: Any = getattr(dataset, "_ex_iterable", None)
    if dataset.epoch or getattr(dataset, "_distributed", True):
        return None
    while type(step).__name__ in _ROW_BY_ROW:
        # Shard by shard, a function would be given other indices and other batches.
        if any(getattr(step, option, False) for option in ("with_indices", "batched")):
            return None
        step = step.ex_iterable
    if type(step).__name__ not in _SOURCES:
        return None
    files = step.kwargs.get("files") or step.kwargs.get("base_files") or []
    return [file for file in files if isinstance(file, str) and "::" not in file]


def _is_local(dataset: Any) -> bool:
    if isinstance(dataset, datasets.Dataset):
        return True
    files = _streamed_files(dataset)
    return not files or not all(map(storage.is_remote, files))
