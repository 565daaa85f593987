"""SentencePiece's .model files, which `sentencepiece` runs."""

import re

from tokenflow.encoding.foreign import failures_of, sentencepiece
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.spec import Foreign, TokenizerSpec

NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")


def read(source: bytes) -> TokenizerSpec:
    with failures_of("sentencepiece"):
        model = sentencepiece.load(source)
        pieces = model.id_to_piece(list(range(model.get_piece_size())))
        special = {
            id: AddedToken(text, id)
            for id, text in enumerate(pieces)
            if model.is_control(id) or model.is_unknown(id)
        }
    tokens = (b"" if id in special else piece_bytes(text) for id, text in enumerate(pieces))
    bos, eos = (pieces[id] if id >= 0 else None for id in (model.bos_id(), model.eos_id()))
    return TokenizerSpec(
        Vocabulary(tuple(tokens), added=tuple(special.values())),
        Splitting(pattern="none"),
        algorithm="sentencepiece",
        encoder="sentencepiece",
        bos_token=bos,
        eos_token=eos,
        foreign=Foreign(source, "a SentencePiece model", model.unk_id(), len(special)),
    )


def piece_bytes(piece: str) -> bytes:
    """What a piece in SentencePiece's notation stands for."""
    if re.fullmatch("<0x[0-9A-F]{2}>", piece):
        return bytes.fromhex(piece[3:5])
    return piece.replace("▁", " ").encode()
