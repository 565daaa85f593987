"""The models of tokenizer.json that the kernels can run. Each is a module named for its type."""

from importlib import import_module
from typing import Protocol

from tokenflow.interchange.common import Json
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import AddedToken

# The type of model that gives the same ids as each encoder.
TYPES = {
    "merges": "BPE",
    "wordpiece": "WordPiece",
    "longest": "WordPiece",
    "viterbi": "Unigram",
    "fewest": "Unigram",
}


class Model(Protocol):
    def read(self, document: Json, added: tuple[AddedToken, ...]) -> Tokenizer:
        """The tokenizer in a whole tokenizer.json. Raises Lacking to leave it to `tokenizers`."""

    def write(self, tokenizer: Tokenizer) -> Json:
        """The model, normalizer, pre-tokenizer and decoder. Raises Inexact to refuse."""


def named(type: str) -> Model:
    return import_module(f"{__name__}.{type.lower()}")
