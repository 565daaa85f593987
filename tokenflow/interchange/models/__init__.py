"""The models of tokenizer.json that the kernels can run. Each is a module named for its type."""

from importlib import import_module
from typing import Protocol

from tokenflow.interchange.common import Json
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import TokenizerSpec

# The type of model that gives the same ids as each encoder.
TYPES = {
    "merges": "BPE",
    "wordpiece": "WordPiece",
    "longest": "WordPiece",
    "viterbi": "Unigram",
    "fewest": "Unigram",
}


class Model(Protocol):
    def read(self, document: Json, added: tuple[AddedToken, ...]) -> TokenizerSpec:
        """The tokenizer in a whole tokenizer.json. Raises Lacking to leave it to `tokenizers`."""

    def write(self, spec: TokenizerSpec) -> Json:
        """The model, normalizer, pre-tokenizer and decoder. Raises Inexact to refuse."""


def named(type: str) -> Model:
    return import_module(f"{__name__}.{type.lower()}")
