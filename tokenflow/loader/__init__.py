"""Batches for training, in one order for any number of ranks."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tokenflow import storage
from tokenflow.errors import UsageError
from tokenflow.loader.order import Order
from tokenflow.loader.rows import Rows
from tokenflow.ragged import Array
from tokenflow.shards.reader import open_shards
from tokenflow.storage.work import fingerprint

STATE_VERSION = 1

Batch = dict[str, Array]


class Loader:
    """One rank's share of each global batch: input_ids, labels, position_ids and cu_seqlens.

    A loop over it runs to the end of the epoch, and the next loop takes the next epoch. An epoch
    holds every row once. Its last batch is filled with rows of padding, or with `drop_last` left
    out. With `seed=None`, rows come in the order in which they are stored.

    `loader[n]` is the batch `n` steps ahead, and moves nothing. So PyTorch's DataLoader takes it
    as a dataset, with `batch_size=None`.
    """

    def __init__(
        self,
        folder: storage.Location,
        sequence_length: int | None = None,
        *,
        global_batch_size: int,
        seed: int | None = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        split: str = "train",
        source: str | None = None,
    ) -> None:
        shards = open_shards(folder, split, source=source)
        if shards.manifest.ids.pairs:
            raise UsageError(
                f"{folder} holds preference pairs, and batches would train on rejected replies. "
                "Read them with open_shards, or encode with --format parquet."
            )
        packed = shards.manifest.settings.sequence_length
        if sequence_length is None and not packed:
            raise UsageError(f"{folder} is not packed into rows. Give a sequence_length.")
        length = _whole(
            "sequence_length", packed if sequence_length is None else sequence_length, 1
        )
        if packed and length != packed:
            raise UsageError(
                f"{folder} is packed into rows of {packed:,} tokens, not {length:,}. "
                "Leave out sequence_length, or encode again."
            )
        self.global_batch_size = _whole("global_batch_size", global_batch_size, 1)
        self.rank, self.world_size = _whole("rank", rank), _whole("world_size", world_size, 1)
        self.seed, self.drop_last = seed if seed is None else _whole("seed", seed), drop_last
        if rank >= world_size:
            raise UsageError(f"rank must be less than world_size, {world_size}.")
        if global_batch_size % world_size:
            raise UsageError(f"global_batch_size must be a multiple of world_size, {world_size}.")
        if global_batch_size // world_size * length >= 2**31:
            raise UsageError("A rank's batch must have fewer than 2**31 tokens, for cu_seqlens.")
        if not shards.tokens:
            raise UsageError(f"{folder} holds no {split} documents.")
        self._rows = Rows(shards, length)
        stored = [(shard.data.checksum, shard.documents) for shard in shards.shards]
        self._shards = fingerprint([source, stored] if source else stored)
        self._order: tuple[int, Order] | None = None
        self.epoch = self._taken = 0  # rows of this epoch, by all ranks together
        if not len(self):
            raise UsageError(
                f"{folder} has {len(self._rows):,} rows, which fill no batch. "
                "Lower global_batch_size, or leave out drop_last."
            )

    def __len__(self) -> int:
        """The steps that are left in this epoch."""
        return self._steps_after(self._taken)

    def __getitem__(self, step: int) -> Batch:
        if not 0 <= step < len(self):
            raise IndexError(f"There is no step {step:,}: {len(self):,} are left in this epoch.")
        size = self.global_batch_size // self.world_size
        start = self._taken + step * self.global_batch_size + self.rank * size
        return self._rows.batch(self._rows_at(start, start + size), size)

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.epoch
        while self.epoch == epoch:
            batch = self[0]
            self.epoch, self._taken = self._after(1)
            yield batch

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch, unless the loader is in it already, as after resuming."""
        if _whole("epoch", epoch) != self.epoch:
            self.epoch, self._taken = int(epoch), 0

    def state_dict(self, steps: int = 0) -> dict[str, Any]:
        """Where the job stands, which is the same on every rank.

        A DataLoader takes batches without moving the loader. Say how many `steps` it has given.
        """
        if _whole("steps", steps) > len(self):
            raise UsageError(f"This epoch has {len(self):,} steps left, not {steps:,}.")
        epoch, taken = self._after(int(steps))
        return self._facts() | {"epoch": epoch, "rows": taken}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from there. The number of ranks and the size of a batch may have changed."""
        facts = self._facts()
        if not isinstance(state, Mapping) or not state.keys() >= {*facts, "epoch", "rows"}:
            raise UsageError("This is not a Loader's state. Pass what its state_dict() gave.")
        if state["version"] != STATE_VERSION:
            raise UsageError("The state was saved by a newer tokenflow. Upgrade to resume from it.")
        if state["shards"] != facts["shards"]:
            raise UsageError(
                f"The state was saved for other shards than {self._rows.shards.folder} now has "
                "in this split. Resume on those, or start without it."
            )
        for name in ("sequence_length", "seed"):
            if state[name] != facts[name]:
                raise UsageError(f"The state was saved with {name}={state[name]}. Give the same.")
        self.epoch, self._taken = _whole("epoch", state["epoch"]), _whole("rows", state["rows"])
        self.epoch, self._taken = self._after(0)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_order": None}

    def __repr__(self) -> str:
        return (
            f"<Loader: {len(self._rows):,} rows of {self._rows.length:,} tokens, "
            f"{len(self):,} steps left in epoch {self.epoch}>"
        )

    def _facts(self) -> dict[str, Any]:
        """What the order depends on."""
        return {
            "version": STATE_VERSION,
            "shards": self._shards,
            "sequence_length": self._rows.length,
            "seed": self.seed,
        }

    def _steps_after(self, taken: int) -> int:
        whole, rest = divmod(max(0, len(self._rows) - taken), self.global_batch_size)
        return whole + bool(rest and not self.drop_last)

    def _after(self, steps: int) -> tuple[int, int]:
        taken = self._taken + steps * self.global_batch_size
        return (self.epoch, taken) if self._steps_after(taken) else (self.epoch + 1, 0)

    def _rows_at(self, start: int, stop: int) -> Array:
        if self.seed is None:
            return np.arange(start, min(stop, len(self._rows)))
        if not self._order or self._order[0] != self.epoch:
            documents, key = np.diff(self._rows.shards.first_documents), f"{self.seed} {self.epoch}"
            self._order = self.epoch, Order(self._rows.first_rows, documents, key)
        return self._order[1].rows(start, stop)


def _whole(name: str, value: Any, least: int = 0) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise UsageError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return operator.index(value)
