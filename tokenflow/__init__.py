"""Train tokenizers and write token shards, on Apache Beam."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokenflow.errors import DataError, TokenflowError, UsageError

if TYPE_CHECKING:
    from tokenflow.ragged import Ragged

__version__ = "0.1.0"
__all__ = ["DataError", "Ragged", "TokenflowError", "UsageError"]

# Loaded on first use, so that importing tokenflow costs neither Beam nor Numba.
_HOMES = {
    "ChunkCounts": "counts",
    "Manifest": "shards.manifest",
    "Ragged": "ragged",
    "Text": "sources",
    "Tokenizer": "tokenizer",
    "count": "pipelines.count",
    "encode": "pipelines.encode",
    "open_shards": "shards.reader",
    "train": "pipelines.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenflow' has no attribute {name!r}")
    return getattr(import_module(f"tokenflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
