"""Writing a tokenizer in another tool's format, or saying why its ids would change there."""

from importlib import import_module
from pathlib import PurePosixPath

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import TokenflowError, UsageError, suggest
from tokenflow.interchange import FORMATS, tokenflow_json, tokenizer_json
from tokenflow.interchange.common import Inexact
from tokenflow.vocabulary.spec import TokenizerSpec

HF_FILES = (tokenizer_json.NAME, tokenizer_json.CONFIG)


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
    for name, path in paths.items():
        storage.write(path, files[name])


def _check_alike(spec: TokenizerSpec, folder: str, name: str) -> None:
    """`-t FOLDER` reads tokenflow.json and other tools read the export, so the two must agree."""
    if not storage.exists(own := storage.join(folder, tokenflow_json.NAME)):
        return
    saved = tokenflow_json.loads(storage.read(own), own)
    if name == tokenflow_json.NAME or tokenflow_json.dumps(saved) != tokenflow_json.dumps(spec):
        raise UsageError(f"The export would be at odds with {own}. Choose another folder.")


def refresh_beside(spec: TokenizerSpec, folder: str) -> None:
    """Before saving over another tokenizer, whose export would go on giving the old ids."""
    own, theirs = (storage.join(folder, name) for name in (tokenflow_json.NAME, HF_FILES[0]))
    is_pair = storage.exists(own) and storage.exists(theirs)
    if is_pair and storage.checksum(own) != tokenflow_json.fingerprint(spec):
        write_beside(spec, folder)


def write_beside(spec: TokenizerSpec, folder: str) -> bool:
    """Write the files for AutoTokenizer if they are exact. Those of an earlier run never stay."""
    for name in HF_FILES:
        storage.remove(storage.join(folder, name))
    try:
        files = tokenizer_json.files(spec, force=False)
    except Inexact as reason:
        log.info("No Hugging Face files were written for this tokenizer: %s.", reason)
        return False
    for name, data in files.items():
        storage.write(storage.join(folder, name), data)
    return True
