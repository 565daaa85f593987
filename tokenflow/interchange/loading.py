"""From a folder, file or name to a tokenizer, whatever its format."""

import codecs
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tokenflow import storage
from tokenflow.console import log, readable_size
from tokenflow.errors import DataError, UsageError
from tokenflow.interchange import (
    bert_list,
    formats,
    gguf_header,
    gpt2,
    hub,
    kimi,
    load_cache,
    model_folder,
    objects,
    ranks,
    ready_made,
    sentencepiece,
    tekken,
    tokenflow_json,
    tokenizer_json,
)
from tokenflow.interchange.common import Finder, Source, find_in, reading
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary.spec import TokenizerSpec, byte_spec

SpecialTokens = Mapping[str, int | None] | Iterable[str]

MOST_BYTES = 500_000_000  # fifteen times the largest files in use

_OWN = (tokenflow_json.NAME, f"tokenizer/{tokenflow_json.NAME}")
_FOREIGN = (tokenizer_json.NAME, *sentencepiece.NAMES, gpt2.MERGES, ranks.NAME, bert_list.NAME)
_LAST = (tekken.NAME, kimi.NAME)  # a folder that has another file too keeps its fingerprint
_SUFFIXES = (".json", ".txt", ".model", ".tiktoken", ".bpe", ".gguf")
_QWEN = ("qwen2", "qwen3.5")


def load(
    location: storage.Location | Any,
    pattern: str | None = None,
    special_tokens: SpecialTokens = (),
    normalize: str | None = None,
) -> TokenizerSpec:
    if not isinstance(location, str | os.PathLike):
        with TemporaryDirectory(prefix="tokenflow-") as folder:
            objects.write(location, Path(folder))
            return load(folder, pattern, special_tokens, normalize)
    name = os.fspath(location)
    splitting = None if pattern is None else Splitting.parse({"pattern": pattern})
    if not isinstance(special_tokens, Mapping):
        texts = [special_tokens] if isinstance(special_tokens, str) else special_tokens
        special_tokens = dict.fromkeys(texts)
    options = _Options(splitting, normalize, dict(special_tokens))
    if name == "byte" and not storage.exists(name):
        return _as_asked(byte_spec(), name, False, options)
    path, beside = locate(name)
    file = Source(path, _content(path), beside, splitting)
    was_named = name.endswith(file.name)  # rather than its folder or its model
    read = partial(_read, name, options, was_named)
    spec = load_cache.load(file, name, (options, was_named), read)
    if not was_named and path.endswith(sentencepiece.NAMES) and spec.encoder == "sentencepiece":
        log.warning(
            "%s has no tokenizer.json, so the ids are those of its SentencePiece file. For "
            "some models, transformers shifts them or adds more.",
            name,
        )
    return spec


class _Options(NamedTuple):
    splitting: Splitting | None
    normalize: str | None
    special_tokens: dict[str, int | None]


def _read(name: str, options: _Options, was_named: bool, file: Source) -> TokenizerSpec:
    format = formats.format_of(file)
    spec = format.load(file)
    if file.name in (tokenflow_json.NAME, gpt2.VOCAB, *_FOREIGN, *_LAST):
        spec = model_folder.whole(spec, file.path, file.beside, was_named)
    return _as_asked(spec, name, not (format.says_normalization or spec.foreign), options)


def _as_asked(spec: TokenizerSpec, name: str, is_open: bool, options: _Options) -> TokenizerSpec:
    """`is_open` if the file leaves normalization to the user."""
    splitting, normalize, special_tokens = options
    if splitting and splitting.pattern != spec.splitting.pattern:
        raise UsageError(f"{name} has a split pattern of its own. Leave out --pattern.")
    if normalize is not None:
        wanted = Splitting.parse(spec.splitting.model_dump() | {"normalize": normalize})
        if wanted != spec.splitting and not is_open:
            raise UsageError(f"{name} says how its text is normalized. Leave out --normalize.")
        spec = replace(spec, splitting=wanted)
    elif is_open and spec.splitting.pattern in _QWEN:
        log.warning(
            "%s has Qwen's pattern, but cannot say that Qwen normalizes text first. Add "
            "--normalize nfc for Qwen's own ids, or --normalize none to leave text as it is.",
            name,
        )
    if spec.foreign and spec.foreign.lacking:
        log.warning(
            "%s runs through `%s`, which is slower: tokenflow's kernels lack %s.",
            *(name, spec.encoder, spec.foreign.lacking),
        )
    return _with_missing(spec, special_tokens)


def locate(name: str) -> tuple[str, Finder]:
    """The main file, and a way to find the files beside it."""
    if name.startswith(ready_made.PREFIX):
        return ready_made.path(name), lambda _: None
    model = name.removeprefix("hf://")
    if not (model != name and hub.is_name(model)):
        place = storage.absolute(name)
        parent = place.rpartition("/")[0]
        if name and storage.is_folder(place):
            find = partial(find_in, place)
            if path := next(filter(None, map(find, _OWN + _FOREIGN + _LAST)), None):
                return path, find
            raise DataError(
                f"The folder {name} holds no {tokenflow_json.NAME} or {tokenizer_json.NAME}. "
                "Name a folder that `train` wrote, or the file itself, such as a .gguf."
            )
        if name and storage.exists(place):
            return place, partial(find_in, parent)
        # A mistyped path must not fetch a stranger's model.
        is_path = name.endswith(_SUFFIXES) or ("/" in name and storage.is_folder(parent))
        if is_path or not hub.is_name(name):
            raise DataError(
                f"There is no tokenizer at {name}. Give a folder that `train` wrote, a tokenizer's "
                "file, or a Hugging Face model as hf://OWNER/NAME."
            )
    find = partial(hub.find, model)
    if path := next(filter(None, map(find, (*_FOREIGN, tokenflow_json.NAME, *_LAST))), None):
        return path, find
    raise DataError(
        f"There is no file or folder {name}, and the Hugging Face Hub gave no tokenizer of that "
        "name. Check the spelling and the network."
    )


def _content(path: str) -> bytes:
    with storage.open_binary(path) as file:
        if (start := file.read(len(gguf_header.MAGIC))) == gguf_header.MAGIC:
            with reading(path):
                return gguf_header.Header(file).data
        data = start + file.read(MOST_BYTES)
    if len(data) > MOST_BYTES:
        raise DataError(f"{path} is over {readable_size(MOST_BYTES)}, too large for a tokenizer.")
    return data.removeprefix(codecs.BOM_UTF8)


def _with_missing(spec: TokenizerSpec, special_tokens: dict[str, int | None]) -> TokenizerSpec:
    own = spec.special_tokens
    missing = {
        text: id
        for text, id in special_tokens.items()
        if text not in own or id not in (None, own[text])
    }
    return spec.with_special_tokens(missing) if missing else spec
