"""Shards as rows of one length, with the boundaries of the documents in them."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from tokenflow import storage
from tokenflow.errors import UsageError
from tokenflow.loader.order import GROUP_DOCUMENTS
from tokenflow.ragged import Array
from tokenflow.shards.reader import Shards, SourceInMix
from tokenflow.storage.arrow import to_numpy

UNTRAINED = -100  # the label that PyTorch's losses pass over


class Rows:
    """Packed shards give their own rows. Others are cut into rows, but never in a conversation."""

    def __init__(self, shards: Shards, length: int) -> None:
        self.shards, self.length, manifest = shards, length, shards.manifest
        self._first_tokens: list[int] = shards.first_tokens.tolist()
        self._known: dict[int, Array] = {}
        self._held = 0
        self._pad = next(id for id in (manifest.ids.pad, manifest.ids.after, 0) if id is not None)
        self._starts: Sequence[int] = range(0, shards.tokens, length)
        self.first_rows = -(-shards.first_tokens // length)  # of each shard, and the end
        # One source of a packed mix has lost the rows that it shared with the others.
        is_packed = manifest.settings.sequence_length and not isinstance(shards, SourceInMix)
        if manifest.has_masks and not is_packed:
            self._starts = self._between_conversations()
            self.first_rows = np.searchsorted(self._starts, shards.first_tokens)

    def __len__(self) -> int:
        return len(self._starts)

    def batch(self, rows: Array, size: int) -> dict[str, Array]:
        """These rows, and then rows of padding up to `size`."""
        length, spans = self.length, [self._span(row) for row in rows.tolist()]
        # As three, the C library would hand their pages back after each batch, and fault them in.
        ids, labels, positions = np.empty((3, size, length), np.int64)
        has_masks, trained = self.shards.manifest.has_masks, np.empty((size, length), bool)
        spans += [(0, 0)] * (size - len(spans))
        for row, tokens in enumerate(self.shards.read_each(spans)):
            ids[row, : len(tokens)] = tokens
        for row, mask in enumerate(self.shards.read_each(spans, True) if has_masks else ()):
            trained[row, : len(mask)] = mask
        edges = self._edges_of(spans)
        # Where padding begins a row, it takes the place of that row's first document.
        bounds, is_padding = np.divmod(edges[np.append(np.diff(edges >> 1) > 0, True)], 2)
        labels[:] = ids
        if has_masks:
            np.putmask(labels, ~trained, UNTRAINED)
        labels.ravel()[bounds[:-1]] = UNTRAINED
        for padding in np.flatnonzero(is_padding).tolist():
            within = slice(*bounds[padding : padding + 2])
            ids.ravel()[within], labels.ravel()[within] = self._pad, UNTRAINED
        firsts = np.repeat((bounds[:-1] % length).astype(np.int32), np.diff(bounds))
        np.subtract(np.arange(length, dtype=np.int32), firsts.reshape(size, length), out=positions)
        return {
            "input_ids": ids,
            "labels": labels,
            "position_ids": positions,
            "cu_seqlens": bounds.astype(np.int32),
        }

    def _span(self, row: int) -> tuple[int, int]:
        is_last = row + 1 == len(self._starts)
        return self._starts[row], self._first_tokens[-1] if is_last else self._starts[row + 1]

    def _edges_of(self, spans: Sequence[tuple[int, int]]) -> Array:
        """`_edges` in a batch of these rows, with their starts and the padding of short ones."""
        each = storage.each if storage.is_remote(self.shards.folder) else map
        inner, (starts, stops) = list(each(self._edges_within, spans)), np.array(spans).T
        rows = self.length * np.arange(len(spans) + 1)
        moves = rows[:-1] - starts
        moved = np.concatenate(inner) + np.repeat(2 * moves, list(map(len, inner)))
        padding = 2 * (stops + moves)[stops - starts < self.length] + 1
        return np.sort(np.concatenate([2 * rows, moved, padding]))

    def _edges_within(self, span: tuple[int, int]) -> Array:
        start, stop = span
        shard = bisect_right(self._first_tokens, start) - 1
        edges, end = self._edges(shard), self._first_tokens[shard + 1]
        own = edges[edges.searchsorted(2 * start) : edges.searchsorted(2 * stop)]
        while end < stop:
            shard += 1
            edges, end = self._edges(shard), self._first_tokens[shard + 1]
            own = np.append(own, edges[: edges.searchsorted(2 * stop)])
        return own

    def _edges(self, shard: int) -> Array:
        """Twice the place where each document begins, and one more than that for padding."""
        if (edges := self._known.get(shard)) is None:
            if self._held > 2 * GROUP_DOCUMENTS:
                self._known, self._held = {}, 0
            index, (first, end) = self.shards.index_of(shard), self._first_tokens[shard : shard + 2]
            bounds = np.append(first + to_numpy(index["start"]), end)
            gaps = np.diff(bounds) - to_numpy(index["length"])
            # What is left of the padding follows a document that began in an earlier shard.
            gaps = np.append(self.shards.shards[shard].padding - gaps.clip(0).sum(), gaps)
            edges = np.sort(np.append(2 * bounds[:-1], 2 * (bounds - gaps)[gaps > 0] + 1))
            self._known[shard], self._held = edges, self._held + len(index)
        return edges

    def _between_conversations(self) -> list[int]:
        """Where rows start, if each takes as many of the next documents as fit."""
        shards, starts = self.shards, [0]
        edges = (self._edges(shard) >> 1 for shard in range(len(shards.shards)))
        bounds = np.concatenate([*edges, [shards.tokens]])
        of_chats = {own.name for own in shards.manifest.sources if own.reading.get("chat")}
        for document in np.flatnonzero(np.diff(bounds) > self.length).tolist():
            # A pipeline's own documents have no such setting, so there only the mask tells.
            if shards.origin(document).source in of_chats or not shards.mask(document).all():
                raise UsageError(
                    f"Conversation {document:,} of {shards.folder} has {len(shards[document]):,} "
                    f"tokens, more than a row's {self.length:,}. Raise sequence_length, or encode "
                    f"with --max-length {self.length}."
                )
        while (full := starts[-1] + self.length) < shards.tokens:
            last = bounds.item(bounds.searchsorted(full, "right") - 1)
            starts.append(last if last > starts[-1] else full)
        return starts
