"""Writing a tokenizer in another tool's format, or saying why its ids would change there."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import PurePosixPath

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError, TokenflowError, UsageError, suggest
from tokenflow.interchange import (
    FORMATS,
    agreement,
    markers,
    side_files,
    tokenflow_json,
    tokenizer_json,
)
from tokenflow.interchange.added_tokens import write_added
from tokenflow.interchange.common import Inexact, Json, find_in, read_json, to_json
from tokenflow.interchange.side_files import CHAT, CONFIG, LISTED, PROCESSOR
from tokenflow.vocabulary.spec import TokenizerSpec

HF_FILES = (tokenizer_json.NAME, CONFIG)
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


def export(spec: TokenizerSpec, place: str, to: str, force: bool = False) -> None:
    """`place` is a folder, unless it ends as the format's main file does."""
    if to not in FORMATS:
        raise UsageError(f"Unknown format {to!r}: use {', '.join(FORMATS)}.{suggest(to, FORMATS)}")
    try:
        files = import_module(f"{__package__}.{FORMATS[to]}").files(spec, force)
    except Inexact as reason:
        raise TokenflowError(f"The {to} format cannot hold this tokenizer: {reason}.") from None
    main = list(files)[-1]
    if place.endswith(PurePosixPath(main).suffix) and not storage.is_folder(place):
        if to == "gpt2":
            raise UsageError("The gpt2 format has two files. Name a folder for them.")
        paths = {name: place + name[len(main) :] for name in files if name.startswith(main)}
    else:
        paths = {name: storage.join(place, name) for name in files}
    folder, _, name = paths[main].rpartition("/")
    if name in (main, tokenflow_json.NAME):
        _check_alike(spec, folder, name)
    if CONFIG in paths:
        files = files | _merged(spec, folder, json.loads(files[CONFIG]), json.loads(files[main]))
        paths = {name: storage.join(folder, name) for name in files}
    for name, path in paths.items():
        storage.write(path, files[name])


def _check_alike(spec: TokenizerSpec, folder: str, name: str) -> None:
    """`-t FOLDER` reads tokenflow.json and other tools read the export, so the two must agree."""
    if not storage.exists(own := storage.join(folder, tokenflow_json.NAME)):
        return
    saved = tokenflow_json.loads(storage.read(own), own)
    if name == tokenflow_json.NAME or tokenflow_json.dumps(saved) != tokenflow_json.dumps(spec):
        raise UsageError(f"The export would be at odds with {own}. Choose another folder.")


def save(spec: TokenizerSpec, folder: str) -> None:
    """Hugging Face's files too, if it carries something or an earlier tokenizer's are there."""
    theirs = find_in(folder, tokenizer_json.NAME)
    if theirs and not _is_own_export(theirs, folder):
        if agreement.difference(spec, theirs, partial(find_in, folder)):
            log.warning("%s is another tokenizer. To replace it, export this one there.", theirs)
    elif theirs or spec.carried:
        write_beside(spec, folder)
    tokenflow_json.save(spec, folder)


def _is_own_export(path: str, folder: str) -> bool:
    """Whether this tokenizer.json is of the tokenizer that is saved beside it."""
    if not (own := find_in(folder, tokenflow_json.NAME)):
        return False
    with suppress(DataError):  # saving again is how a damaged folder is mended
        saved = tokenflow_json.loads(storage.read(own), own)
        return not agreement.difference(saved, path, partial(find_in, folder))
    return True


def write_beside(spec: TokenizerSpec, folder: str, home: str | None = None) -> bool:
    """Write the files for AutoTokenizer, and say whether they are exact, and so complete.

    They are made to replace those in `home`, if that is another folder.
    """
    config, document, files = tokenizer_json.config_of(spec), None, {}
    try:
        document = tokenizer_json.write(spec)
        files[tokenizer_json.NAME] = to_json(document)
    except Inexact as reason:
        log.info("No tokenizer.json was written for this tokenizer: %s.", reason)
        if PROCESSOR in spec.carried:
            config[PROCESSOR] = spec.carried[PROCESSOR]
    try:
        files |= _merged(spec, home or folder, config, document)
    except DataError as error:  # which must not cost a tokenizer that took hours to train
        log.warning("%s Its keys are not kept.", error)
        files[CONFIG] = side_files.dumps(config)
    more = json.loads(files[CONFIG]).keys() - {*tokenizer_json.OWN_KEYS, *markers.KEYS}
    if not (document or spec.carried or more):
        del files[CONFIG]
    for name in HF_FILES:
        if name not in files:  # those of an earlier tokenizer never stay
            storage.remove(storage.join(folder, name))
    for name, data in files.items():
        storage.write(storage.join(folder, name), data)
    return document is not None


def _merged(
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
