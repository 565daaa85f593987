"""Hugging Face's tokenizer.json, with what the files beside it add."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.interchange import (
    chains,
    character_level,
    foreign,
    markers,
    models,
    sentencepiece,
    side_files,
)
from tokenflow.interchange.added_tokens import read_added, vocab_of, write_added
from tokenflow.interchange.byte_level import without_pre_tokenizer
from tokenflow.interchange.common import (
    Finder,
    Inexact,
    Json,
    Lacking,
    check_fixed,
    reading,
    to_json,
)
from tokenflow.interchange.side_files import CONFIG, PROCESSOR
from tokenflow.vocabulary.spec import TokenizerSpec

NAME = "tokenizer.json"
# Or transformers may build the pipeline of the model's type, which gives other ids.
OWN_KEYS = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}


def load(document: Json, place: str, beside: Finder) -> TokenizerSpec:
    config = side_files.read_config(beside)
    with reading(place):
        document = completed(document, config)
        spec = markers.first_found(read(document, place), document, beside)
        spec = replace(spec, carried=carried_in(document, config))
        markers.processor_of(spec)  # so that a damaged one fails now
        return markers.as_named(spec, config, ids_of(document))


def carried_in(document: Json, config: Json) -> Json:
    """What the file says that decides no id. Even a null post-processor overrules the config."""
    is_asked_for = config.get("add_bos_token") or config.get("add_eos_token")
    carried = {}
    if document.get(PROCESSOR) or (is_asked_for and PROCESSOR in document):
        carried[PROCESSOR] = document[PROCESSOR]
    pad = (document.get("padding") or {}).get("pad_token")
    if pad and not config.get("pad_token") and pad in ids_of(document):
        carried["pad_token"] = pad
    return carried


def completed(document: Json, config: Json) -> Json:
    """With the tokens that only the config lists or names, which transformers adds."""
    listed, vocab = list(document.get("added_tokens") or []), vocab_of(document["model"])
    known = {token["content"] for token in listed}
    more = [token for token in side_files.listed_tokens(config) if token["content"] not in known]
    # New ids are given out in turn, so those that take one must come in their order.
    new = iter(sorted((t for t in more if t["content"] not in vocab), key=lambda t: t["id"]))
    listed += [token if token["content"] in vocab else next(new) for token in more]
    known |= {token["content"] for token in more}
    named = side_files.named_tokens(config)
    listed += [token for text, token in named.items() if text not in known and text not in vocab]
    return document | {"added_tokens": listed}


def ids_of(document: Json) -> Mapping[str, int]:
    """The id of every token, as the file spells it."""
    return ChainMap({t.text: t.id for t in read_added(document)}, vocab_of(document["model"]))


def read(document: Json, place: str) -> TokenizerSpec:
    """On the kernels if they have every component; else through `tokenizers`."""
    model = document["model"]
    kind = model.setdefault("type", _type_of(model))
    if model.get("dropout"):
        raise DataError(f"{place} has BPE dropout, so its ids are random. Set dropout to null.")
    added = read_added(document)
    listed = {entry["content"]: entry.get("id") for entry in document.get("added_tokens") or []}
    for token in added:
        if listed[token.text] not in (token.id, None):
            log.warning(
                "%s lists %r as id %r, but Hugging Face gives it %d, and so does tokenflow.",
                *(place, token.text, listed[token.text], token.id),
            )
    try:
        if kind not in models.TYPES.values():
            raise Lacking(f"its {kind} model")
        if pieces := character_level.read(document, added):
            return foreign.read(document, added, native=pieces)
        return models.named(kind).read(document, added)
    except Lacking as lacking:
        native = chains.read(document, added)
        return foreign.read(document, added, "" if native else str(lacking), native)


def _type_of(model: Json) -> str:
    """Older files do not say."""
    if "merges" in model:
        return "BPE"
    if isinstance(model["vocab"], list):
        return "Unigram"
    return "WordPiece" if "max_input_chars_per_word" in model else "WordLevel"


def files(spec: TokenizerSpec, force: bool) -> dict[str, bytes]:
    return {CONFIG: side_files.dumps(config_of(spec)), NAME: to_json(write(spec))}


def write(spec: TokenizerSpec) -> Json:
    check_fixed(spec)
    if spec.foreign and spec.encoder == "tokenizers":
        document = foreign.write(spec.foreign, spec.vocabulary.added)
    elif spec.foreign:
        document = sentencepiece.as_tokenizer_json(spec.foreign, spec.vocabulary.added)
    elif kind := models.TYPES.get(spec.encoder):
        added = list(map(write_added, sorted(spec.vocabulary.added, key=lambda t: t.id)))
        unused = dict.fromkeys(["truncation", "padding", "post_processor"])
        document = {"version": "1.0", **unused, "added_tokens": added}
        document |= models.named(kind).write(spec)
        if kind != "BPE":
            document = without_pre_tokenizer(document)
    else:
        raise Inexact(f"Hugging Face has no model that encodes as {spec.encoder!r} does")
    if processor := markers.processor_of(spec):
        document[PROCESSOR] = processor
    return document


def config_of(spec: TokenizerSpec) -> Json:
    """Its tokenizer_config.json."""
    config = OWN_KEYS | {key: value for key, value in spec.carried.items() if key != PROCESSOR}
    texts = {id: text for text, id in spec.special_tokens.items()}
    for key, id in zip(markers.KEYS, (spec.bos_id, spec.eos_id), strict=True):
        if id in texts and side_files.text_of(config.get(key)) != texts[id]:
            config[key] = texts[id]
    return config
