"""Writing a tokenizer in another tool's format, or saying why its ids would change there."""

import json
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
    side_merge,
    tokenflow_json,
    tokenizer_json,
)
from tokenflow.interchange.common import Inexact, find_in, to_json
from tokenflow.interchange.side_files import CONFIG, PROCESSOR
from tokenflow.vocabulary.spec import TokenizerSpec

HF_FILES = (tokenizer_json.NAME, CONFIG)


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
        files = files | side_merge.files_for(
            spec, folder, json.loads(files[CONFIG]), json.loads(files[main])
        )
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
        files |= side_merge.files_for(spec, home or folder, config, document)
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
