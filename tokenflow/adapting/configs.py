"""The token ids and the vocabulary's size, wherever a model's configs state them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from tokenflow.interchange.common import Json

MAIN = "config.json"
NAMES = (MAIN, "generation_config.json")

# Others, such as an audio codec's, may be about another vocabulary.
_ABOUT_TEXT = ("text_config", "language_config", "llm_config")
_IDS = re.compile(r".*_token_(id|ids|index)|.*suppress_tokens|(bad|force)_words_ids|.*_to_id")
_PROCESSOR_IDS = ("ids", "cls", "sep")

NewId = Callable[[int], int | None]


def sections(config: Json) -> Iterator[Json]:
    """The config, and its part about text if the model also sees or hears."""
    yield config
    yield from (config[key] for key in _ABOUT_TEXT if isinstance(config.get(key), dict))


def rows_of(config: Json) -> int | None:
    *_, rows = None, *(own["vocab_size"] for own in sections(config) if own.get("vocab_size"))
    return rows


def other_sizes(config: Json) -> set[int]:
    """What else a layer's axis may be: a size in the config, or up to four side by side."""
    stated = (item for own in sections(config) for item in own.items())
    sizes = [size for key, size in stated if type(size) is int and "vocab" not in key]
    return {times * size for size in sizes for times in range(1, 5)}


def renumbered(config: Json, new_id: NewId, rows: int | None = None) -> Json:
    changed = {}
    for key, value in config.items():
        if key in _ABOUT_TEXT and isinstance(value, dict):
            value = renumbered(value, new_id, rows)
        elif key == "vocab_size" and value:
            value = rows
        elif key == "sequence_bias" and value:
            value = [[_each(ids, new_id), bias] for ids, bias in value]
        elif key == "forced_decoder_ids" and value:
            value = [[place, _each(id, new_id)] for place, id in value]
        elif _IDS.fullmatch(key):
            value = _each(value, new_id)
        changed[key] = value
    return changed


def renumbered_processor(value: Any, new_id: NewId) -> Any:
    """The same for tokenizer.json's post-processor."""
    if isinstance(value, list):
        return [renumbered_processor(item, new_id) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: (_each if key in _PROCESSOR_IDS else renumbered_processor)(item, new_id)
        for key, item in value.items()
    }


def _each(value: Any, new_id: NewId) -> Any:
    if isinstance(value, list | tuple):
        return [_each(item, new_id) for item in value]
    if isinstance(value, dict):
        return {key: _each(item, new_id) for key, item in value.items()}
    return new_id(value) if type(value) is int and value >= 0 else value
