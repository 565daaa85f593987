"""Train tokenizers and write token shards, on Apache Beam."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokenflow import compat  # noqa: F401
from tokenflow.errors import DataError, TokenflowError, UsageError

if TYPE_CHECKING:
    from tokenflow.counts import ChunkCounts
    from tokenflow.loader import Loader
    from tokenflow.pipelines.adapt import adapt
    from tokenflow.pipelines.compare import compare
    from tokenflow.pipelines.count import count
    from tokenflow.pipelines.encode import encode
    from tokenflow.pipelines.run import run
    from tokenflow.pipelines.train import train
    from tokenflow.pipelines.verify import verify
    from tokenflow.ragged import Ragged
    from tokenflow.shards.manifest import Manifest
    from tokenflow.shards.reader import open_shards
    from tokenflow.sources import Text
    from tokenflow.storage.versions import __version__ as __version__
    from tokenflow.tokenizer import Tokenizer

__all__ = [
    "ChunkCounts",
    "DataError",
    "Loader",
    "Manifest",
    "Ragged",
    "Text",
    "TokenflowError",
    "Tokenizer",
    "UsageError",
    "adapt",
    "compare",
    "count",
    "encode",
    "open_shards",
    "run",
    "train",
    "verify",
]

# Loaded on first use, so that importing tokenflow costs neither Beam nor Numba.
_HOMES = {
    "__version__": "storage.versions",
    "ChunkCounts": "counts",
    "Loader": "loader",
    "Manifest": "shards.manifest",
    "Ragged": "ragged",
    "Text": "sources",
    "Tokenizer": "tokenizer",
    "adapt": "pipelines.adapt",
    "compare": "pipelines.compare",
    "count": "pipelines.count",
    "encode": "pipelines.encode",
    "open_shards": "shards.reader",
    "run": "pipelines.run",
    "train": "pipelines.train",
    "verify": "pipelines.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenflow' has no attribute {name!r}")
    return getattr(import_module(f"tokenflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
