"""From a folder, file or name to a tokenizer, whatever its format."""

import os
from collections.abc import Iterable, Mapping
from functools import partial

from tokenflow import storage, tokenizer_file
from tokenflow.errors import DataError
from tokenflow.interchange import hub, tokenizer_json
from tokenflow.interchange.common import Finder, read_json
from tokenflow.tokenizer import Tokenizer

SpecialTokens = Mapping[str, int | None] | Iterable[str]


def load(
    location: storage.Location, pattern: str | None = None, special_tokens: SpecialTokens = ()
) -> Tokenizer:
    name, place = os.fspath(location), storage.absolute(location)
    if storage.is_folder(place):
        find: Finder = partial(_find_in, place)
        path = find(tokenizer_file.NAME) or find("tokenizer/" + tokenizer_file.NAME)
        path = path or find(tokenizer_json.NAME)
    elif storage.exists(place):
        find, path = partial(_find_in, place.rpartition("/")[0]), place
    elif hub.is_name(name):
        find = partial(hub.find, name)
        path = find(tokenizer_json.NAME)
    else:
        path = None
    if path is None:
        raise DataError(f"There is no tokenizer at {name}.")
    if path.endswith(tokenizer_file.NAME):
        return tokenizer_file.loads(storage.read(path), path)
    return tokenizer_json.load(read_json(path), path, find)


def _find_in(folder: str, name: str) -> str | None:
    path = storage.join(folder, name)
    return path if storage.exists(path) else None
