"""The tokenizer in a GGUF file of llama.cpp. Each kind becomes a tokenizer.json document."""

import io
import re
from base64 import b64encode
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from tokenflow.errors import DataError
from tokenflow.interchange import bert_list, byte_level, models, side_files, tokenizer_json
from tokenflow.interchange.added_tokens import write_added
from tokenflow.interchange.common import Json, Lacking, Source, checked, reading
from tokenflow.interchange.gguf_header import MAGIC, Header
from tokenflow.interchange.sentencepiece import merges_by_score
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import TokenizerSpec

# The file holds only a name for its splitting, and nothing about normalization.
_PRE: dict[str, Json] = {
    name: rules
    for names, rules in {
        "gpt-2 mpt": {"pattern": "gpt2"},
        "smollm starcoder refact": {"pattern": "gpt2", "digits": "single"},
        "llama-bpe llama3 llama-v3": {"pattern": "llama3"},
        "qwen2 deepseek-r1-qwen": {"pattern": "qwen2"},
        "qwen35": {"pattern": "qwen3.5"},
        "gpt-4o llama4": {"pattern": "o200k"},
        "tekken": {"pattern": "tekken"},
        "deepseek-v3": {"pattern": "deepseek"},
        "kimi-k2": {"pattern": "kimi"},
    }.items()
    for name in names.split()
}
_TAKE_WHOLE_CHUNKS = ("llama3", "o200k", "tekken", "kimi")  # the patterns of models made by ranks

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_TEMPLATE = "tokenizer.chat_template"
_LONGEST_PIECE = 512  # as in SentencePiece
_PADDING = re.compile(r"\[PAD\d+\]")  # the converter's name for a spare row of the embeddings
_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}


class _Keys:
    """The header's values under tokenizer.ggml, and the lists that all kinds make of them."""

    def __init__(self, file: Source) -> None:
        self.place = file.path
        self.values = Header(io.BytesIO(file.data[len(MAGIC) :])).values

    def __getitem__(self, key: str) -> Any:
        return self.values[f"tokenizer.ggml.{key}"]

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(f"tokenizer.ggml.{key}", default)

    def for_each_token(self, key: str) -> list[Any]:
        if len(self[key]) != len(self["tokens"]):
            raise ValueError(f"its lists tokens and {key} differ in length")
        return self[key]

    @cached_property
    def vocab(self) -> dict[str, int]:
        tokens, types = self["tokens"], self.for_each_token("token_type")
        "".join(tokens).encode()  # which fails unless all are UTF-8
        vocab = {text: id for id, text in enumerate(tokens)}
        if len(vocab) < len(tokens) or "" in vocab:
            raise ValueError("a token is empty or is listed twice")
        return {t: id for t, id in vocab.items() if types[id] == _NORMAL or not _PADDING.match(t)}

    @cached_property
    def added(self) -> tuple[AddedToken, ...]:
        types, markers = self["token_type"], (self.marker("bos"), self.marker("eos"))
        # The file has no such flag, so llama.cpp too goes by the model's name.
        is_phi = bool(re.search("phi-?3", str(self.values.get("general.name")), re.IGNORECASE))
        return tuple(
            AddedToken(
                *(text, id, types[id] != _USER_DEFINED),
                rstrip=is_phi and text not in ("<unk>", "<s>", "<|endoftext|>"),
            )
            for text, id in self.vocab.items()
            if types[id] in (_UNKNOWN, _CONTROL, _USER_DEFINED) or text in markers
        )

    @property
    def templates(self) -> dict[str, str]:
        return {
            key.removeprefix(_TEMPLATE)[1:] or "default": checked(str, text)
            for key, text in self.values.items()
            if f"{key}.".startswith(f"{_TEMPLATE}.")
        }

    def marker(self, role: str, default: int | None = None) -> str | None:
        id = self.get(f"{role}_token_id", default)
        if id is None or id in (-1, 2**32 - 1):
            return None
        if not 0 <= id < len(self["tokens"]):
            raise ValueError(f"its {role}_token_id, {id}, is not the id of a token")
        return self["tokens"][id]

    @property
    def config(self) -> Json:
        """What decides no id, in the words of tokenizer_config.json."""
        config = {key: self.get(key) for key in ("add_bos_token", "add_eos_token")}
        config |= {"pad_token": self.marker("padding"), "unk_token": self.marker("unknown")}
        return {key: value for key, value in config.items() if value is not None}

    def read(self, model: Json, decoders: list[Json], **parts: Json | None) -> TokenizerSpec:
        document = {
            "version": "1.0",
            "added_tokens": list(map(write_added, self.added)),
            **dict.fromkeys(["normalizer", "pre_tokenizer", "post_processor"]) | parts,
            "decoder": _sequence("decoders", decoders),
            "model": model,
        }
        return tokenizer_json.read(document, self.place)


def load(file: Source) -> TokenizerSpec:
    try:
        with reading(file.path):
            keys = _Keys(file)
            if (model := keys.get("model")) is None:
                raise Lacking("no tokenizer (of a model in several files, only the first has one)")
            if model not in _MODELS:
                raise Lacking(f"the tokenizer model {model!r}, which tokenflow does not know")
            spec = _MODELS[model](keys)
            return replace(
                spec,
                bos_token=keys.marker("bos") or spec.bos_token,
                eos_token=keys.marker("eos") or spec.eos_token,
                carried=side_files.with_templates(spec.carried | keys.config, keys.templates),
            )
    except Lacking as what:
        raise DataError(f"{file.path} has {what}. Give the model's tokenizer.json.") from None


def _byte_level(keys: _Keys) -> TokenizerSpec:
    if (pre := keys.get("pre")) is None:
        raise Lacking("no tokenizer.ggml.pre, which says how its text is split")
    if pre not in _PRE:
        raise Lacking(f"the pre-tokenizer {pre!r}, and tokenflow knows only {', '.join(_PRE)}")
    model = {"vocab": keys.vocab, "merges": keys["merges"]}
    model["ignore_merges"] = _PRE[pre]["pattern"] in _TAKE_WHOLE_CHUNKS
    document = byte_level.write_splitting(Splitting(pattern="gpt2")) | {"model": model}
    spec = models.named("BPE").read(document, keys.added)
    return replace(spec, splitting=Splitting.parse(_PRE[pre]))


def _by_scores(keys: _Keys) -> TokenizerSpec:
    vocab, types, scores = keys.vocab, keys["token_type"], keys.for_each_token("scores")
    pieces = {text: scores[id] for text, id in vocab.items() if types[id] == _NORMAL}
    if (longest := max(map(len, pieces))) > _LONGEST_PIECE:
        raise ValueError(f"it has a token of {longest:,} characters")
    merges = merges_by_score(pieces)
    return _of_characters(keys, merges, keys.get("add_space_prefix", True))


def _by_merges(keys: _Keys) -> TokenizerSpec:
    merges = [merge.split(" ") for merge in keys["merges"]]
    return _of_characters(keys, merges, keys.get("add_space_prefix", False))


def _of_characters(keys: _Keys, merges: list[list[str]], prefixed: bool) -> TokenizerSpec:
    if keys.get("remove_extra_whitespaces") or keys.get("precompiled_charsmap"):
        raise Lacking("a normalizer that llama.cpp would not apply")
    model: Json = {"type": "BPE", "unk_token": keys.marker("unknown", 0), "fuse_unk": True}
    model |= {"byte_fallback": True, "vocab": keys.vocab, "merges": merges}
    normalizers = [{"type": "Prepend", "prepend": "▁"}] * prefixed + [_SPACES]
    decoders: list[Json] = [_SPACES | {"pattern": {"String": "▁"}, "content": " "}]
    decoders += [{"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders += [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * prefixed
    return keys.read(model, decoders, normalizer=_sequence("normalizers", normalizers))


def _unigram(keys: _Keys) -> TokenizerSpec:
    needed = ("precompiled_charsmap", "add_space_prefix", "remove_extra_whitespaces")
    if missing := [key for key in needed if not keys.get(key)]:
        raise Lacking(f"a t5 tokenizer without {missing[0]}")
    pieces = list(zip(keys["tokens"], keys.for_each_token("scores"), strict=True))
    unknown = keys.vocab[keys.marker("unknown", 2) or ""]
    table = b64encode(bytes(byte & 255 for byte in keys["precompiled_charsmap"])).decode()
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    return keys.read(
        {"type": "Unigram", "unk_id": unknown, "vocab": pieces[: max(keys.vocab.values()) + 1]},
        [metaspace],
        normalizer={"type": "Precompiled", "precompiled_charsmap": table},
        pre_tokenizer=_sequence("pretokenizers", [{"type": "WhitespaceSplit"}, metaspace]),
    )


def _wordpiece(keys: _Keys) -> TokenizerSpec:
    """The converter marks the pieces that start a word, where BERT marks the others."""

    def unmarked(text: str) -> str:
        return text if text[0] + text[-1] == "[]" else text[1:] if text[0] == "▁" else f"##{text}"

    config = {
        "do_lower_case": keys.get("normalizer.lowercase"),
        "strip_accents": keys.get("normalizer.strip_accents"),
    }
    vocab = {unmarked(text): id for text, id in keys.vocab.items()}
    return tokenizer_json.load(bert_list.document(vocab, config), keys.place, lambda _: None)


def _sequence(key: str, steps: list[Json]) -> Json:
    return {"type": "Sequence", key: steps} if steps[1:] else steps[0]


_MODELS: dict[str, Callable[[_Keys], TokenizerSpec]] = {
    "gpt2": _byte_level,
    "llama": _by_scores,
    "gemma4": _by_merges,
    "t5": _unigram,
    "bert": _wordpiece,
}
