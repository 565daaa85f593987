"""Byte-level BPE."""

import numpy as np

from tokenflow.encoding import encoders
from tokenflow.interchange import byte_level
from tokenflow.interchange.common import Inexact, Json, Lacking
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import spell, unspell
from tokenflow.vocabulary.spec import TokenizerSpec


def read(document: Json, added: tuple[AddedToken, ...]) -> TokenizerSpec:
    model, splitting = document["model"], byte_level.read_splitting(document)
    for option in ("continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            raise Lacking(option)
    vocab = model["vocab"]
    merges: list[int] = []
    for merge in model["merges"]:
        left, right = merge.split(" ") if isinstance(merge, str) else merge
        merges += vocab[left], vocab[right], vocab[left + right]
    tokens = byte_level.read_tokens(vocab, added)
    whole = []
    if model.get("ignore_merges"):
        idle = {token.id for token in added if not _is_chunk(token.text, splitting)}
        whole = [id for id, token in enumerate(tokens) if token and id not in idle]
    vocabulary = Vocabulary(tokens, np.array(merges), whole=tuple(whole))
    for option in ("unk_token", "byte_fallback"):
        if model.get(option) and (vocabulary.byte_ids < 0).any():
            raise Lacking(option)
    return TokenizerSpec(byte_level.with_added(vocabulary, added), splitting)


def write(spec: TokenizerSpec) -> Json:
    vocabulary = spec.vocabulary
    components = byte_level.write_splitting(spec.splitting)
    vocab = byte_level.write_vocab(vocabulary)
    if ignore_merges := bool(vocabulary.whole or vocabulary.stop_list):
        check_all_may_be_whole(vocabulary)
        for text, id in spec.special_tokens.items():
            if not any(vocabulary.tokens[id : id + 1]) and _is_chunk(text, spec.splitting):
                raise Inexact(f"{text!r} would get its special id wherever a text spells it")
    spelled = list(map(spell, vocabulary.tokens))
    lefts, rights, _ = vocabulary.merges.T.tolist()
    merges = [(spelled[left], spelled[right]) for left, right in zip(lefts, rights, strict=True)]
    model = {"type": "BPE", "ignore_merges": ignore_merges, "vocab": vocab, "merges": merges}
    return components | {"model": model}


def _unreached(vocabulary: Vocabulary) -> set[int]:
    """The tokens that the merges do not make of their own bytes."""
    ids = encoders.build("merges", vocabulary)(Ragged.from_bytes(vocabulary.tokens))
    single = np.flatnonzero(ids.lengths == 1)
    reached = single[ids.values[ids.offsets[single]] == single]
    return {id for id, token in enumerate(vocabulary.tokens) if token} - set(reached.tolist())


def check_all_may_be_whole(vocabulary: Vocabulary) -> None:
    """Other tools take any chunk that is in the vocabulary whole, or none."""
    if ids := _unreached(vocabulary) - {*vocabulary.whole, *vocabulary.stop_list}:
        raise Inexact(
            f"token {min(ids)} would be used for a chunk that the merges encode otherwise"
        )


def check_merges_only(vocabulary: Vocabulary) -> None:
    if vocabulary.whole and (ids := _unreached(vocabulary) & set(vocabulary.whole)):
        raise Inexact(f"token {min(ids)} stands only for a whole chunk, and no merge makes it")


def _is_chunk(entry: str, splitting: Splitting) -> bool:
    """Whether `ignore_merges` could find this entry of the vocabulary in a text."""
    from tokenflow.chunks.split import split

    try:
        return sum(map(len, split(Ragged.from_bytes([unspell(entry)]), splitting))) == 1
    except UnicodeEncodeError:
        return False
