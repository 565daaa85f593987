"""A SentencePiece .model file, run by `sentencepiece`."""

from functools import cached_property
from typing import Any

from tokenflow.encoding.foreign import ForeignEngine, Spans
from tokenflow.ragged import Ragged
from tokenflow.vocabulary import AddedToken


class SentencePieceEngine(ForeignEngine):
    @property
    def _cut_first(self) -> tuple[AddedToken, ...]:
        return self._added

    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged:
        return Ragged.from_lists(map(self._processor.encode, texts))

    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]:
        found = self._processor.encode(text, out_type="offset_mapping")
        return found["ids"], found["offsets"]

    def _decode_ids(self, ids: list[int]) -> str:
        return self._processor.decode(ids)

    @cached_property
    def _processor(self) -> Any:
        return load(self._file.source)


def load(source: bytes) -> Any:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor()
    processor.load_from_serialized_proto(source)
    return processor
