"""The tokenizer.json files that are stored as they are, whichever engine runs them."""

import json
from contextlib import suppress

from tokenflow.encoding.foreign import failures_of, huggingface
from tokenflow.interchange.added_tokens import read_added, vocab_of, write_added
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.character_level import piece_bytes
from tokenflow.interchange.common import Inexact, Json, to_json
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import unspell
from tokenflow.vocabulary.pieces import Pieces
from tokenflow.vocabulary.spec import Foreign, TokenizerSpec
from tokenflow.vocabulary.tokens import by_id


def read(
    document: Json,
    added: tuple[AddedToken, ...],
    lacking: str = "",
    native: TokenizerSpec | Pieces | None = None,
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
