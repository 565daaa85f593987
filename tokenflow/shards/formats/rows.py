"""A shard's tokens as the rows of a table: each a document, a preference pair or a packed row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenflow.errors import DataError
from tokenflow.ragged import Array, offsets_of
from tokenflow.shards.formats.base import Block, Contents
from tokenflow.storage.arrow import to_numpy

GROUP_TOKENS = 1 << 17  # readers decode a whole group to get one of its rows


@dataclass(frozen=True)
class Group:
    """Consecutive rows, without their padding: a trainer pads for itself."""

    block: Block
    sequences: Array  # the bounds of each document, or of the part of one that lies in a row
    rows: Array | None  # if they are packed: the number of each one's first sequence, and the end

    @property
    def bounds(self) -> Array:
        """Of the packed rows; or else of the documents."""
        return self.sequences if self.rows is None else self.sequences[self.rows]


def group_bounds(shard: Contents) -> Array:
    """In the shard's tokens, padding included."""
    length = shard.row_length
    rows = np.arange(0, shard.tokens + 1, length) if length else shard.bounds[:: shard.ids.together]
    firsts = rows[rows.searchsorted(np.arange(0, shard.tokens, GROUP_TOKENS))]
    bounds = np.union1d(firsts, [shard.tokens])
    if (most := np.diff(bounds).max(initial=0)) >= 2**31:
        raise DataError(f"A row of about {most:,} tokens is too long for a table. Split it.")
    return bounds


def groups(shard: Contents, blocks: Iterable[Block]) -> Iterator[Group]:
    starts, length = to_numpy(shard.index["start"]), shard.row_length
    ends, bounds = starts + to_numpy(shard.index["length"]), group_bounds(shard).tolist()
    for (start, stop), block in zip(pairwise(bounds), _recut(blocks, bounds), strict=True):
        own = starts[slice(*starts.searchsorted([start, stop]))]
        if not length:
            yield Group(block, np.append(own, stop) - start, None)
            continue
        rows = np.arange(start, stop + 1, length)
        cuts = np.union1d(own, rows)
        stops = np.minimum(cuts[1:], ends[starts.searchsorted(cuts[:-1], "right") - 1])
        sequences, firsts = offsets_of(stops - cuts[:-1]), cuts.searchsorted(rows)
        kept = filled(np.diff(sequences[firsts]), length)
        yield Group({name: values[kept] for name, values in block.items()}, sequences, firsts)


def filled(lengths: Array, row_length: int) -> Array:
    """For each token of padded rows, whether it belongs to a document."""
    return (np.arange(row_length) < lengths[:, None]).ravel()


def _recut(blocks: Iterable[Block], bounds: list[int]) -> Iterator[Block]:
    waiting: list[Block] = []
    at, number = 0, 1
    for block in blocks:
        first, end = at, at + len(block["ids"])
        while at < end:
            stop = min(end, bounds[number])
            waiting.append({name: own[at - first : stop - first] for name, own in block.items()})
            at = stop
            if at == bounds[number]:
                yield {name: np.concatenate([own[name] for own in waiting]) for name in block}
                waiting, number = [], number + 1
