"""tiktoken's rank files: a token in base64 and its rank, which is also its id, on each line."""

import json
import re
from base64 import b64encode
from binascii import a2b_base64
from dataclasses import replace

import numpy as np

from tokenflow.errors import UsageError
from tokenflow.interchange import portable
from tokenflow.interchange.common import (
    Id,
    Inexact,
    Source,
    check_plain,
    checked,
    damaged,
    ids_by_token,
    read_json,
    reading,
)
from tokenflow.interchange.models.bpe import check_all_may_be_whole
from tokenflow.ragged import Array, Ragged, read_only
from tokenflow.settings.base import MAX_IDS
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.spec import TokenizerSpec
from tokenflow.vocabulary.tokens import by_id

NAME = "tokenizer.tiktoken"
_CL100K, _LLAMA3 = ("cl100k", "<|endoftext|>=100257"), ("llama3", "<|end_of_text|>=128001")
ARGUMENTS = ".json"  # added to the file's name: what tiktoken.Encoding takes besides the ranks
_DIGIT = "[A-Za-z0-9+/]"
_BASE64 = f"(?:{_DIGIT * 4})*{_DIGIT * 2}(?:==|{_DIGIT}=|{_DIGIT * 2})"
# Whisper's file has an empty token, which it writes as =.
LINE = re.compile(rf"\s*({_BASE64}|=)\s+(\d{{1,9}})\s*".encode())


class NoPattern(UsageError):
    """The file cannot be used without one."""


def load(file: Source) -> TokenizerSpec:
    place, splitting = file.path, file.splitting
    tokens = parse(file.data, place)
    added: tuple[AddedToken, ...] = ()
    if path := file.beside(file.name + ARGUMENTS):
        arguments = read_json(path)
        with reading(path):
            splitting = splitting or Splitting(pattern=arguments["pat_str"])
            special = checked(dict[str, Id], arguments["special_tokens"])
            added = tuple(AddedToken(text, id) for text, id in special.items())
    if splitting is None:
        pattern, marker = _LLAMA3 if len(tokens) == 128_000 else _CL100K
        raise NoPattern(
            f"{place} is a rank file, which names no split pattern or special tokens. Give them, "
            f"as in: --pattern {pattern} --special-token '{marker}'"
        )
    with reading(place):
        return build(tokens, added, splitting)


def build(
    tokens: tuple[bytes, ...], added: tuple[AddedToken, ...], splitting: Splitting
) -> TokenizerSpec:
    """The tokenizer that encodes as tiktoken does, with each token's id for its rank."""
    plain = Vocabulary(tokens, added=added)
    merges = merges_of(plain)
    unmade = np.array([len(token) > 1 for token in tokens])
    unmade[merges[:, 2]] = False
    whole = tuple(np.flatnonzero(unmade).tolist())
    return TokenizerSpec(replace(plain, merges=merges, whole=whole), splitting)


def parse(data: bytes, place: str) -> tuple[bytes, ...]:
    ranks: dict[bytes, int] = {}
    tokens: dict[int, bytes] = {}
    for number, line in enumerate(data.splitlines(), 1):
        if not (fields := LINE.fullmatch(line)):
            if line.strip():
                raise damaged(place, number, "it should hold a token in base64 and its rank")
            continue
        token, rank = a2b_base64(fields[1]), int(fields[2])
        if rank >= MAX_IDS:
            raise damaged(place, number, f"ranks must be below {MAX_IDS:,}")
        if token in ranks or rank in tokens:
            raise damaged(place, number, "its token or its rank is listed twice")
        ranks[token], tokens[rank] = rank, token
    return by_id(tokens)


def merges_of(vocabulary: Vocabulary) -> Array:
    """The merges that act as tiktoken does, which joins the pair that spells the lowest rank.

    Within a token's span, the steps are the same in any context. So only one pair can ever form
    it: the two tokens that shorter merges leave of its bytes. If they leave more, none can.
    """
    from tokenflow.encoding.encoders.merges import replaying

    tokens = Ragged.from_bytes(vocabulary.tokens)
    lengths, nothing = tokens.lengths, len(tokens)
    merges = np.full((len(tokens), 3), nothing)  # a row for each rank, most of them idle at first
    for length in np.flatnonzero(np.bincount(lengths[lengths > 1])):
        ids = np.flatnonzero(lengths == length)
        parts = replaying(read_only(merges), vocabulary.byte_ids)(tokens.take(ids))
        pairs = np.flatnonzero(parts.lengths == 2)
        rows = np.column_stack([parts.take(pairs).values.reshape(-1, 2), ids[pairs]])
        # The parts of a token that holds a missing byte do not add up to it.
        rows = rows[lengths[rows[:, :2]].sum(axis=1) == length]
        merges[rows[:, 2]] = rows
    return merges[merges[:, 2] != nothing]


def files(spec: TokenizerSpec, force: bool) -> dict[str, bytes]:
    vocabulary = spec.vocabulary
    check_plain(spec, force)
    ranks = ids_by_token(vocabulary.tokens)
    if (vocabulary.byte_ids < 0).any():
        raise Inexact("it lacks tokens for some bytes, on which tiktoken would crash")
    if (np.diff(vocabulary.merges[:, 2]) < 0).any():
        raise Inexact("its ids are not in the order of its merges")
    own = set(zip(*vocabulary.merges.T.tolist(), strict=True))
    for merge in merges_of(vocabulary).tolist():
        if tuple(merge) not in own:
            raise Inexact(f"tiktoken would join {merge[0]} and {merge[1]}, which no merge does")
    check_all_may_be_whole(vocabulary)
    arguments = {
        "pat_str": portable.covering(spec.splitting.pattern, force),
        "special_tokens": spec.special_tokens,
    }
    return {
        NAME + ARGUMENTS: json.dumps(arguments, indent=2).encode() + b"\n",
        NAME: b"".join(b"%s %d\n" % (b64encode(token), rank) for token, rank in ranks.items()),
    }
