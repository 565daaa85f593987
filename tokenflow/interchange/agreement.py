"""A saved folder has a tokenizer twice: for tokenflow, and for Hugging Face, which may edit it."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokenflow.errors import DataError
from tokenflow.interchange import side_files, tokenizer_json, tokenizer_json_v2
from tokenflow.interchange.added_tokens import read_added
from tokenflow.interchange.common import Finder, Inexact, Json, read_json, reading
from tokenflow.vocabulary.spec import TokenizerSpec


def with_export(spec: TokenizerSpec, place: str, beside: Finder, check: bool) -> TokenizerSpec:
    """With the post-processor of the tokenizer.json beside it, which must agree if `check`."""
    if not (path := beside(tokenizer_json.NAME)):
        return spec
    document = _read(path)
    if check and (part := difference(spec, path, beside, document)):
        raise DataError(
            f"{path} and {place} differ in their {part}, so one was changed without the other. "
            "Name the file that you mean in place of the folder, or delete the other."
        )
    with reading(path):
        carried = tokenizer_json.carried_in(document, spec.carried)
    return replace(spec, carried=spec.carried | carried)


def difference(
    spec: TokenizerSpec, path: str, beside: Finder, document: Json | None = None
) -> str | None:
    """The part in which the tokenizer.json at `path`, with its side files, gives other ids."""
    config = side_files.read_config(beside)
    with reading(path), suppress(Inexact):
        own = tokenizer_json.write(spec)
        theirs = tokenizer_json.completed(document or _read(path), config)
        if set(read_added(theirs)) != set(read_added(own)):
            return "added tokens"
        ids = tokenizer_json.ids_of(theirs)
        for key, id in [("bos_token", spec.bos_id), ("eos_token", spec.eos_id)]:
            if id is not None and ids.get(side_files.text_of(config.get(key)), id) != id:
                return key
        # A file from elsewhere may say the same in other words, which only reading it shows.
        return _unlike(own, theirs) and _unlike(
            own, tokenizer_json.write(tokenizer_json.read(theirs, path))
        )
    return "model"


def _read(path: str) -> Json:
    document = read_json(path)
    with reading(path), suppress(Inexact):
        return (
            tokenizer_json_v2.as_first(document) if document.get("version") == "2.0" else document
        )
    return document


def _unlike(own: Json, other: Json) -> str | None:
    ours, theirs = _deciding(own), _deciding(other)
    return next((part for part in ours if not _is_alike(ours[part], theirs[part])), None)


def _deciding(document: Json) -> Json:
    model = document["model"]
    vocab, merges = model["vocab"], model.get("merges", ())
    return {
        "normalizer": document.get("normalizer"),
        "pre-tokenizer": document.get("pre_tokenizer"),
        "tokens": vocab.items() if isinstance(vocab, dict) else vocab,
        "merges": [merge if isinstance(merge, str) else " ".join(merge) for merge in merges],
        "model": model | {"vocab": None, "merges": None},
    }


def _is_alike(ours: Any, theirs: Any) -> bool:
    """Saving a file again writes out its defaults, and may round a score's last digit."""
    if ours == theirs:
        return True
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(_is_alike(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(_is_alike, ours, theirs))
    return isinstance(ours, float) and math.isclose(ours, theirs)
