"""The parts of tokenizer.json that all byte-level models share: splitting and spelling."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from tokenflow.interchange import portable
from tokenflow.interchange.common import Inexact, Json, Lacking, ids_by_token
from tokenflow.settings import patterns
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import spell, unspell
from tokenflow.vocabulary.tokens import by_id

_FORMS = ("NFC", "NFD", "NFKC", "NFKD")
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
_SPELLING = {"type": "ByteLevel"}  # the normalizer that does what the step above does
_STORED_BY_NAME = ("gpt2", "gpt4", "cl100k", "o200k", "qwen2", "none")


def _split(regex: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


_DIGITS = {name: _split(regex) for name, regex in patterns.DIGITS.items()}


def steps_of(component: Json | None) -> list[Json]:
    """A normalizer, pre-tokenizer, processor or decoder as a flat list."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    [steps] = [value for key, value in component.items() if key != "type"]
    return [step for inner in steps for step in steps_of(inner)]


def read_splitting(document: Json) -> Splitting:
    found = {"pattern": "none"}
    normalizers, steps = (steps_of(document.get(key)) for key in ("normalizer", "pre_tokenizer"))
    if normalizers[-1:] == [_SPELLING] and not steps and not _has_normalized_tokens(document):
        normalizers, steps = normalizers[:-1], [_BYTES]
    for step in normalizers:
        if step["type"] not in _FORMS or "normalize" in found:
            raise Lacking(f"the {step['type']} normalizer")
        found["normalize"] = step["type"].lower()
    if not steps or steps[-1]["type"] != "ByteLevel":
        raise Lacking("a vocabulary that is not byte-level")
    last = steps.pop()
    if last["add_prefix_space"]:
        raise Lacking("add_prefix_space")
    for name, step in [*_DIGITS.items(), ("single", {"type": "Digits", "individual_digits": True})]:
        if steps[:1] == [step]:
            found["digits"] = name
    steps = steps["digits" in found :]
    if last.get("use_regex", True):
        found["pattern"] = "gpt2"
    elif steps and steps[0]["type"] == "Split":
        found["pattern"] = _pattern_name(steps.pop(0))
    if steps:
        raise Lacking(f"its {steps[0]['type']} pre-tokenizer")
    for step in steps_of(document.get("decoder")):
        if step["type"] != "ByteLevel":
            raise Lacking(f"the {step['type']} decoder")
    return Splitting.parse(found)


def _pattern_name(split: Json) -> str:
    """A file with any other pattern is stored whole, which its fingerprint depends on."""
    regex = split["pattern"].get("Regex", "")
    # A named pattern matches all of any text, so removing what it misses removes nothing.
    keeps_all = (split["behavior"], split["invert"]) in [("Isolated", False), ("Removed", True)]
    with suppress(ValueError):
        name = patterns.canonical(regex)
        if keeps_all and name in _STORED_BY_NAME and "\\" in regex and "{1,3}+" not in regex:
            return name
    raise Lacking("its split pattern")


def write_splitting(splitting: Splitting) -> Json:
    """The normalizer, pre-tokenizer and decoder."""
    if others := splitting.to_saved().keys() - {"pattern", "normalize", "digits"}:
        raise Inexact(f"it uses {min(others)}, which Hugging Face does not have")
    steps = [_DIGITS[splitting.digits]] if splitting.digits in _DIGITS else []
    if splitting.pattern == "cl100k":
        steps.append(_split(patterns.HUGGING_FACE_CL100K))
    elif splitting.pattern not in ("gpt2", "none"):
        portable.check(splitting.pattern)
        steps += map(_split, patterns.as_regex(splitting.pattern).split(patterns.THEN))
    steps.append(_BYTES | {"use_regex": splitting.pattern == "gpt2"})
    form = splitting.normalize.upper()
    return {
        "normalizer": {"type": form} if form in _FORMS else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps} if steps[1:] else steps[0],
        "decoder": dict(_BYTES),
    }


def without_pre_tokenizer(document: Json) -> Json:
    """`tokenizers` 1.0 has the ByteLevel pre-tokenizer only for BPE. Unsplit text needs none."""
    if document["pre_tokenizer"] != _BYTES or _has_normalized_tokens(document):
        return document
    steps = [*steps_of(document["normalizer"]), _SPELLING]
    return document | {
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": None,
    }


def _has_normalized_tokens(document: Json) -> bool:
    return any(token["normalized"] for token in document.get("added_tokens") or [])


def read_tokens(vocab: Mapping[str, int], added: tuple[AddedToken, ...]) -> tuple[bytes, ...]:
    """The bytes of each id. An added token that no chunk can spell has none."""
    texts = {token.id: token.text for token in added}
    tokens = {}
    for text, id in vocab.items():
        try:
            tokens[id] = unspell(text)
        except UnicodeEncodeError:
            if id not in texts:
                raise Lacking(f"the token {text!r}, which is not byte-level") from None
            tokens[id] = b""
    if len(tokens) < len(vocab):
        raise ValueError("two tokens have the same id")
    return by_id(tokens)


def with_added(vocabulary: Vocabulary, added: tuple[AddedToken, ...]) -> Vocabulary:
    """Files list added tokens among the others. Keep there only those that merges can reach."""
    if any(token.rstrip for token in added) and any(token.text[0].isspace() for token in added):
        raise Lacking("added tokens that compete for whitespace")
    tokens = list(vocabulary.tokens)
    for token in added:
        spelled = tokens[token.id] if token.id < len(tokens) else b""
        if len(spelled) > 1 and token.id not in vocabulary.whole + vocabulary.stop_list:
            tokens[token.id] = spelled = spelled if token.id in vocabulary.merges else b""
        if spelled not in (b"", token.text.encode()):
            raise Lacking(f"the added token {token.text!r}, whose id also stands for other text")
    return replace(vocabulary, tokens=tuple(tokens), added=added)


def write_vocab(vocabulary: Vocabulary) -> dict[str, int]:
    """Added tokens are listed too, or Hugging Face would renumber them."""
    vocab = {spell(token): id for token, id in ids_by_token(vocabulary.tokens).items()}
    for token in vocabulary.added:
        if vocab.setdefault(token.text, token.id) != token.id:
            raise Inexact(f"{token.text!r} would be both id {vocab[token.text]} and id {token.id}")
    return vocab
