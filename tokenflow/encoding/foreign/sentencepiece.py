"""A SentencePiece .model file, which `sentencepiece` decodes."""

from functools import cached_property
from typing import Any

from tokenflow.encoding.foreign import ForeignEngine, Spans
from tokenflow.ragged import Ragged
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.pieces import Unigram, spaced


class SentencePieceEngine(ForeignEngine):
    @property
    def _cut_first(self) -> tuple[AddedToken, ...]:
        return self._added

    @property
    def _strangers(self) -> tuple[AddedToken, ...]:
        # The unknown token stays among its neighbors, or the space after it would be dropped.
        return tuple(token for token in self._added if token.id != self._file.unknown)

    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged:
        if self._unigram:
            # Its sums are rounded as they grow, so a word's ids depend on all the text before it.
            plain = (spaced(self._processor.normalize(text)) for text in texts)
            return self._unigram(Ragged.from_bytes(plain))[0]
        return Ragged.from_lists(map(self._processor.encode, texts))

    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]:
        found = self._processor.encode(text, out_type="offset_mapping")
        return found["ids"], found["offsets"]

    def _decode_ids(self, ids: list[int]) -> str:
        return self._processor.decode(ids)

    @cached_property
    def _unigram(self) -> Any:
        from tokenflow.encoding.pieces import unigram

        return unigram.build(model) if isinstance(model := self._file.native, Unigram) else None

    @cached_property
    def _processor(self) -> Any:
        return load(self._file.source)


def load(source: bytes) -> Any:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor()
    processor.load_from_serialized_proto(source)
    return processor
