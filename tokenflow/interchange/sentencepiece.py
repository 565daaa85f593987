"""SentencePiece's .model files."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from tokenflow.encoding.foreign import failures_of, sentencepiece
from tokenflow.interchange.added_tokens import read_added, write_added
from tokenflow.interchange.character_level import (
    UNKNOWN_PENALTY,
    character_bpe,
    piece_bytes,
    write_bpe,
)
from tokenflow.interchange.common import Inexact, Json, Lacking
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.pieces import CharacterBpe, Pieces, Prefix, Unigram, spaced
from tokenflow.vocabulary.spec import Foreign, TokenizerSpec

NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model")

# The numbers in sentencepiece_model.proto: of fields, kinds of piece and kinds of model.
_PIECE, _TRAINER, _NORMALIZER = 1, 2, 3
_SCORE, _KIND = 2, 3
_MODEL, _SUFFIXES = 3, 24
_CHARSMAP, _PREFIXES, _SQUEEZES, _ESCAPES = 2, 3, 4, 5
_NORMAL, _USER_DEFINED, _UNUSED, _BYTE = 1, 4, 5, 6
_UNIGRAM, _BPE = 1, 2

_LARGEST_SCORE = 1e20  # so that no sum overflows in 32 bits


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
    file = Foreign(source, "", model.unk_id(), len(special))
    try:
        file = replace(file, native=_native(source, pieces, model.unk_id()))
    except Lacking as lacking:
        file = replace(file, lacking=str(lacking))
    return TokenizerSpec(
        Vocabulary(tuple(tokens), added=tuple(special.values())),
        Splitting(pattern="none"),
        algorithm="sentencepiece",
        encoder="sentencepiece",
        bos_token=bos,
        eos_token=eos,
        foreign=file,
    )


def as_tokenizer_json(file: Foreign, added: tuple[AddedToken, ...]) -> Json:
    """The document that gives the same ids. Raises Inexact if there is none."""
    library = sentencepiece.load(file.source)
    texts = library.id_to_piece(list(range(library.get_piece_size())))
    model = file.native
    if not isinstance(model, CharacterBpe):
        raise Inexact(
            "Hugging Face has no model that normalizes and adds up scores as this SentencePiece "
            "file does. Use the model's own tokenizer.json"
        )
    if model.frozen and model.prefix == "always":
        raise Inexact(f"Hugging Face would put a space after the piece {model.frozen[0].text!r}")
    if any(len(token.text) == 1 for token in added[: file.own_added]):
        raise Inexact("Hugging Face would find its control character in ordinary text")
    added = (*model.frozen, *added)
    document = {"version": "1.0", "added_tokens": list(map(write_added, added))}
    document |= write_bpe(model, texts, library.unk_id())
    if read_added(document) != added:
        raise Inexact("Hugging Face would renumber the added tokens. Give them the next ids")
    return document


def merges_by_score(scores: dict[str, float]) -> list[list[str]]:
    """SentencePiece joins the pair that spells the best piece. A list of all pairs does the same.

    Of equal scores it takes the leftmost. A list can do that where all the runs of one character
    tie: they grow from the left, so the leftmost pair is the longest.
    """
    pairs = {
        text: [
            [text[:at], text[at:]]
            for at in reversed(range(1, len(text)))
            if text[:at] in scores and text[at:] in scores
        ]
        for text in scores
    }
    made = sorted(filter(pairs.get, pairs), key=lambda text: (-scores[text], -len(text)))
    for _, group in groupby(made, scores.get):
        if len(tied := list(group)) == 1:
            continue
        if tied != [text for text in made if not text.strip(tied[0][0])]:
            raise Lacking(f"equal scores for {tied[0]!r} and {tied[-1]!r}, so no order of merges")
    return [pair for text in made for pair in pairs[text]]


def _native(source: bytes, texts: list[str], unknown: int) -> Pieces:
    parts = list(_fields(source))
    trainer, normalizer = (
        dict(_fields(b"".join(value for number, value in parts if number == wanted)))
        for wanted in (_TRAINER, _NORMALIZER)
    )
    pieces = [dict(_fields(value)) for number, value in parts if number == _PIECE]
    kinds = [piece.get(_KIND, _NORMAL) for piece in pieces]
    scores = [piece.get(_SCORE, 0.0) for piece in pieces]
    normal = {texts[id]: scores[id] for id, kind in enumerate(kinds) if kind == _NORMAL}
    if not normal or not normalizer.get(_ESCAPES, True) or " " in "".join(texts):
        raise Lacking("spaces that are not written as ▁")
    if trainer.get(_MODEL, _UNIGRAM) == _UNIGRAM and {*kinds}.isdisjoint([_USER_DEFINED, _BYTE]):
        if not max(map(abs, scores)) < _LARGEST_SCORE:
            raise Lacking("scores of such sizes")
        spellings = Ragged.from_bytes(spaced(text) if text in normal else b"" for text in texts)
        sums = np.array([*scores, min(normal.values()) - UNKNOWN_PENALTY], np.float32)
        return Unigram(spellings, sums, unknown)
    if trainer.get(_MODEL) != _BPE or _UNUSED in kinds or {*"".join(normal)} - normal.keys():
        raise Lacking("this kind of SentencePiece model")
    if normalizer.get(_CHARSMAP) or normalizer.get(_SQUEEZES, True) or trainer.get(_SUFFIXES):
        raise Lacking("its normalizer")
    frozen = tuple(
        AddedToken(texts[id], id, special=False, normalized=True)
        for id, kind in enumerate(kinds)
        if kind == _USER_DEFINED
    )
    vocab = {
        texts[id]: id for id, kind in enumerate(kinds) if kind in (_NORMAL, _USER_DEFINED, _BYTE)
    }
    prefix: Prefix = "always" if normalizer.get(_PREFIXES, True) else "never"
    return replace(character_bpe(vocab, merges_by_score(normal), prefix), frozen=frozen)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number and value. The library's own reader needs a newer protobuf than Beam."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        value: Any
        if tag & 7 == 5:
            [value], at = struct.unpack_from("<f", message, at), at + 4
        elif tag & 7 in (0, 2):
            value, at = _varint(message, at)
        else:
            raise Lacking("a field of its file")
        if tag & 7 == 2:
            value, at = message[at : at + value], at + value
        yield tag >> 3, value


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1
