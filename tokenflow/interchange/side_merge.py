"""Joining a tokenizer's side files with those of the folder that it is written to."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.interchange import (
    markers,
    side_files,
    tokenizer_json,
)
from tokenflow.interchange.added_tokens import write_added
from tokenflow.interchange.common import Json, find_in, read_json
from tokenflow.interchange.side_files import CHAT, CONFIG, LISTED, PROCESSOR
from tokenflow.vocabulary.spec import TokenizerSpec

# For these, AutoTokenizer overrules `tokenizer_class`, and builds a pipeline of its own.
_OVERRULED = (
    "qwen2",
    "qwen3_5",
    "qwen3_5_moe",
    "qwen3_5_moe_text",
    "qwen4_exp",
    "siglip2",
    "hyperclovax_vision_v2",
)


def files_for(
    spec: TokenizerSpec, folder: str, config: Json, document: Json | None
) -> dict[str, bytes]:
    """The side files to write in a folder, so that all that it holds already stays in force."""
    beside = partial(find_in, folder)
    old = side_files.read_config(beside)
    # What the tokenizer carries wins over the folder's keys, and those win over our defaults.
    kept = old.keys() - {"tokenizer_class", PROCESSOR, *spec.carried}
    kept -= {key for key in markers.KEYS if old.get(key) or key in config}
    config = config | {key: value for key, value in old.items() if key in kept}
    if any(map(beside, (side_files.NAMES, side_files.ADDED))) or LISTED in old:
        # This list also makes transformers pass over the two older files.
        config[LISTED] = {
            token.id: {key: value for key, value in write_added(token).items() if key != "id"}
            for token in spec.vocabulary.added
        }
    files = {}
    if in_files := side_files.template_files(beside):  # which would win over the config's
        files = {
            side_files.template_file(name): text.encode()
            for name, text in side_files.chat_templates(spec.carried).items()
            if text != in_files.get(name)
        }
        if CHAT not in old:
            config.pop(CHAT, None)
    if document:
        config = _without_lacking(config, tokenizer_json.ids_of(document))
        _warn_if_overruled(folder, config)
    return files | {CONFIG: side_files.dumps(config)}


def _without_lacking(config: Json, ids: Mapping[str, int]) -> Json:
    """transformers would add a token that is named and missing, and so give other ids."""
    kept = dict(config)
    for key, value in config.items():
        tokens = list(side_files.tokens_in(key, value))
        if lacking := [token for token in tokens if side_files.text_of(token) not in ids]:
            text = side_files.text_of(lacking[0])
            log.warning("The tokenizer has no %r, so %s does not name it in %s.", text, CONFIG, key)
            if isinstance(value, list):
                kept[key] = [token for token in tokens if token not in lacking]
            elif tokens == [value]:
                del kept[key]
            else:
                kept[key] = {name: token for name, token in value.items() if token not in lacking}
    return kept


def _warn_if_overruled(folder: str, config: Json) -> None:
    kind = None
    with suppress(DataError):  # a file of this name need not be a model's
        kind = read_json(find_in(folder, "config.json")).get("model_type")
    if kind in _OVERRULED or "auto_map" in config:
        log.warning(
            "AutoTokenizer may give other ids for %s, as it follows the %s. "
            "Load it with PreTrainedTokenizerFast.from_pretrained.",
            folder,
            f"model_type {kind} in config.json" if kind in _OVERRULED else f"auto_map in {CONFIG}",
        )
