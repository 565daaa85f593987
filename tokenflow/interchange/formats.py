"""The formats that `load` reads. Each is a module and a line of the table at the end."""

from collections.abc import Callable
from typing import NamedTuple

from tokenflow.errors import DataError
from tokenflow.interchange import (
    batchbpe,
    bert_list,
    gguf,
    gguf_header,
    gpt2,
    kimi,
    ranks,
    sentencepiece,
    tekken,
    tokenflow_json,
    tokenizer_json,
    tokenizer_json_v2,
)
from tokenflow.interchange.common import Source, reading
from tokenflow.vocabulary.spec import TokenizerSpec


class Format(NamedTuple):
    title: str
    is_one: Callable[[Source], object]
    load: Callable[[Source], TokenizerSpec]
    says_normalization: bool = True  # or else the user may


def format_of(file: Source) -> Format:
    """By content where that tells, since three formats use the name tokenizer.model."""
    if found := next((format for format in _FORMATS if format.is_one(file)), None):
        return found
    titles = ", ".join(format.title for format in _FORMATS)
    raise DataError(f"{file.path} is not a tokenizer that tokenflow reads: {titles}.")


def _is_own(file: Source) -> bool:
    return file.name == tokenflow_json.NAME or file.document.get("format") == tokenflow_json.FORMAT


def _hugging_face(file: Source) -> TokenizerSpec:
    # The files around one of another name may belong to another tokenizer.
    beside = file.beside if file.name == tokenizer_json.NAME else lambda _: None
    if file.document.get("version", "1.0") != "1.0":
        return tokenizer_json_v2.load(file.document, file.path, beside)
    spec = tokenizer_json.load(file.document, file.path, beside)
    tekken.warn_if_at_odds(spec, file.path, beside)
    return spec


def _partner(file: Source) -> str | None:
    """The other of GPT-2's two files, if this is one of them."""
    own, other = (gpt2.VOCAB, gpt2.MERGES) if file.document else (gpt2.MERGES, gpt2.VOCAB)
    return file.beside(file.name.replace(own, other)) if file.name.endswith(own) else None


def _gpt2(file: Source) -> TokenizerSpec:
    other = str(_partner(file))
    vocab, merges = (file.path, other) if file.document else (other, file.path)
    return gpt2.load(vocab, merges, file.beside, file.splitting)


def _sentencepiece(file: Source) -> TokenizerSpec:
    with reading(file.path):
        return sentencepiece.read(file.data)


# The first that knows a file reads it.
_FORMATS = [
    Format(tokenflow_json.NAME, _is_own, lambda f: tokenflow_json.loads(f.data, f.path)),
    Format(tokenizer_json.NAME, lambda f: isinstance(f.document.get("model"), dict), _hugging_face),
    Format(tekken.NAME, lambda f: isinstance(f.document.get("config"), dict), tekken.load),
    Format("GGUF", lambda f: f.data.startswith(gguf_header.MAGIC), gguf.load, False),
    Format("vocab.json with merges.txt", _partner, _gpt2, False),
    Format(
        "BERT's vocab.txt",
        lambda f: f.name.endswith(bert_list.NAME) and not f.document,
        lambda f: bert_list.load(f.data, f.path, f.beside),
    ),
    Format(
        "a minbpe or BatchBPE .model",
        lambda f: f.data.startswith((b"minbpe ", b"BatchBPE ")),
        lambda f: batchbpe.load(f.data, f.path),
    ),
    Format("Kimi's tiktoken.model", kimi.is_one, kimi.load),
    Format("a rank file", lambda f: ranks.LINE.match(f.data), ranks.load, False),
    Format(
        "a SentencePiece .model", lambda f: f.data[:1] == b"\n" and not f.document, _sentencepiece
    ),
]
