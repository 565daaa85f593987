"""Checking a shard against its manifest, and summing its documents for comparison with the inputs.

Shuffling, packing and cutting move documents about, so the comparison is between sums that no
order affects: for each input file, of each document's hash times a number for its row and split.
"""

from collections.abc import Iterable

import numpy as np
import xxhash

from tokenflow import storage
from tokenflow.ragged import Array
from tokenflow.shards.manifest import Manifest, check_content, damaged
from tokenflow.shards.reader import Shards
from tokenflow.storage.arrow import to_numpy

SLOTS = 256  # files share a sum beyond this many, so that a worker's result stays small
ROW_STEP = 4
_BLOCK = 1 << 22


def check_shard(shards: Shards, number: int) -> None:
    shard, ids = shards.shards[number], shards.manifest.ids
    for stored in (shard.data, shard.index, *shard.extras):
        check_content(shards.folder, stored)
    location = storage.join(shards.folder, shard.data.path)
    index, first = shards.index_of(number), int(shards.first_tokens[number])
    plain = _plain(shards.manifest, to_numpy(index["file"]))
    starts, lengths = (to_numpy(index[name])[plain] for name in ("start", "length"))
    markers = {"start": (ids.before, starts), "end": (ids.after, starts + lengths - 1)}
    trained = 0
    for start in range(0, shard.tokens, _BLOCK):
        span = first + start, first + min(start + _BLOCK, shard.tokens)
        block = shards.read(*span)
        if ids.masks:
            trained += int(shards.read_mask(*span).sum())
        if (largest := int(block.view(f"u{ids.width}").max())) >= ids.vocab_size:
            raise damaged(location, f"holds id {largest:,}, beyond its {ids.vocab_size:,} tokens")
        for kind, (marker, places) in markers.items():
            here = places[slice(*places.searchsorted([start, start + len(block)]))] - start
            if marker is not None and (block[here] != marker).any():
                raise damaged(location, f"has a document without its {kind} marker")
    if trained != (shard.trained or 0):
        raise damaged(location, f"has {trained:,} trained tokens, and not what the manifest says")


def _plain(manifest: Manifest, files: Array) -> Array | slice:
    """Which documents are known to be plain text. A chat has only its template's markers."""
    if not manifest.has_masks:
        return slice(None)
    chats = {source.name for source in manifest.sources if source.reading.get("chat")}
    return np.isin(files, [n for n, own in enumerate(manifest.inputs) if own.source not in chats])


def sum_shard(shards: Shards, number: int) -> Array:
    index = shards.index_of(number)
    each = (xxhash.xxh3_64_intdigest(ids.data) for ids in shards.documents_in(number))
    hashes = np.fromiter(each, np.uint64, len(index))
    if shards.manifest.has_masks:
        hashes += mask_hashes(shards.documents_in(number, masks=True))
    sums = np.zeros(SLOTS, np.uint64)
    terms = hashes * factors(to_numpy(index["row"]), shards.split)
    np.add.at(sums, to_numpy(index["file"]) % SLOTS, terms)
    return sums


def rows_by_file(shards: Shards) -> dict[int, Array]:
    indexes = [shards.index_of(number) for number in range(len(shards.shards))]
    files, rows = (
        np.concatenate([np.empty(0, np.int64), *(to_numpy(index[name]) for index in indexes)])
        for name in ("file", "row")
    )
    order = np.argsort(files)
    numbers, firsts = np.unique(files[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(rows[order], firsts)[1:], strict=True))


def mask_hashes(masks: Iterable[Array]) -> Array:
    """Zero where every token is trained, as in plain text."""
    each = (0 if mask.all() else xxhash.xxh3_64_intdigest(mask.tobytes()) for mask in masks)
    return np.fromiter(each, np.uint64)


def factors(rows: Array, split: str) -> Array:
    """Odd, so that no bit of a hash is lost; and rising by ROW_STEP, so that a sum can be moved."""
    return rows.astype(np.uint64) * np.uint64(ROW_STEP) + np.uint64(1 if split == "train" else 3)
