"""The tokenizer.json files that work on characters: Llama 2's kind, T5's and BERT's."""

import unicodedata
from base64 import b64decode
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tokenflow.chunks.bert import BertRules, kind_of
from tokenflow.chunks.charsmap import Charsmap
from tokenflow.interchange.byte_level import steps_of
from tokenflow.interchange.common import Json, Lacking, checked
from tokenflow.ragged import Ragged
from tokenflow.vocabulary import AddedToken, Vocabulary
from tokenflow.vocabulary.pieces import CharacterBpe, Pieces, Prefix, Unigram, WordPiece, spaced
from tokenflow.vocabulary.tokens import BYTES, by_id

UNKNOWN_PENALTY = 10  # below the least score
_BYTE_PIECES = {f"<0x{byte:02X}>": BYTES[byte] for byte in range(256)}

_PREPEND = {"type": "Prepend", "prepend": "▁"}
MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
_UNMARK = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
_DECODERS = [_UNMARK, {"type": "ByteFallback"}, {"type": "Fuse"}]
_STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
_PREFIXES: dict[str, Prefix] = {"never": "never", "always": "unspaced", "first": "first"}


def read(document: Json, added: tuple[AddedToken, ...]) -> Pieces | None:
    """None for a file of another kind. Raises Lacking for a part that the kernels do not have."""
    model = document["model"]
    normalizers, steps = (steps_of(document.get(key)) for key in ("normalizer", "pre_tokenizer"))
    kinds = [step["type"] for step in steps]
    if any(step["type"] == "ByteLevel" for step in normalizers + steps):
        return None
    if model["type"] == "BPE" and model.get("byte_fallback"):
        decoders = steps_of(document.get("decoder"))
        strips = bool(decoders[3:]) if decoders in (_DECODERS, [*_DECODERS, _STRIP]) else None
        return replace(_bpe(model, normalizers, steps, added), strips=strips)
    is_bert = model["type"] == "WordPiece" and kinds == ["BertPreTokenizer"]
    if not (is_bert or (model["type"] == "Unigram" and "Metaspace" in kinds)):
        return None
    if any(token.normalized for token in added):
        raise Lacking("added tokens that are found after its normalizer")
    if [step["type"] for step in normalizers] != ["BertNormalizer" if is_bert else "Precompiled"]:
        raise Lacking("its normalizer")
    return _wordpiece(model, *normalizers) if is_bert else _unigram(model, normalizers[0], steps)


def write_bpe(model: CharacterBpe, texts: list[str], unknown: int) -> Json:
    """The model, normalizer, pre-tokenizer and decoder for a prefix of "always" or "never"."""
    prefixed = model.prefix == "always"
    vocab = {text: id for id, text in enumerate(texts)}
    merges = [(texts[left], texts[right]) for left, right, _ in model.merges.tolist()]
    options = {"unk_token": texts[unknown], "fuse_unk": True, "byte_fallback": True}
    return {
        "normalizer": {"type": "Sequence", "normalizers": [_PREPEND] * prefixed + [MARK]},
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": _DECODERS + [_STRIP] * prefixed},
        "model": {"type": "BPE", **options, "vocab": vocab, "merges": merges},
    }


def character_bpe(
    vocab: dict[str, int], pairs: Iterable[list[str]], prefix: Prefix
) -> CharacterBpe:
    """`vocab` has the pieces that a text can get, and `pairs` are the merges in order."""
    listed: list[int] = []
    for left, right in pairs:
        listed += vocab[left], vocab[right], vocab[left + right]
    merges = np.array(listed, np.int64).reshape(-1, 3)
    spellings = {id: piece_bytes(text) for text, id in vocab.items()}
    # All spaces have become ▁, so a piece that is a space is never met.
    characters = {ord(text): id for text, id in vocab.items() if len(text) == 1}
    characters[ord(" ")] = characters.pop(ord("▁"), -1)
    symbols = np.full(257 + max(127, *characters), -1, np.int64)
    symbols[:256] = [vocab.get(text, -1) for text in _BYTE_PIECES]
    symbols[256 + np.array([*characters])] = [*characters.values()]
    is_spelled = (symbols[:256] >= 0) | np.append(symbols[256:384] >= 0, [False] * 128)
    if "▁" not in vocab or not is_spelled.all():
        raise Lacking("BPE with an unknown token")
    if len(spellings) < len(vocab) or np.isin(merges, symbols[:256]).any():
        raise Lacking("pieces that share an id, or merges of bytes")
    return CharacterBpe(Ragged.from_bytes(by_id(spellings)), symbols, merges, prefix)


def piece_bytes(piece: str) -> bytes:
    """What a piece in SentencePiece's notation stands for."""
    return _BYTE_PIECES.get(piece) or spaced(piece)


def _bpe(
    model: Json, normalizers: list[Json], steps: list[Json], added: tuple[AddedToken, ...]
) -> CharacterBpe:
    for option in ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges"):
        if model.get(option):
            raise Lacking(option)
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    late = [token for token in added if token.normalized]
    if normalizers in ([MARK], [_PREPEND, MARK]) and all(map(_cuts_at_spaces, steps)):
        if any(token.lstrip or token.rstrip or token.single_word for token in late):
            raise Lacking("added tokens that look at the normalized text around them")
        return character_bpe(model["vocab"], pairs, "always" if normalizers[1:] else "never")
    if late and not normalizers:
        raise Lacking("normalized added tokens beside its pre-tokenizer")
    if normalizers or len(steps) != 1:
        raise Lacking("its normalizer or pre-tokenizer")
    prefix, splits = _metaspace(*steps)
    # Cutting before each ▁ only keeps these merges from being made.
    pairs = (pair for pair in pairs if not (splits and pair[1].startswith("▁")))
    return character_bpe(model["vocab"], pairs, prefix)


def _cuts_at_spaces(step: Json) -> bool:
    """Gemma's does, and so does nothing: its normalizer leaves none."""
    return step["type"] == "Split" and step["pattern"] == {"String": " "} and not step["invert"]


def _metaspace(step: Json) -> tuple[Prefix, bool]:
    """Its prefix, and whether it cuts before each ▁."""
    known = step["type"] == "Metaspace" and step["replacement"] == "▁"
    if not (known and step.get("add_prefix_space", True)):
        raise Lacking("its pre-tokenizer")
    return _PREFIXES[step.get("prepend_scheme", "always")], step.get("split") is not False


def _unigram(model: Json, normalizer: Json, steps: list[Json]) -> Unigram:
    if steps[:-1] != [{"type": "WhitespaceSplit"}] or _metaspace(steps[-1]) != ("unspaced", True):
        raise Lacking("its pre-tokenizer")
    pieces, unknown = checked(list[tuple[str, float]], model["vocab"]), model.get("unk_id")
    if (
        model.get("byte_fallback")
        or unknown not in range(len(dict(pieces)))
        or len(dict(pieces)) < len(pieces)
    ):
        raise Lacking("this kind of Unigram")
    table = b64decode(normalizer["precompiled_charsmap"] or "", validate=True)
    if not (table and Charsmap(table).keeps_words_apart()):
        raise Lacking("its normalizer")
    scores = [_as_parsed(score) for _, score in pieces]
    spellings = Ragged.from_bytes(b"" if " " in text else spaced(text) for text, _ in pieces)
    sums = np.array([*scores, min(scores) - UNKNOWN_PENALTY])
    return Unigram(spellings, sums, model["unk_id"], Charsmap(table))


def _as_parsed(score: float) -> float:
    """Hugging Face rounds a number's digits and then divides, which can change the last bit."""
    digits, _, exponent = repr(score).partition("e")
    whole, _, fraction = digits.partition(".")
    number, power = float(int(whole + fraction)), int(exponent or 0) - len(fraction)
    if abs(power) > 100:
        raise Lacking("scores of such sizes")
    return number / float(10**-power) if power < 0 else number * float(10**power)


def _wordpiece(model: Json, normalizer: Json) -> WordPiece:
    vocab, lowercases = model["vocab"], checked(bool, normalizer["lowercase"])
    strips = normalizer.get("strip_accents")
    rules = BertRules(
        checked(bool, normalizer["clean_text"]),
        checked(bool, normalizer["handle_chinese_chars"]),
        lowercases if strips is None else checked(bool, strips),
        lowercases,
    )
    distinct = len({*vocab.values()}) == len(vocab)
    if (
        model["continuing_subword_prefix"] != "##"
        or model["unk_token"] not in vocab
        or not distinct
    ):
        raise Lacking("this kind of WordPiece")
    kept = (character for character in {*"".join(vocab)} if kind_of(character) != "M")
    if rules.strips_accents and len({*map(unicodedata.combining, kept)} - {0}) > 1:
        raise Lacking("the sorting of marks that are not stripped")
    # No word starts with ##, since the pre-tokenizer cuts at each #.
    marked = {id: text[2:] for text, id in vocab.items() if text[:2] == "##" != text}
    texts = {id: text for text, id in vocab.items()} | marked
    tokens = by_id({id: text.encode() for id, text in texts.items()})
    longest = checked(int, model["max_input_chars_per_word"])
    pieces = Vocabulary(tokens, continuing=tuple(marked))
    return WordPiece(pieces, vocab[model["unk_token"]], longest, rules)
