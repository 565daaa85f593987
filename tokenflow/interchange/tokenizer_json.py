"""Hugging Face's tokenizer.json, and the files beside it that name the markers."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.interchange import foreign, models
from tokenflow.interchange.added_tokens import FLAGS, read_added, write_added
from tokenflow.interchange.byte_level import steps_of, without_pre_tokenizer
from tokenflow.interchange.common import (
    Finder,
    Inexact,
    Json,
    Lacking,
    check_fixed,
    read_json,
    reading,
    to_json,
)
from tokenflow.settings.base import as_list
from tokenflow.vocabulary.spec import TokenizerSpec

NAME, CONFIG = "tokenizer.json", "tokenizer_config.json"


def load(document: Json, place: str, beside: Finder) -> TokenizerSpec:
    config = read_json(beside(CONFIG))
    with reading(place):
        listed = document.get("added_tokens") or []
        known = {token["content"] for token in listed}
        # transformers also adds the tokens that only its own file lists.
        listed += [
            dict.fromkeys(FLAGS, False) | token | {"id": int(id)}
            for id, token in config.get("added_tokens_decoder", {}).items()
            if token["content"] not in known
        ]
        spec = read(document | {"added_tokens": listed}, place)
        known = {token.text for token in spec.vocabulary.added}
        bos = None
        for markers in _markers(document, config, beside, spec):
            first, last = (m.get("content") if isinstance(m, dict) else m for m in markers)
            bos = bos or (first if first in known else None)
            if last in known:
                return replace(spec, bos_token=bos, eos_token=last)
        return replace(spec, bos_token=bos)


def read(document: Json, place: str) -> TokenizerSpec:
    """On the kernels if they have every component; else through `tokenizers`."""
    model = document["model"]
    kind = model.setdefault("type", _type_of(model))
    if model.get("dropout"):
        raise DataError(f"{place} has BPE dropout, so its ids are random. Set dropout to null.")
    added = read_added(document)
    listed = {entry["content"]: entry["id"] for entry in document.get("added_tokens") or []}
    for token in added:
        if token.id != listed[token.text]:
            log.warning(
                "%s lists %r as id %r, but Hugging Face gives it %d, and so does tokenflow.",
                *(place, token.text, listed[token.text], token.id),
            )
    try:
        if kind not in models.TYPES.values():
            raise Lacking(f"its {kind} model")
        return models.named(kind).read(document, added)
    except Lacking as lacking:
        return foreign.read(document, added, str(lacking))


def _type_of(model: Json) -> str:
    """Older files do not say."""
    if "merges" in model:
        return "BPE"
    if isinstance(model["vocab"], list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def _markers(
    document: Json, config: Json, beside: Finder, spec: TokenizerSpec
) -> Iterator[tuple[Any, Any]]:
    """The start and end markers according to each file in turn. Few need to be opened."""
    yield config.get("bos_token"), config.get("eos_token")
    texts: dict[Any, str] = {id: text for text, id in spec.special_tokens.items()}
    model = read_json(beside("config.json"))
    ids = (next(iter(as_list(model.get(f"{end}_token_id"))), None) for end in ("bos", "eos"))
    first, last = map(texts.get, ids)
    yield first, last
    for step in steps_of(document.get("post_processor")):
        if "cls" in step:
            yield step["cls"][0], step["sep"][0]
        elif template := step.get("single"):
            first, last = (template[at].get("SpecialToken", {}).get("id") for at in (0, -1))
            yield first, last
    names = read_json(beside("special_tokens_map.json"))
    yield names.get("bos_token"), names.get("eos_token")


def files(spec: TokenizerSpec, force: bool) -> dict[str, bytes]:
    check_fixed(spec)
    if spec.foreign and spec.encoder == "tokenizers":
        document = foreign.write(spec.foreign, spec.vocabulary.added)
    elif kind := models.TYPES.get(spec.encoder):
        added = list(map(write_added, sorted(spec.vocabulary.added, key=lambda t: t.id)))
        unused = dict.fromkeys(["truncation", "padding", "post_processor"])
        document = {"version": "1.0", **unused, "added_tokens": added}
        document |= models.named(kind).write(spec)
        if kind != "BPE":
            document = without_pre_tokenizer(document)
    else:
        raise Inexact(f"Hugging Face has no model that encodes as {spec.encoder!r} does")
    texts = {id: text for text, id in spec.special_tokens.items()}
    markers = {"bos_token": spec.bos_id, "eos_token": spec.eos_id}
    config = {
        # Or transformers may build the pipeline of the model's type, which gives other ids.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        **{name: texts[id] for name, id in markers.items() if id in texts},
    }
    return {CONFIG: json.dumps(config, indent=2).encode() + b"\n", NAME: to_json(document)}
