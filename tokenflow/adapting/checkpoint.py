"""A model's weights, and which of them have a row for each token."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tokenflow import storage
from tokenflow.adapting import safetensors
from tokenflow.adapting.safetensors import FLOATS, Tensor
from tokenflow.errors import DataError, UsageError
from tokenflow.interchange import side_files
from tokenflow.interchange.common import Finder, checked, read_json, reading
from tokenflow.ragged import Ragged

SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")

_EMBEDDING = "embed_tokens|wte|embed_in|word_embeddings|tok_embeddings|embeddings?|shared"
_HEAD = r"lm_head(\.linear|\.decoder)?|embed_out|output|output_layer|proj_out"
_BY_TOKEN = re.compile(rf"(.+\.)?({_EMBEDDING}|{_HEAD})\.(weight|bias)")


@dataclass(frozen=True)
class Renumbering:
    """What each row of the new embeddings is made from."""

    kept: Sequence[int]  # old ids, ascending, for the first rows
    pieces: Ragged  # for each of the next rows, the old ids whose mean it is
    rows: int  # in all. The rest are padding, and get the mean of all that were kept.


class Checkpoint:
    def __init__(self, name: str, beside: Finder, rows: int, other_sizes: Collection[int]) -> None:
        """Refuses what it could not rewrite. A layer may have an axis of `other_sizes`."""
        self.rows = rows
        self._index = {} if beside(SINGLE) else read_json(beside(INDEX))
        if not (self._index or beside(SINGLE)):
            pickle = next(filter(beside, PICKLES), None)
            raise UsageError(
                f"{name} keeps its weights in {pickle}, a pickle, which could run code. Load it "
                "in transformers and call save_pretrained, which writes safetensors."
                if pickle
                else f"{name} has no {SINGLE}. Name a whole model's folder."
            )
        with reading(beside(INDEX) or INDEX):
            listed = checked(dict[str, str], self._index["weight_map"]) if self._index else {}
        self._files = {}
        for file in sorted(set(listed.values())) or [SINGLE]:
            if not (re.fullmatch(r"[\w.-]+\.safetensors", file) and (path := beside(file))):
                raise DataError(f"{name} lacks {file}, which {INDEX} lists. Get a new copy of it.")
            self._files[file] = safetensors.read_header(path)
        tensors = {key: tensor for own, _ in self._files.values() for key, tensor in own.items()}
        self._by_token = {
            key: tensor
            for key, tensor in tensors.items()
            if _BY_TOKEN.fullmatch(key) and tensor.shape[:1] == (rows,) and tensor.size
        }
        for key, tensor in tensors.items():
            if key in self._by_token and tensor.dtype not in FLOATS:
                raise UsageError(
                    f"{key} is quantized, as {tensor.dtype}. Adapt the original model."
                )
            if key not in self._by_token and _seems_by_token(key, tensor, rows, other_sizes):
                raise UsageError(
                    f"{name} cannot be adapted: {key} has the shape {list(tensor.shape)}, so it "
                    "seems to depend on the vocabulary, but it is no known embedding or head of "
                    f"{rows:,} rows."
                )
        if not self._by_token:
            raise DataError(f"{name} has no embedding of the {rows:,} rows that its config states.")
        self.parameters = sum(math.prod(tensor.shape) for tensor in tensors.values())
        self.parameters_per_row = sum(math.prod(t.shape[1:]) for t in self._by_token.values())

    def write(self, folder: str, renumbering: Renumbering) -> None:
        total = 0
        for file, (tensors, metadata) in self._files.items():
            new = {key: self._resized(key, old, renumbering.rows) for key, old in tensors.items()}
            data = (
                block
                for key, old in tensors.items()
                for block in (_rows(old, renumbering) if key in self._by_token else old.blocks())
            )
            safetensors.write(storage.join(folder, file), new, metadata, data)
            total += sum(tensor.size for tensor in new.values())
        if self._index:
            metadata = (self._index.get("metadata") or {}) | {"total_size": total}
            if "total_parameters" in metadata:
                more = (renumbering.rows - self.rows) * self.parameters_per_row
                metadata["total_parameters"] += more
            index = side_files.dumps(self._index | {"metadata": metadata})
            storage.write(storage.join(folder, INDEX), index)

    def _resized(self, key: str, tensor: Tensor, rows: int) -> Tensor:
        if key not in self._by_token:
            return tensor
        return replace(
            tensor, shape=(rows, *tensor.shape[1:]), size=tensor.size // self.rows * rows
        )


def _seems_by_token(key: str, tensor: Tensor, rows: int, other_sizes: Collection[int]) -> bool:
    """A second table may have a few rows more or fewer, as in Llama 3.2 Vision and Gemma 3n."""
    if re.search(r"\.\d+\.", key):  # in a layer, where sizes often meet by chance
        return rows in tensor.shape and rows not in other_sizes
    near = (size for size in tensor.shape if abs(size - rows) <= rows / 50)
    return any(size == rows or size not in other_sizes for size in near)


def _rows(tensor: Tensor, renumbering: Renumbering) -> Iterator[bytes]:
    """Kept rows bit for bit; then the mean of each new token's pieces (Gee and others, 2022)."""
    kept, pieces = np.array(renumbering.kept), renumbering.pieces
    width = math.prod(tensor.shape[1:])
    owners = np.repeat(np.arange(len(pieces)), pieces.lengths)
    sums, total, first = np.zeros((len(pieces), width), np.float32), np.zeros(width), 0
    for block in tensor.rows():
        stop = first + len(block)
        own = block[kept[(first <= kept) & (kept < stop)] - first]
        total += tensor.as_floats(own).sum(0, np.float64)
        yield own.tobytes()
        here = (first <= pieces.flat) & (pieces.flat < stop)
        np.add.at(sums, owners[here], tensor.as_floats(block[pieces.flat[here] - first]))
        first = stop
    # A row of zeros would score 0, and could be sampled. Some tokenizers have ids without a row.
    copied = int((kept < first).sum())
    mean = tensor.as_stored(total / copied).tobytes()
    yield mean * (len(kept) - copied)
    found = np.bincount(owners[pieces.flat < first], minlength=len(pieces))
    for summed, number in zip(sums, found.tolist(), strict=True):
        yield tensor.as_stored(summed / number).tobytes() if number else mean
    yield mean * (renumbering.rows - len(kept) - len(pieces))
