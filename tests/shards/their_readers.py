"""Print, as JSON, what another project's own reader finds in a folder of shards.

Run as a script, with those projects on the path. The readers need only NumPy, so PyTorch and the
training code that their packages import are replaced by stand-ins.
"""

import importlib.machinery
import json
import os
import sys
import types
from itertools import pairwise
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np


class Tensor(np.ndarray):
    def max(self, dim, keepdim):
        return np.asarray(self).max(dim, keepdims=keepdim), None


def stand_in(*names, **attributes):
    for name in names:
        sys.modules[name] = MagicMock(
            __spec__=importlib.machinery.ModuleSpec(name, None), **attributes
        )


def bare_packages(*names):
    """Let their modules be imported without running their `__init__.py`."""
    root = Path(os.environ["PYTHONPATH"])
    for name in names:
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(Path(root, *name.split(".")))]


def megatron(folder, dtype, ending=""):
    bare_packages("megatron", "megatron.core", "megatron.core.datasets")
    stand_in("megatron.core.utils")
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    found = []
    for path in sorted(folder.glob(f"train-?????{ending}.bin")):
        dataset = IndexedDataset(str(path.with_suffix("")))
        assert dataset.document_indices.tolist() == list(range(len(dataset) + 1))
        found += [dataset[number].tolist() for number in range(len(dataset))]
    return found


def neox(folder, dtype):
    """GPT-NeoX is not a package. It reads its ids and its labels as Megatron does."""
    return list(zip(megatron(folder, dtype), megatron(folder, dtype, ".label"), strict=True))


def bridge(folder, dtype):
    """Each sequence that its collator gives: the inputs, and the labels or else -100."""
    bare_packages("megatron", "megatron.core", "megatron.bridge", "megatron.bridge.data")
    bare_packages("megatron.bridge.data.datasets", "megatron.bridge.data.packing")
    unused = "data.datasets.utils data.packing.in_batch data.sft_processing data.token_utils"
    unused += " training.tokenizers.tokenizer utils.safe_pickle"
    stand_in("datasets", *(f"megatron.bridge.{name}" for name in unused.split()))
    from megatron.bridge.data.packing.parquet import GPTSFTPackedParquetDataset

    tokenizer = types.SimpleNamespace(eos_id=256)
    rows = GPTSFTPackedParquetDataset(
        str(folder / "train"),
        tokenizer,
        max_seq_length=200,
        prompt_template="{input} {output}",
        truncation_field="input",
        label_key="output",
    )
    batch = rows.collate_fn([rows[number] for number in range(len(rows))])
    labels = np.where(batch["loss_mask"], batch["labels"], -100)
    return [
        (batch["tokens"][row, start:stop].tolist(), labels[row, start:stop].tolist())
        for row, size in enumerate(batch["token_count"])
        for start, stop in pairwise(batch["cu_seqlens_q"][row].tolist())
        if start < size
    ]


def datatrove(folder, dtype):
    from datatrove.utils.dataset import DatatroveFolderDataset

    width = np.dtype(dtype).itemsize
    rows = DatatroveFolderDataset(
        str(folder / "train"), 31, token_size=width, return_positions=True
    )
    return [{name: row.tolist() for name, row in rows[n].items()} for n in range(len(rows))]


def olmo_utils():
    bare_packages("olmo_core", "olmo_core.data")
    stand_in("olmo_core.utils", "olmo_core.data.types")
    stand_in(
        "olmo_core.io", is_url=lambda path: False, resource_path=lambda *path, **_: Path(*path)
    )
    sys.modules["olmo_core.io"].get_file_size = lambda path: Path(path).stat().st_size
    sys.modules["olmo_core.io"].get_bytes_range = lambda path, at, n: path.read_bytes()[at:][:n]
    return importlib.import_module("olmo_core.data.utils")


def olmo_chats(folder, dtype):
    utils = olmo_utils()
    return [
        [
            utils.load_array_slice(path, *span, np.dtype(dtype).type).tolist(),
            utils.load_array_slice(path.with_suffix(".mask"), *span, np.bool_).tolist(),
        ]
        for path in sorted(folder.glob("train/*.npy"))
        for span in utils.iter_document_indices(path, use_array_if_local=False, eos_token_id=256)
    ]


def olmo(folder, dtype):
    iter_document_indices, found = olmo_utils().iter_document_indices, []
    for path in sorted(folder.glob("train/*.npy")):
        listed = list(iter_document_indices(path, dtype=np.dtype(dtype).type))
        assert listed == list(iter_document_indices(path, eos_token_id=256, dtype=dtype))
        found += [np.fromfile(path, dtype)[start:end].tolist() for start, end in listed]
    return found


if __name__ == "__main__":
    stand_in("torch.nn", "torch.nn.functional")
    stand_in("torch.utils", "torch.utils.data", Dataset=object)
    stand_in(
        "torch",
        **{"Tensor": np.ndarray, "int": np.int32, "long": np.int64, "utils.data.Dataset": object},
        as_tensor=np.asarray,
        tensor=np.array,
        **dict.fromkeys(["LongTensor", "BoolTensor"], np.array),
        IntTensor=lambda values: np.array(values).view(Tensor),
        ones=np.ones,
        cat=np.concatenate,
        cumsum=lambda values, dim: np.cumsum(values, dim),
    )
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])))
