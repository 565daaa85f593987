"""SentencePiece's .model files, which `sentencepiece` runs."""

from functools import cached_property
from typing import Any

from tokenflow.interchange.foreign import Delegated, Spans, failures_of, piece_bytes
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import AddedToken, Vocabulary

NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")


class ThroughSentencePiece(Delegated):
    @classmethod
    def of(cls, source: bytes) -> Tokenizer:
        with failures_of("sentencepiece"):
            engine = _engine(source)
            pieces = engine.id_to_piece(list(range(engine.get_piece_size())))
            special = {
                id: AddedToken(text, id)
                for id, text in enumerate(pieces)
                if engine.is_control(id) or engine.is_unknown(id)
            }
        tokens = (b"" if id in special else piece_bytes(text) for id, text in enumerate(pieces))
        bos, eos = (pieces[id] if id >= 0 else None for id in (engine.bos_id(), engine.eos_id()))
        return cls(
            Vocabulary(tuple(tokens), added=tuple(special.values())),
            Splitting(pattern="none"),
            algorithm="sentencepiece",
            encoder="sentencepiece",
            bos_token=bos,
            eos_token=eos,
            source=source,
            lacking="a SentencePiece model",
            unknown=engine.unk_id(),
            own_added=len(special),
        )

    @property
    def _cut_first(self) -> tuple[AddedToken, ...]:
        return self.vocabulary.added

    def _encode_texts(self, texts: list[str], allowed: frozenset[str]) -> Ragged:
        return Ragged.from_lists(map(self._engine.encode, texts))

    def _spans(self, text: str, allowed: frozenset[str]) -> tuple[list[int], Spans]:
        found = self._engine.encode(text, out_type="offset_mapping")
        return found["ids"], found["offsets"]

    def _decode_ids(self, ids: list[int]) -> str:
        return self._engine.decode(ids)

    @cached_property
    def _engine(self) -> Any:
        return _engine(self.source)


def _engine(source: bytes) -> Any:
    import sentencepiece

    engine = sentencepiece.SentencePieceProcessor()
    engine.load_from_serialized_proto(source)
    return engine
