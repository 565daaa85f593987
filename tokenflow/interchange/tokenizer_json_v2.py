"""The "2.0" tokenizer.json that `tokenizers` 1.0 saves, in the shape that all versions read."""

from dataclasses import replace
from typing import Any

from tokenflow.errors import DataError
from tokenflow.interchange import foreign, portable, tokenizer_json
from tokenflow.interchange.added_tokens import read_added, vocab_of
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import Finder, Inexact, Json, reading
from tokenflow.interchange.side_files import PROCESSOR
from tokenflow.settings import patterns
from tokenflow.vocabulary.spec import TokenizerSpec

_COMPONENTS = ("normalizer", "pre_tokenizer", "decoder")
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
# The fields that 2.0 may leave out, and 1.0 may not.
_DEFAULTS: dict[str, Json] = {
    "Split": {"behavior": "Isolated", "invert": False},
    "Digits": {"individual_digits": False},
}


def load(document: Json, place: str, beside: Finder) -> TokenizerSpec:
    """It is run and exported in the older shape, but stored as it is: fingerprints are of that."""
    with reading(place):
        try:
            older = as_first(document)
        except Inexact as reason:
            if document["version"] == "2.0" and not _is_older_library():
                return foreign.read(document, read_added(document), "a part of its 2.0 format")
            raise DataError(
                f"{place} cannot be read exactly: {reason}. Give the model's original file."
            ) from None
        spec = tokenizer_json.load(older, place, beside)
        added = spec.vocabulary.added
        stored = spec if spec.foreign else foreign.read(older, added, native=spec)
        roles, processor = document.get("role_to_token") or {}, _template(document)
        bos, eos = (roles.get(role) for role in ("bos_token", "eos_token"))
        saved = foreign.source_of(document, added)
        return replace(
            stored,
            foreign=stored.foreign and replace(stored.foreign, saved=saved),
            bos_token=bos if bos in spec.special_tokens else spec.bos_token,
            eos_token=eos if eos in spec.special_tokens else spec.eos_token,
            carried=spec.carried | ({PROCESSOR: processor} if processor else {}),
        )


def _is_older_library() -> bool:
    import tokenizers

    return tokenizers.__version__.startswith("0.")


def as_first(document: Json) -> Json:
    """Raises Inexact for what the older shape cannot say."""
    if document["version"] != "2.0":
        raise Inexact(f"its version {document['version']!r} is unknown")
    parts = {key: _older(document.get(key)) for key in _COMPONENTS}
    model = dict(document["model"])
    steps = steps_of(parts["pre_tokenizer"])
    rewriting = document.get("piece_normalizer") or {"type": None}
    kind = rewriting["type"]
    if model.pop("byte_level", False):
        has_regex = steps[-1:] == [_split({"Regex": _GPT2}, "Isolated")]
        steps = steps[: len(steps) - has_regex]
        if prefixed := kind == "PrefixSpace" and not steps:
            kind = None
        last = {"add_prefix_space": prefixed, "trim_offsets": True, "use_regex": has_regex}
        steps.append({"type": "ByteLevel"} | last)
    elif kind == "Metaspace":
        steps, kind = _with_metaspace(rewriting, steps), None
    if kind:
        raise Inexact(f"it has the piece normalizer {kind} with this model and pre-tokenizer")
    sequence = {"type": "Sequence", "pretokenizers": steps}
    parts["pre_tokenizer"] = sequence if steps[1:] else next(iter(steps), None)
    for step in steps_of(parts["decoder"]):
        if step["type"] == "ByteLevel":
            step |= {"add_prefix_space": True, "trim_offsets": True, "use_regex": True} | step
    return {
        "version": "1.0",
        "added_tokens": document.get("added_tokens") or [],
        **parts,
        "post_processor": None,
        "model": model,
    }


def _older(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_older, node))
    if not isinstance(node, dict):
        return node
    if isinstance(regex := node.get("Regex"), dict):
        return {"Regex": _for_oniguruma(regex["pattern"], regex["syntax"])}
    return _DEFAULTS.get(node.get("type", ""), {}) | {k: _older(v) for k, v in node.items()}


def _for_oniguruma(regex: str, syntax: str) -> str:
    """The older shape knows only that engine. The other is tiktoken's."""
    if syntax == "fancy_regex" and regex == patterns.NAMED["cl100k"]:
        return patterns.HUGGING_FACE_CL100K
    if syntax == "fancy_regex":
        portable.check(patterns.canonical(regex))
    elif syntax != "oniguruma":
        raise Inexact(f"its regex syntax {syntax!r} is unknown")
    return regex


def _split(pattern: Json, behavior: str) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def _with_metaspace(rewriting: Json, steps: list[Json]) -> list[Json]:
    mark, scheme = rewriting.get("replacement", "▁"), rewriting.get("prepend", "always")
    splits = steps[:1] == [_split({"String": mark}, "MergedWithNext")]
    own = {"type": "Metaspace", "replacement": mark, "prepend_scheme": scheme, "split": splits}
    spaces = rewriting.get("whitespace_match", "only_space")
    if spaces == "only_space":
        return [own, *steps[splits:]]
    if spaces == "any_unicode" and splits and scheme == "always":
        return [{"type": "WhitespaceSplit"}, own, *steps[1:]]
    raise Inexact(f"it has whitespace_match {spaces!r} with this kind of splitting")


def _template(document: Json) -> Json | None:
    """The post-processor. The newer one gives its markers by id, and the older by name."""
    processor = document.get("post_processor")
    if not processor or processor["type"] != "TemplateProcessing":
        return processor
    texts = {id: text for text, id in vocab_of(document["model"]).items()}
    texts |= {token["id"]: token["content"] for token in document.get("added_tokens") or []}
    older: Json = {"type": processor["type"], "single": [], "pair": [], "special_tokens": {}}
    for key in ("single", "pair"):
        for piece in processor[key]:
            kind = {"type_id": piece.get("type_id", 0)}
            if "seq" in piece:
                older[key].append({"Sequence": {"id": piece["seq"]} | kind})
            for id in piece.get("ids", ()):
                text = texts[id]
                older[key].append({"SpecialToken": {"id": text} | kind})
                older["special_tokens"][text] = {"id": text, "ids": [id], "tokens": [text]}
    return older
