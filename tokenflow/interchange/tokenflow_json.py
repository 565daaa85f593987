"""tokenflow.json, which holds a tokenizer whole, and the listing written beside it."""

import json
from base64 import b64decode, b64encode
from dataclasses import asdict, replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

from pydantic import Field

from tokenflow import storage
from tokenflow.console import printable
from tokenflow.interchange import tokenizer_json
from tokenflow.interchange.common import Id, parse_json, reading
from tokenflow.interchange.foreign import Delegated
from tokenflow.interchange.sentencepiece import ThroughSentencePiece
from tokenflow.settings.base import NonEmpty, Settings
from tokenflow.settings.encoding import Sampling
from tokenflow.settings.splitting import Splitting
from tokenflow.storage.versions import parse_versioned
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import spell, unspell

NAME, LISTING = "tokenflow.json", "vocabulary.txt"
FORMAT, VERSION = "tokenflow.tokenizer", 1


class _Common(Settings):
    bos_token: str | None = None
    eos_token: str | None = None
    added: tuple[AddedToken, ...] = ()


class _Foreign(_Common):
    """Another library's own file, and what has been added to it since."""

    library: Literal["tokenizers", "sentencepiece"]
    source: str  # in base64


class _Native(_Common):
    algorithm: NonEmpty
    encoder: str
    splitting: Splitting
    sampling: Sampling = Field(default_factory=Sampling)
    stop_list: tuple[Id, ...] = ()
    whole: tuple[Id, ...] = ()
    continuing: tuple[Id, ...] = ()
    tokens: list[str]  # in GPT-2's byte alphabet
    merges: list[Id] = Field(default_factory=list)  # left, right and merged ids, end to end
    scores: tuple[float, ...] = ()


# A job asks twice, for the fingerprint and for its copy, and each would take up to 0.1 s.
_DUMPED: WeakKeyDictionary[Tokenizer, bytes] = WeakKeyDictionary()


def save(tokenizer: Tokenizer, folder: str) -> None:
    storage.write(storage.join(folder, LISTING), listing(tokenizer).encode())
    storage.write(storage.join(folder, NAME), dumps(tokenizer))


def dumps(tokenizer: Tokenizer) -> bytes:
    """What is unset is left out, so that later settings will not change a file's fingerprint."""
    if tokenizer in _DUMPED:
        return _DUMPED[tokenizer]
    document = {"format": FORMAT, "version": VERSION} | _describe(tokenizer)
    lines = [
        f'"{key}": {json.dumps(value, ensure_ascii=False, separators=(",", ":"))}'
        for key, value in document.items()
        if value
    ]
    return _DUMPED.setdefault(tokenizer, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _describe(tokenizer: Tokenizer) -> dict[str, Any]:
    vocabulary = tokenizer.vocabulary
    markers = {"bos_token": tokenizer.bos_token, "eos_token": tokenizer.eos_token}
    if isinstance(tokenizer, Delegated):
        return {
            **markers,
            "added": [asdict(token) for token in tokenizer.later],
            "library": tokenizer.encoder,
            "source": b64encode(tokenizer.source).decode(),
        }
    return {
        "algorithm": tokenizer.algorithm,
        "encoder": tokenizer.encoder,
        "splitting": tokenizer.splitting.to_saved(),
        "sampling": tokenizer.sampling.to_saved(),
        **markers,
        "added": [asdict(token) for token in vocabulary.added],
        "stop_list": vocabulary.stop_list,
        "whole": vocabulary.whole,
        "continuing": vocabulary.continuing,
        "tokens": list(map(spell, vocabulary.tokens)),
        "merges": vocabulary.merges.ravel().tolist(),
        "scores": vocabulary.scores,
    }


def loads(data: bytes, place: str) -> Tokenizer:
    document = parse_versioned(data, FORMAT, VERSION, place)
    with reading(place):
        if "library" in document:
            tokenizer = _foreign(_Foreign.parse(document), place)
        else:
            tokenizer = _native(_Native.parse(document))
        for marker in filter(None, (tokenizer.bos_token, tokenizer.eos_token)):
            tokenizer.token_id(marker)
        return tokenizer


def _native(saved: _Native) -> Tokenizer:
    vocabulary = Vocabulary(
        tokens=tuple(map(unspell, saved.tokens)),
        merges=saved.merges,  # type: ignore[arg-type]
        scores=saved.scores,
        whole=saved.whole,
        stop_list=saved.stop_list,
        added=saved.added,
        continuing=saved.continuing,
    )
    return Tokenizer(
        vocabulary,
        saved.splitting,
        saved.algorithm,
        saved.encoder,
        saved.bos_token,
        saved.eos_token,
        saved.sampling,
    )


def _foreign(saved: _Foreign, place: str) -> Tokenizer:
    source = b64decode(saved.source, validate=True)
    if saved.library == "sentencepiece":
        tokenizer = ThroughSentencePiece.of(source)
    else:
        tokenizer = tokenizer_json.read(parse_json(source, place), place)
    vocabulary = tokenizer.vocabulary.with_added(saved.added)
    return replace(
        tokenizer, vocabulary=vocabulary, bos_token=saved.bos_token, eos_token=saved.eos_token
    )


def listing(tokenizer: Tokenizer) -> str:
    """A line for each id: the id, the token in brackets, and where it came from."""
    vocabulary = tokenizer.vocabulary
    shown = [f"[{printable(token)}]" for token in vocabulary.spellings.to_bytes()]
    merges = zip(*vocabulary.merges[::-1].T.tolist(), strict=True)
    origins = {merged: f"{shown[left]} + {shown[right]}" for left, right, merged in merges}
    origins |= dict.fromkeys(vocabulary.continuing, "continues")
    origins |= dict.fromkeys(vocabulary.stop_list, "stop list")
    origins |= {token.id: "special" if token.special else "added" for token in vocabulary.added}
    return "".join(
        f"{id}\t{token}\t{origins.get(id, '')}".rstrip("\t") + "\n"
        for id, token in enumerate(shown)
        if token != "[]" or len(vocabulary.spellings[id])
    )
