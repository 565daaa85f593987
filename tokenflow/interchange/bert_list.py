"""BERT's own vocab.txt: a piece on each line."""

import string

from tokenflow.errors import DataError
from tokenflow.interchange import side_files, tokenizer_json
from tokenflow.interchange.added_tokens import write_added
from tokenflow.interchange.common import Finder, Json, reading
from tokenflow.vocabulary import AddedToken
from tokenflow.vocabulary.spec import TokenizerSpec

NAME = "vocab.txt"

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_PLAIN_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")


def load(data: bytes, place: str, beside: Finder) -> TokenizerSpec:
    """The config beside it says how to normalize."""
    config = side_files.read_config(beside)
    kind = str(config.get("tokenizer_class") or _PLAIN_CLASSES[0])
    if kind.removesuffix("Fast") not in _PLAIN_CLASSES:
        raise DataError(f"{place} is for {kind}. Give its tokenizer.json.")
    with reading(place):
        lines = data.decode().replace("\r\n", "\n").removesuffix("\n").split("\n")
        whole = document({piece: id for id, piece in enumerate(lines)}, config)
    return tokenizer_json.load(whole, place, beside)


def document(vocab: dict[str, int], config: Json) -> Json:
    """The tokenizer.json that transformers would make of these."""
    added = [write_added(AddedToken(text, vocab[text])) for text in _SPECIAL if text in vocab]
    first, last, _ = ([text, vocab[text]] for text in ("[CLS]", "[SEP]", "[UNK]"))
    # Without a config, capitals among the pieces show that the text keeps its case.
    lowercase = config.get("do_lower_case")
    if lowercase is None:
        lowercase = vocab.keys().isdisjoint(string.ascii_uppercase)
    return {
        "version": "1.0",
        "added_tokens": side_files.with_named(added, vocab, config),
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": config.get("tokenize_chinese_chars", True),
            "strip_accents": config.get("strip_accents"),
            "lowercase": lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": last, "cls": first},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocab,
        },
    }
