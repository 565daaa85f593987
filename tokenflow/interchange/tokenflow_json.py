"""tokenflow.json, which holds a tokenizer whole, and the listing written beside it."""

import json
from base64 import b64decode, b64encode
from dataclasses import asdict, replace
from typing import Any, Literal

import xxhash
from pydantic import Field

from tokenflow import storage
from tokenflow.console import printable
from tokenflow.interchange import sentencepiece, tokenizer_json, tokenizer_json_v2
from tokenflow.interchange.common import Id, parse_json, reading
from tokenflow.settings.base import NonEmpty, Settings
from tokenflow.settings.encoding import Sampling
from tokenflow.settings.splitting import SavedSplitting
from tokenflow.storage.versions import parse_versioned
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import spell, unspell
from tokenflow.vocabulary.spec import TokenizerSpec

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
    splitting: SavedSplitting
    sampling: Sampling = Field(default_factory=Sampling)
    stop_list: tuple[Id, ...] = ()
    whole: tuple[Id, ...] = ()
    continuing: tuple[Id, ...] = ()
    tokens: list[str]  # in GPT-2's byte alphabet
    merges: list[Id] = Field(default_factory=list)  # left, right and merged ids, end to end
    scores: tuple[float, ...] = ()


def save(spec: TokenizerSpec, folder: str) -> None:
    storage.write(storage.join(folder, LISTING), listing(spec).encode())
    storage.write(storage.join(folder, NAME), dumps(spec))


def fingerprint(spec: TokenizerSpec) -> str:
    """The checksum that its tokenflow.json has."""
    return xxhash.xxh3_128_hexdigest(dumps(spec))


def dumps(spec: TokenizerSpec) -> bytes:
    """What is unset is left out, so that later settings will not change a file's fingerprint."""
    # It takes up to a second, so it stays with the object, as a cached property would.
    if dumped := vars(spec).get("_dumped"):
        return dumped
    document = {"format": FORMAT, "version": VERSION} | _describe(spec)
    lines = [
        f'"{key}": {json.dumps(value, ensure_ascii=False, separators=(",", ":"))}'
        for key, value in document.items()
        if value
    ]
    return vars(spec).setdefault("_dumped", ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _describe(spec: TokenizerSpec) -> dict[str, Any]:
    vocabulary = spec.vocabulary
    markers = {"bos_token": spec.bos_token, "eos_token": spec.eos_token}
    if spec.foreign:
        return {
            **markers,
            "added": [asdict(token) for token in vocabulary.added[spec.foreign.own_added :]],
            "library": spec.encoder,
            "source": b64encode(spec.foreign.saved or spec.foreign.source).decode(),
        }
    return {
        "algorithm": spec.algorithm,
        "encoder": spec.encoder,
        "splitting": spec.splitting.to_saved(),
        "sampling": spec.sampling.to_saved(),
        **markers,
        "added": [asdict(token) for token in vocabulary.added],
        "stop_list": vocabulary.stop_list,
        "whole": vocabulary.whole,
        "continuing": vocabulary.continuing,
        "tokens": list(map(spell, vocabulary.tokens)),
        "merges": vocabulary.merges.ravel().tolist(),
        "scores": vocabulary.scores,
    }


def loads(data: bytes, place: str) -> TokenizerSpec:
    document = parse_versioned(data, FORMAT, VERSION, place)
    with reading(place):
        if "library" in document:
            spec = _foreign(_Foreign.parse(document), place)
        else:
            spec = _native(_Native.parse(document))
        for marker in filter(None, (spec.bos_token, spec.eos_token)):
            spec.token_id(marker)
        return spec


def _native(saved: _Native) -> TokenizerSpec:
    vocabulary = Vocabulary(
        tokens=tuple(map(unspell, saved.tokens)),
        merges=saved.merges,  # type: ignore[arg-type]
        scores=saved.scores,
        whole=saved.whole,
        stop_list=saved.stop_list,
        added=saved.added,
        continuing=saved.continuing,
    )
    return TokenizerSpec(
        vocabulary,
        saved.splitting,
        saved.algorithm,
        saved.encoder,
        saved.bos_token,
        saved.eos_token,
        saved.sampling,
    )


def _foreign(saved: _Foreign, place: str) -> TokenizerSpec:
    source = b64decode(saved.source, validate=True)
    if saved.library == "sentencepiece":
        spec = sentencepiece.read(source)
    elif (document := parse_json(source, place)).get("version") == "2.0":
        spec = tokenizer_json_v2.load(document, place, lambda _: None)
    else:
        spec = tokenizer_json.read(document, place)
    vocabulary = spec.vocabulary.with_added(saved.added)
    return replace(
        spec, vocabulary=vocabulary, bos_token=saved.bos_token, eos_token=saved.eos_token
    )


def listing(spec: TokenizerSpec) -> str:
    """A line for each id: the id, the token in brackets, and where it came from."""
    vocabulary = spec.vocabulary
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
