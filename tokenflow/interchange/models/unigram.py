"""Byte-level Unigram. With equal scores it encodes by fewest tokens."""

from dataclasses import replace

import numpy as np

from tokenflow.interchange import byte_level
from tokenflow.interchange.common import Inexact, Json, Lacking, checked
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.lattice import rounded
from tokenflow.vocabulary.spec import TokenizerSpec

NEVER = -1e9  # the score of an id that ordinary text must not get


def read(document: Json, added: tuple[AddedToken, ...]) -> TokenizerSpec:
    splitting = byte_level.read_splitting(document)
    pieces = checked(list[tuple[str, float]], document["model"]["vocab"])
    vocab = {text: id for id, (text, score) in enumerate(pieces) if score != NEVER}
    if len(vocab) != sum(score != NEVER for _, score in pieces):
        raise Lacking("a piece that is listed twice")
    vocabulary = byte_level.with_added(Vocabulary(byte_level.read_tokens(vocab, added)), added)
    if (vocabulary.byte_ids < 0).any():
        raise Lacking("an unknown token")
    scores = tuple(score for _, score in pieces[: len(vocabulary.tokens)])
    used = {score for score, token in zip(scores, vocabulary.tokens, strict=True) if token}
    if not _are_exact(*used):
        raise Lacking("Hugging Face's own rounding of scores")
    if used == {-1}:
        return TokenizerSpec(vocabulary, splitting, "unigram", "fewest")
    return TokenizerSpec(replace(vocabulary, scores=scores), splitting, "unigram", "viterbi")


def write(spec: TokenizerSpec) -> Json:
    vocabulary = spec.vocabulary
    components = byte_level.write_splitting(spec.splitting)
    check_plain_pieces(vocabulary)
    if vocabulary.continuing:
        raise Inexact("its continuation pieces spell the same bytes as other tokens")
    if vocabulary.whole and spec.encoder == "viterbi":
        raise Inexact("it has tokens that stand for whole chunks, whatever their scores")
    scores = vocabulary.scores if spec.encoder == "viterbi" else [-1.0] * vocabulary.size
    if not _are_exact(*scores):
        raise Inexact("Hugging Face would round its scores, and so break ties another way")
    # A space is not in the byte-level alphabet, so no text matches the name of an unused id.
    pieces = [(f"<unused {id}>", NEVER) for id in range(vocabulary.size)]
    for text, id in byte_level.write_vocab(vocabulary).items():
        is_token = id < len(vocabulary.tokens) and vocabulary.tokens[id]
        pieces[id] = text, scores[id] if is_token else NEVER
    model = {"type": "Unigram", "unk_id": None, "vocab": pieces, "byte_fallback": False}
    return components | {"model": model}


def check_plain_pieces(vocabulary: Vocabulary) -> None:
    if vocabulary.stop_list:
        raise Inexact("it has a stop list, whose tokens stand only for whole chunks")
    if (vocabulary.byte_ids < 0).any():
        raise Inexact("it lacks some bytes, which this model cannot drop")


def _are_exact(*scores: float) -> bool:
    """Hugging Face's JSON parser can be off in the last bit of a number with many digits."""
    values = np.array(scores)
    short = (rounded(values) == values) & (np.abs(values) < 1000)
    return bool((short | (values == NEVER)).all())
