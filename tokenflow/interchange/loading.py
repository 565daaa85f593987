"""From a folder, file or name to a tokenizer, whatever its format."""

import codecs
import os
from collections.abc import Iterable, Mapping
from functools import partial

from tokenflow import storage
from tokenflow.console import log, readable_size
from tokenflow.errors import DataError, UsageError
from tokenflow.interchange import (
    batchbpe,
    bert_list,
    gpt2,
    hub,
    ranks,
    sentencepiece,
    side_files,
    tokenflow_json,
    tokenizer_json,
)
from tokenflow.interchange.common import Finder, parse_json, reading
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary.spec import TokenizerSpec, byte_spec

SpecialTokens = Mapping[str, int | None] | Iterable[str]

MOST_BYTES = 500_000_000  # fifteen times the largest files in use

_OWN = (tokenflow_json.NAME, f"tokenizer/{tokenflow_json.NAME}")
_FOREIGN = (tokenizer_json.NAME, *sentencepiece.NAMES, gpt2.MERGES, ranks.NAME, bert_list.NAME)
_SUFFIXES = (".json", ".txt", ".model", ".tiktoken", ".bpe")


def load(
    location: storage.Location, pattern: str | None = None, special_tokens: SpecialTokens = ()
) -> TokenizerSpec:
    name = os.fspath(location)
    splitting = None if pattern is None else Splitting.parse({"pattern": pattern})
    if name == "byte" and not storage.exists(name):
        spec = byte_spec()
    else:
        path, beside = _locate(name)
        spec = _read(path, beside, splitting)
        if path.rpartition("/")[2] in (tokenflow_json.NAME, gpt2.VOCAB, *_FOREIGN):
            spec = side_files.carrying(spec, beside)
        was_chosen = path.endswith(sentencepiece.NAMES) and not name.endswith(sentencepiece.NAMES)
        if was_chosen and spec.encoder == "sentencepiece":
            log.warning(
                "%s has no tokenizer.json, so the ids are those of its SentencePiece file. For "
                "some models, transformers shifts them or adds more.",
                name,
            )
    if splitting and splitting.pattern != spec.splitting.pattern:
        raise UsageError(f"{name} has a split pattern of its own. Leave out --pattern.")
    if spec.foreign and spec.foreign.lacking:
        log.warning(
            "%s runs through `%s`, which is slower: tokenflow's kernels lack %s.",
            *(name, spec.encoder, spec.foreign.lacking),
        )
    return _with_missing(spec, special_tokens)


def _locate(name: str) -> tuple[str, Finder]:
    """The main file, and a way to find the files beside it."""
    model = name.removeprefix("hf://")
    if not (model != name and hub.is_name(model)):
        place = storage.absolute(name)
        parent = place.rpartition("/")[0]
        if name and storage.is_folder(place):
            find = partial(_find_in, place)
            if path := next(filter(None, map(find, _OWN + _FOREIGN)), None):
                return path, find
            raise DataError(
                f"The folder {name} holds no {tokenflow_json.NAME} or {tokenizer_json.NAME}. "
                "Name a folder that `train` wrote, or the tokenizer's file."
            )
        if name and storage.exists(place):
            return place, partial(_find_in, parent)
        # A mistyped path must not fetch a stranger's model.
        is_path = name.endswith(_SUFFIXES) or ("/" in name and storage.is_folder(parent))
        if is_path or not hub.is_name(name):
            raise DataError(
                f"There is no tokenizer at {name}. Give a folder that `train` wrote, a tokenizer's "
                "file, or a Hugging Face model as hf://OWNER/NAME."
            )
    find = partial(hub.find, model)
    if path := next(filter(None, map(find, (*_FOREIGN, tokenflow_json.NAME))), None):
        return path, find
    raise DataError(
        f"There is no file or folder {name}, and the Hugging Face Hub gave no tokenizer of that "
        "name. Check the spelling and the network."
    )


def _find_in(folder: str, name: str) -> str | None:
    path = storage.join(folder, name)
    return path if storage.exists(path) else None


def _read(path: str, beside: Finder, splitting: Splitting | None) -> TokenizerSpec:
    """By content where that tells, since three formats use the name tokenizer.model."""
    with storage.open_binary(path) as file:
        data = file.read(MOST_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    if len(data) > MOST_BYTES:
        raise DataError(f"{path} is over {readable_size(MOST_BYTES)}, too large for a tokenizer.")
    name = path.rpartition("/")[2]
    if name == tokenflow_json.NAME:
        return tokenflow_json.loads(data, path)
    if data.lstrip().startswith(b"{"):
        document = parse_json(data, path)
        if isinstance(document.get("model"), dict):
            # The files around one of another name may belong to another tokenizer.
            is_usual = name == tokenizer_json.NAME
            return tokenizer_json.load(document, path, beside if is_usual else lambda _: None)
        if document.get("format") == tokenflow_json.FORMAT:
            return tokenflow_json.loads(data, path)
        if name.endswith(gpt2.VOCAB) and (merges := beside(name.replace(gpt2.VOCAB, gpt2.MERGES))):
            return gpt2.load(path, merges, beside, splitting)
    elif name.endswith(gpt2.MERGES):
        if vocab := beside(name.replace(gpt2.MERGES, gpt2.VOCAB)):
            return gpt2.load(vocab, path, beside, splitting)
    elif name.endswith(bert_list.NAME):
        return bert_list.load(data, path, beside)
    elif data.startswith((b"minbpe ", b"BatchBPE ")):
        return batchbpe.load(data, path)
    elif ranks.LINE.match(data):
        return ranks.load(data, path, splitting)
    elif data.startswith(b"\n"):
        with reading(path):
            return sentencepiece.read(data)
    raise DataError(
        f"{path} is not a tokenizer that tokenflow reads: tokenflow.json, tokenizer.json, "
        "vocab.json with merges.txt, BERT's vocab.txt, a rank file, or a minbpe, BatchBPE or "
        "SentencePiece .model."
    )


def _with_missing(spec: TokenizerSpec, special_tokens: SpecialTokens) -> TokenizerSpec:
    if not isinstance(special_tokens, Mapping):
        texts = [special_tokens] if isinstance(special_tokens, str) else special_tokens
        special_tokens = dict.fromkeys(texts)
    own = spec.special_tokens
    missing = {
        text: id
        for text, id in special_tokens.items()
        if text not in own or id not in (None, own[text])
    }
    return spec.with_special_tokens(missing) if missing else spec
