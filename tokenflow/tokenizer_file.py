"""tokenflow.json, which holds a tokenizer whole, and the listing written beside it."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field

from tokenflow import storage
from tokenflow.alphabet import spell, unspell
from tokenflow.console import printable
from tokenflow.errors import DataError, TokenflowError
from tokenflow.settings.base import Settings
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer
from tokenflow.versions import parse_versioned
from tokenflow.vocabulary import MAX_IDS, AddedToken, Vocabulary

NAME, LISTING = "tokenflow.json", "vocabulary.txt"
FORMAT, VERSION = "tokenflow.tokenizer", 1

Id = Annotated[int, Field(ge=0, lt=MAX_IDS)]


class _Saved(Settings):
    algorithm: str
    encoder: str
    splitting: Splitting
    bos_token: str | None = None
    eos_token: str | None = None
    added: tuple[AddedToken, ...] = ()
    stop_list: tuple[Id, ...] = ()
    whole: tuple[Id, ...] = ()
    tokens: list[str]  # in GPT-2's byte alphabet
    merges: list[Id] = Field(default_factory=list)  # left, right and merged ids, end to end
    scores: tuple[float, ...] = ()


def save(tokenizer: Tokenizer, folder: str) -> None:
    storage.write(storage.join(folder, LISTING), listing(tokenizer).encode())
    storage.write(storage.join(folder, NAME), dumps(tokenizer))


def load(location: storage.Location) -> Tokenizer:
    from tokenflow.interchange import loading

    return loading.load(location)


def dumps(tokenizer: Tokenizer) -> bytes:
    """What is unset is left out, so that later settings will not change a file's fingerprint."""
    vocabulary = tokenizer.vocabulary
    document = {
        "format": FORMAT,
        "version": VERSION,
        "algorithm": tokenizer.algorithm,
        "encoder": tokenizer.encoder,
        "splitting": tokenizer.splitting.to_saved(),
        "bos_token": tokenizer.bos_token,
        "eos_token": tokenizer.eos_token,
        "added": [asdict(token) for token in vocabulary.added],
        "stop_list": vocabulary.stop_list,
        "whole": vocabulary.whole,
        "tokens": list(map(spell, vocabulary.tokens)),
        "merges": vocabulary.merges.ravel().tolist(),
        "scores": vocabulary.scores,
    }
    lines = [
        f'"{key}": {json.dumps(value, ensure_ascii=False, separators=(",", ":"))}'
        for key, value in document.items()
        if value
    ]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def loads(data: bytes, place: str) -> Tokenizer:
    document = parse_versioned(data, FORMAT, VERSION, place)
    try:
        return _build(document)
    except (TokenflowError, ValueError) as error:
        reason = str(error).rstrip(".")
        raise DataError(f"{place} is damaged: {reason}. Restore it or train again.") from None


def _build(document: dict[str, Any]) -> Tokenizer:
    saved = _Saved.parse(document)
    vocabulary = Vocabulary(
        tokens=tuple(map(unspell, saved.tokens)),
        merges=saved.merges,  # type: ignore[arg-type]
        scores=saved.scores,
        whole=saved.whole,
        stop_list=saved.stop_list,
        added=saved.added,
    )
    return Tokenizer(
        vocabulary,
        saved.splitting,
        saved.algorithm,
        saved.encoder,
        saved.bos_token,
        saved.eos_token,
    )


def listing(tokenizer: Tokenizer) -> str:
    """A line for each id: the id, the token in brackets, and where it came from."""
    vocabulary = tokenizer.vocabulary
    shown = [f"[{printable(token)}]" for token in vocabulary.spellings.to_bytes()]
    merges = zip(*vocabulary.merges[::-1].T.tolist(), strict=True)
    origins = {merged: f"{shown[left]} + {shown[right]}" for left, right, merged in merges}
    origins |= dict.fromkeys(vocabulary.stop_list, "stop list")
    origins |= {token.id: "special" if token.special else "added" for token in vocabulary.added}
    return "".join(
        f"{id}\t{token}\t{origins.get(id, '')}".rstrip("\t") + "\n"
        for id, token in enumerate(shown)
        if token != "[]" or len(vocabulary.spellings[id])
    )
