"""Lets the pickles of earlier releases open, though they name classes that are gone."""

import sys
from types import ModuleType
from typing import Any

_FORMER_TOKENIZERS = {
    "tokenflow.interchange.delegated": "ThroughTokenizers",
    "tokenflow.interchange.pieces": "ThroughSentencePiece",
    "tokenflow.interchange.models.bert": "Bert",
}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name != _FORMER_TOKENIZERS[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        from tokenflow.tokenizer import Tokenizer

        return Tokenizer


sys.modules.update({name: _StandIn(name) for name in _FORMER_TOKENIZERS})
