"""Byte-level WordPiece. With no prefix it encodes by longest match."""

from dataclasses import replace
from itertools import zip_longest

from tokenflow.interchange import byte_level
from tokenflow.interchange.common import Inexact, Json, Lacking
from tokenflow.interchange.models.unigram import check_plain_pieces
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.alphabet import spell
from tokenflow.vocabulary.spec import TokenizerSpec

# BERT's ## could not be told from text that starts so. This is outside the byte-level alphabet.
PREFIX = "‿"
NO_LIMIT = 2**31 - 1

_UNMARK = {"type": "Replace", "pattern": {"String": PREFIX}, "content": ""}


def read(document: Json, added: tuple[AddedToken, ...]) -> TokenizerSpec:
    model = document["model"]
    decoder = [step for step in byte_level.steps_of(document.get("decoder")) if step != _UNMARK]
    splitting = byte_level.read_splitting(
        document | {"decoder": {"type": "Sequence", "decoders": decoder}}
    )
    prefix = model["continuing_subword_prefix"]
    if prefix not in (PREFIX, "") or model["max_input_chars_per_word"] < NO_LIMIT:
        raise Lacking("this kind of WordPiece")
    marked = {text: id for text, id in model["vocab"].items() if prefix and text[:1] == prefix}
    plain = {text: id for text, id in model["vocab"].items() if text not in marked}
    first = byte_level.read_tokens(plain, added)
    later = byte_level.read_tokens({text[1:]: id for text, id in marked.items()}, added)
    if any(
        (Vocabulary(tokens).byte_ids < 0).any() for tokens in (first, later if prefix else first)
    ):
        raise Lacking("an unknown token")
    tokens = tuple(a or b for a, b in zip_longest(first, later, fillvalue=b""))
    vocabulary = byte_level.with_added(Vocabulary(tokens), added)
    vocabulary = replace(vocabulary, continuing=tuple(sorted(marked.values())))
    return TokenizerSpec(vocabulary, splitting, "wordpiece", "wordpiece" if prefix else "longest")


def write(spec: TokenizerSpec) -> Json:
    vocabulary = spec.vocabulary
    components = byte_level.write_splitting(spec.splitting)
    check_plain_pieces(vocabulary)
    marked = set(vocabulary.continuing)
    if marked and spec.encoder != "wordpiece":
        raise Inexact("its continuation pieces spell the same bytes as other tokens")
    first = tuple(b"" if id in marked else token for id, token in enumerate(vocabulary.tokens))
    vocab = byte_level.write_vocab(Vocabulary(first, added=vocabulary.added))
    vocab |= {PREFIX + spell(vocabulary.tokens[id]): id for id in vocabulary.continuing}
    _hide_special(spec, vocab)
    if marked:
        components["decoder"] = {"type": "Sequence", "decoders": [_UNMARK, components["decoder"]]}
    model = {
        "type": "WordPiece",
        "unk_token": "[UNK]",  # required, and never used
        "continuing_subword_prefix": PREFIX if marked else "",
        "max_input_chars_per_word": NO_LIMIT,
        "vocab": dict(sorted(vocab.items(), key=lambda entry: entry[1])),
    }
    return components | {"model": model}


def _hide_special(spec: TokenizerSpec, vocab: dict[str, int]) -> None:
    """The model would match listed tokens in ordinary text. Unlisted, they take the next ids."""
    vocabulary = spec.vocabulary
    if any(PREFIX in token.text for token in vocabulary.added):
        raise Inexact(f"an added token holds {PREFIX}, which marks continuation pieces")
    tokens = dict(enumerate(vocabulary.tokens))
    hidden = sorted(token.id for token in vocabulary.added if not tokens.get(token.id))
    if hidden != list(range(len(vocab) - len(hidden), len(vocab))):
        raise Inexact("its special tokens do not directly follow all the others")
    for token in vocabulary.added:
        if token.id in hidden:
            del vocab[token.text]
