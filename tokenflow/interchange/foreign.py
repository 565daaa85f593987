"""The tokenizer.json files that need `tokenizers`, because the kernels lack a component."""

import json
from contextlib import suppress

from tokenflow.console import log
from tokenflow.encoding.foreign import failures_of, huggingface
from tokenflow.interchange.added_tokens import read_added, vocab_of, write_added
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import Inexact, Json, Lacking, to_json
from tokenflow.interchange.sentencepiece import piece_bytes
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import unspell
from tokenflow.vocabulary.spec import Foreign, TokenizerSpec
from tokenflow.vocabulary.tokens import by_id


def read(
    document: Json,
    added: tuple[AddedToken, ...],
    lacking: str = "",
    native: TokenizerSpec | None = None,
) -> TokenizerSpec:
    """Stored as the file that it is. `native` runs it, or else `tokenizers` for want of a part."""
    model, vocab = document["model"], vocab_of(document["model"])
    steps = steps_of(document.get("pre_tokenizer"))
    spelled = _unspelled if any(step["type"] == "ByteLevel" for step in steps) else piece_bytes
    tokens = {id: spelled(text) for text, id in vocab.items()} | {t.id: b"" for t in added}
    vocabulary = Vocabulary(by_id(tokens), added=added)
    unknown = model.get("unk_id", vocab.get(model.get("unk_token", "")))
    file = Foreign(source_of(document, added), lacking, unknown, len(added), native)
    if not native:
        with failures_of("tokenizers"):
            huggingface.load(file.source)  # so that a damaged file fails now
    algorithm = model["type"].lower()
    return TokenizerSpec(
        vocabulary, Splitting(pattern="none"), algorithm, "tokenizers", foreign=file
    )


def read_bert(document: Json, added: tuple[AddedToken, ...]) -> TokenizerSpec:
    """Raises Lacking unless the WordPiece kernel can run its model."""
    import tokenizers

    model, normalizer = document["model"], document.get("normalizer") or {}
    # This one never looks across words, so each can be normalized once and remembered.
    if normalizer.get("type") != "BertNormalizer":
        raise Lacking("its normalizer")
    if any(token.normalized for token in added):
        raise Lacking("added tokens that are found after BERT's normalizer")
    if model["continuing_subword_prefix"] != "##" or model["unk_token"] not in model["vocab"]:
        raise Lacking("this kind of WordPiece")
    if not tokenizers.__version__.startswith("0."):
        raise Lacking("BERT's normalizer, which only `tokenizers<1` lends")
    log.info("BERT's normalizer and pre-tokenizer run in `tokenizers`; its model in tokenflow.")
    return read(document, added, lacking="")


def source_of(document: Json, added: tuple[AddedToken, ...]) -> bytes:
    """The file as it is stored."""
    listed = list(map(write_added, added))
    return to_json(document | {"truncation": None, "padding": None} | {"added_tokens": listed})


def write(file: Foreign, added: tuple[AddedToken, ...]) -> Json:
    """The tokenizer.json, with the tokens that were added since it was read."""
    document = json.loads(file.source)
    document["added_tokens"] += map(write_added, added[file.own_added :])
    if read_added(document) != added:
        raise Inexact("Hugging Face would renumber the added tokens. Give them the next ids")
    return document


def _unspelled(text: str) -> bytes:
    with suppress(UnicodeEncodeError):
        return unspell(text)
    return text.encode()
