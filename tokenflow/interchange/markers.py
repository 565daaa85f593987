"""Which tokens begin and end a document, according to a model's files."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokenflow.errors import UsageError
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import Finder, Json, read_json
from tokenflow.interchange.side_files import CONFIG, NAMES, PROCESSOR, text_of
from tokenflow.settings.base import as_list
from tokenflow.vocabulary.spec import TokenizerSpec

KEYS = ("bos_token", "eos_token")


def first_found(spec: TokenizerSpec, document: Json, beside: Finder) -> TokenizerSpec:
    """With the first markers that any file gives among the added tokens."""
    known = {token.text for token in spec.vocabulary.added}
    bos = None
    for markers in _candidates(spec, document, beside):
        first, last = map(text_of, markers)
        bos = bos or (first if first in known else None)
        if last in known:
            return replace(spec, bos_token=bos, eos_token=last)
    return replace(spec, bos_token=bos)


def _candidates(spec: TokenizerSpec, document: Json, beside: Finder) -> Iterator[list[Any]]:
    """The start and end markers according to each file in turn. Few need to be opened."""
    yield list(map(read_json(beside(CONFIG)).get, KEYS))
    texts: dict[Any, str] = {id: text for text, id in spec.special_tokens.items()}
    model = read_json(beside("config.json"))
    yield [texts.get(next(iter(as_list(model.get(f"{key}_id"))), None)) for key in KEYS]
    for step in steps_of(document.get(PROCESSOR)):
        if "cls" in step:
            yield [step["cls"][0], step["sep"][0]]
        elif template := step.get("single"):
            yield [template[at].get("SpecialToken", {}).get("id") for at in (0, -1)]
    yield list(map(read_json(beside(NAMES)).get, KEYS))


def as_named(spec: TokenizerSpec, config: Json, ids: Mapping[str, int]) -> TokenizerSpec:
    """With the markers that transformers takes, which may be any tokens. `ids` has their ids."""
    for key, own in zip(KEYS, (spec.bos_id, spec.eos_id), strict=True):
        if (id := ids.get(name := text_of(config.get(key)))) is None:
            continue
        # A start marker that only a lesser file names is left out, as it is in stored fingerprints.
        if id != own and (own is not None or key == "eos_token" or name not in spec.special_tokens):
            spec = replace(spec, **{key: _text_for(spec, id, name)})  # type: ignore[arg-type]
    return spec


def _text_for(spec: TokenizerSpec, id: int, name: str) -> str:
    """Files spell a space as Ġ or ▁, and a marker is the text itself."""
    with suppress(UnicodeDecodeError):
        if not (text := spec.vocabulary.spellings[id].tobytes().decode()):
            raise ValueError(f"no token has the id {id}, which it gives {name!r}")
        if spec.token_id(text) == id:
            return text
    raise UsageError(
        f"The marker {name!r} is not a whole text of its own. Name another in {CONFIG}."
    )


def processor_of(spec: TokenizerSpec) -> Json | None:
    """The post-processor that it carries or that its config asks for, with today's ids."""
    ids = {token.text: token.id for token in spec.vocabulary.added}

    def renumbered(step: Json) -> Json:
        if step["type"] == "Sequence":
            return step | {"processors": list(map(renumbered, step["processors"]))}
        if "cls" in step:
            return step | {key: [step[key][0], ids.get(*step[key])] for key in ("cls", "sep")}
        special = {
            name: entry | {"ids": list(map(ids.get, entry["tokens"], entry["ids"]))}
            for name, entry in step.get("special_tokens", {}).items()
        }
        return step | {"special_tokens": special} if special else step

    processor = spec.carried.get(PROCESSOR) or _asked_for(spec)
    return processor and renumbered(processor)


def _asked_for(spec: TokenizerSpec) -> Json | None:
    """transformers heeds add_bos_token and add_eos_token only where there is no tokenizer.json."""
    texts: dict[int | None, str] = {id: text for text, id in spec.special_tokens.items()}
    before, after = (
        [texts[id]] if spec.carried.get(f"add_{key}") and id in texts else []
        for key, id in zip(KEYS, (spec.bos_id, spec.eos_id), strict=True)
    )
    if PROCESSOR in spec.carried or not (before or after):
        return None

    def framed(sequence: str, type_id: int) -> list[Json]:
        first, last = (
            [{"SpecialToken": {"id": text, "type_id": type_id}} for text in side]
            for side in (before, after)
        )
        return [*first, {"Sequence": {"id": sequence, "type_id": type_id}}, *last]

    return {
        "type": "TemplateProcessing",
        "single": framed("A", 0),
        "pair": framed("A", 0) + framed("B", 1),
        "special_tokens": {
            text: {"id": text, "ids": [spec.token_id(text)], "tokens": [text]}
            for text in before + after
        },
    }
