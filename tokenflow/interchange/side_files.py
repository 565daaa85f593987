"""What transformers keeps beside a tokenizer's main file, read as one config.

A tokenizer holds the part of it that decides no id as `carried`, to write it out again.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tokenflow import storage
from tokenflow.interchange.added_tokens import FLAGS
from tokenflow.interchange.common import Finder, Json, checked, read_json, reading
from tokenflow.vocabulary.spec import TokenizerSpec

CONFIG, NAMES, ADDED = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
LISTED, CHAT, PROCESSOR = "added_tokens_decoder", "chat_template", "post_processor"
_TEMPLATE, _MORE_TEMPLATES = "chat_template.jinja", "additional_chat_templates"
_ROLES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
_LISTS = ("additional_special_tokens", "extra_special_tokens")
# These describe the files of one folder, and would be untrue in another.
_LOCAL = (LISTED, "tokenizer_class", "auto_map", "fast_tokenizer_files")
# The names that the classes of BERT, RoBERTa and T5 supply, and that their configs leave out.
_IMPLIED = (
    {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"},
    {"unk": "<unk>", "sep": "</s>", "pad": "<pad>", "cls": "<s>", "mask": "<mask>"},
    {"unk": "<unk>", "pad": "<pad>", "": "<extra_id_0>"},  # which only tells T5 from others
)


def read_config(beside: Finder) -> Json:
    """tokenizer_config.json, with what the two older files say unless it replaces them."""
    config = read_json(path := beside(CONFIG))
    with reading(path or CONFIG):
        listed_tokens(config)
        named_tokens(config)
        for role in _ROLES[:2]:  # the markers
            text_of(config.get(role))
    if LISTED in config:
        return config
    if path := beside(NAMES):
        with reading(path):
            config |= json.loads(storage.read(path), object_hook=_as_in_config)
            named_tokens(config)
    if path := beside(ADDED):
        special = named_tokens(config)
        with reading(path):
            config[LISTED] = {
                id: {"content": text, "special": text in special, "normalized": text not in special}
                for text, id in checked(dict[str, int], read_json(path)).items()
            }
    return config


def _as_in_config(entry: Json) -> Json:
    """There transformers knows a token with flags only by this mark."""
    return entry | {"__type": "AddedToken", "special": True} if "content" in entry else entry


def listed_tokens(config: Json) -> list[Json]:
    """The added tokens whose ids the config states, as tokenizer.json would list them."""
    return [
        dict.fromkeys(FLAGS, False) | token | {"id": int(id), "content": text_of(token)}
        for id, token in (config.get(LISTED) or {}).items()
    ]


def named_tokens(config: Json) -> dict[str, Json]:
    """The tokens that it calls special, by text, in the order in which transformers adds them."""
    keys = dict.fromkeys([*_ROLES, *(key for key in config if key not in _LISTS), *_LISTS])
    named: dict[str, Json] = {}
    for token in (token for key in keys for token in tokens_in(key, config.get(key))):
        flags = {flag: isinstance(token, dict) and token.get(flag, False) for flag in FLAGS}
        named.setdefault(text_of(token), flags | {"content": text_of(token), "special": True})
    return named


def with_named(listed: list[Json], vocab: dict[str, int], config: Json) -> list[Json]:
    """For a bare vocabulary: its usual special tokens, and the others that the config names."""
    named = named_tokens(config)
    stated = {token["content"]: token for token in listed_tokens(config)}
    tokens = {token["content"]: token for token in listed}
    for text, token in tokens.items():
        given = stated.get(text) or named.get(text) or token
        tokens[text] = token | {flag: given[flag] for flag in ("lstrip", "rstrip", "single_word")}
    others = (vocab.keys() & named.keys()) - tokens.keys() - stated.keys()
    return [*tokens.values(), *(token for text, token in named.items() if text in others)]


def tokens_in(key: str, value: Any) -> Iterator[Any]:
    """The tokens that one entry of a config names."""
    if key in _LISTS:
        yield from filter(None, value.values() if isinstance(value, dict) else value or ())
    elif key.endswith("_token") and value and isinstance(value, str | dict):
        yield value


def text_of(token: Any) -> str:
    """A config gives a token as its text, or as an object with its flags."""
    text = token["content"] if isinstance(token, dict) else token or ""
    if not isinstance(text, str):
        raise ValueError(f"the token {text!r} is not text")
    return text


def carrying(spec: TokenizerSpec, beside: Finder) -> TokenizerSpec:
    """With all that these files say and that it does not use itself."""
    config = read_config(beside)
    if not str(config.get("tokenizer_class")).startswith(("PreTrained", "TokenizersBackend")):
        special = spec.special_tokens.keys()
        names = next((names for names in _IMPLIED if special >= set(names.values())), {})
        config = {f"{role}_token": text for role, text in names.items() if role} | config
    config = {key: value for key, value in config.items() if key not in _LOCAL}
    templates = template_files(beside)
    with reading(beside(CONFIG) or CONFIG):
        templates = templates or chat_templates(config)
    if not templates and (path := beside(f"{CHAT}.json")):  # where models for images kept theirs
        with reading(path):
            templates = chat_templates(read_json(path))
    config = with_templates(config, templates)
    return replace(spec, carried=spec.carried | config) if config else spec


def chat_templates(config: Json) -> dict[str, str]:
    """By name, from a config or a tokenizer's `carried`. The usual one is called "default"."""
    found = config.get(CHAT) or {}
    if isinstance(found, list):
        found = {entry["name"]: entry["template"] for entry in found}
    return {"default": found} if isinstance(found, str) else checked(dict[str, str], found)


def with_templates(config: Json, templates: dict[str, str]) -> Json:
    if list(templates) == ["default"]:
        return config | {CHAT: templates["default"]}
    listed = [{"name": name, "template": text} for name, text in templates.items()]
    return config | {CHAT: listed} if listed else config


def template_files(beside: Finder) -> dict[str, str]:
    """The chat templates that have files of their own, which win over those in the config."""
    names = {"default"}
    if main := beside(_TEMPLATE):
        names |= {"tool_use", "rag"}  # the names in use, as a model on the Hub is not listed
    if near := main or beside(CONFIG):
        names.update(more_templates(near))
    templates = {}
    for name in sorted(names):
        if path := main if name == "default" else beside(template_file(name)):
            with reading(path):
                templates[name] = storage.read(path).decode().replace("\r\n", "\n")
    return templates


def more_templates(near: str) -> list[str]:
    """The names of those that lie in their own folder, beside this file."""
    files = storage.names_in(storage.join(near.rpartition("/")[0], _MORE_TEMPLATES))
    return [file.removesuffix(".jinja") for file in files if file.endswith(".jinja")]


def template_file(name: str) -> str:
    return _TEMPLATE if name == "default" else f"{_MORE_TEMPLATES}/{name.replace('/', '_')}.jinja"


def dumps(config: Json) -> bytes:
    return json.dumps(config, indent=2).encode() + b"\n"
