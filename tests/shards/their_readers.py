"""Print, as JSON, what another project's own reader finds in a folder of shards.

Run as a script, with those projects on the path. The readers need only NumPy, so PyTorch and the
training code that their packages import are replaced by stand-ins.
"""

import importlib.machinery
import importlib.util
import json
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np


def stand_in(*names, **attributes):
    for name in names:
        sys.modules[name] = MagicMock(
            __spec__=importlib.machinery.ModuleSpec(name, None), **attributes
        )


def bare_packages(*names):
    """Let their modules be imported without running their `__init__.py`."""
    [root] = importlib.util.find_spec(names[0]).submodule_search_locations
    for name in names:
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(Path(root, *name.split(".")[1:]))]


def megatron(folder, dtype):
    bare_packages("megatron", "megatron.core", "megatron.core.datasets")
    stand_in("megatron.core.utils")
    from megatron.core.datasets.indexed_dataset import IndexedDataset

    found = []
    for path in sorted(folder.glob("train-*.bin")):
        dataset = IndexedDataset(str(path.with_suffix("")))
        assert dataset.document_indices.tolist() == list(range(len(dataset) + 1))
        found += [dataset[number].tolist() for number in range(len(dataset))]
    return found


def datatrove(folder, dtype):
    from datatrove.utils.dataset import DatatroveFolderDataset

    width = np.dtype(dtype).itemsize
    rows = DatatroveFolderDataset(
        str(folder / "train"), 31, token_size=width, return_positions=True
    )
    return [{name: row.tolist() for name, row in rows[n].items()} for n in range(len(rows))]


def olmo(folder, dtype):
    bare_packages("olmo_core", "olmo_core.data")
    stand_in("olmo_core.utils", "olmo_core.data.types")
    stand_in(
        "olmo_core.io", is_url=lambda path: False, resource_path=lambda *path, **_: Path(*path)
    )
    sys.modules["olmo_core.io"].get_file_size = lambda path: Path(path).stat().st_size
    from olmo_core.data.utils import iter_document_indices

    found = []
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
        ones=np.ones,
        cat=np.concatenate,
        cumsum=lambda values, dim: np.cumsum(values, dim),
    )
    reader = {"megatron": megatron, "datatrove": datatrove, "olmo": olmo}[sys.argv[1]]
    print(json.dumps(reader(Path(sys.argv[2]), sys.argv[3])))
