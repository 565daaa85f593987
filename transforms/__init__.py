"""Beam transforms for your own pipelines. docs/transforms.md shows each at work."""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokenflow.transforms.count import CountChunks
    from tokenflow.transforms.encode import EncodeDocuments
    from tokenflow.transforms.read import Document, ReadDocuments
    from tokenflow.transforms.sample import TakeSample
    from tokenflow.transforms.train import TrainTokenizer
    from tokenflow.transforms.write import WriteShards

# Loaded on first use, so that a worker imports only what its job needs.
_HOMES = {
    "CountChunks": "count",
    "Document": "read",
    "EncodeDocuments": "encode",
    "ReadDocuments": "read",
    "TakeSample": "sample",
    "TrainTokenizer": "train",
    "WriteShards": "write",
}
__all__ = [
    "CountChunks",
    "Document",
    "EncodeDocuments",
    "ReadDocuments",
    "TakeSample",
    "TrainTokenizer",
    "WriteShards",
]

# Without its Google extras, Beam warns of BigQuery whenever it is imported.
logging.getLogger().addFilter(lambda record: "apitools not found" not in str(record.msg))

# These mend Beam itself, so they must come before the first step of a user's pipeline.
import_module("tokenflow.transforms.forks")
import_module("tokenflow.transforms.notebooks")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
