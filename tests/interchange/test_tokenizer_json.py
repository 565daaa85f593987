"""Every component of tokenizer.json, against Hugging Face."""

import random
import sys
import unicodedata

import pytest
from tokenizers import normalizers

from tests.interchange.samples import (
    EOT,
    document_of,
    hugging_face,
    ours,
    texts,
    trained,
    written,
)
from tokenflow.errors import DataError
from tokenflow.interchange.added_tokens import FLAGS
from tokenflow.settings import patterns
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
DIGITS = {"type": "Digits", "individual_digits": True}


def split(regex, behavior="Isolated", invert=False, before=()):
    step = {"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": invert}
    return sequence(*before, step, BYTE_LEVEL | {"use_regex": False})


def sequence(*steps):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


def added(content, id, **flags):
    return dict.fromkeys(FLAGS, False) | {"content": content, "id": id} | flags


def load_alike(document, folder, documents):
    path = written(folder / "tokenizer.json", document)
    tokenizer = Tokenizer.load(path)
    for allowed in ("none", "all"):
        assert ours(tokenizer, documents, allowed) == hugging_face(path, documents, allowed)
    return tokenizer


@pytest.fixture
def document(tmp_path):
    return document_of(trained("none"), tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        *(split(patterns.NAMED[name]) for name in ("gpt2", "gpt4", "o200k", "qwen2")),
        split(patterns.HUGGING_FACE_CL100K),
        split(patterns.BATCHBPE_GPT4, "Removed", invert=True),
        split(patterns.NAMED["gpt4"], before=[DIGITS]),
        sequence(DIGITS, BYTE_LEVEL),
        {"normalizer": {"type": "Sequence", "normalizers": []}, "decoder": None},
        *({"normalizer": {"type": form}} for form in ("NFC", "NFD", "NFKC", "NFKD")),
    ],
)
def test_components_that_the_kernels_have(document, change, tmp_path):
    assert load_alike(document | change, tmp_path, texts()).foreign is None


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ({"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}}, "add_prefix_space"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "not byte-level"),
        ({"decoder": {"type": "Fuse"}}, "Fuse"),
        (sequence(DIGITS | {"individual_digits": False}, BYTE_LEVEL), "Digits"),
        (sequence({"type": "Punctuation"}, BYTE_LEVEL), "Punctuation"),
        (split(patterns.NAMED["cl100k"]), "split pattern"),  # which keeps 1234567 whole there
        (split(patterns.NAMED["gpt4"], "Contiguous"), "split pattern"),
        (split(r"\w+"), "split pattern"),
    ],
)
def test_any_other_component_is_left_to_tokenizers(document, change, named, tmp_path, caplog):
    assert load_alike(document | change, tmp_path, texts(50)).encoder == "tokenizers"
    assert named in caplog.text


@pytest.mark.parametrize("unknown", [None, EOT])
def test_a_missing_byte(document, unknown, tmp_path):
    vocab = document["model"]["vocab"]
    document["model"]["unk_token"] = unknown
    vocab["spare"] = vocab.pop("Z")
    tokenizer = load_alike(document, tmp_path, ["thZe", "ZZ", "aZ Z"])
    assert (tokenizer.foreign is None) == (unknown is None)


def test_older_spellings(document, tmp_path):
    model = document["model"]
    del model["type"], model["ignore_merges"]
    model["merges"] = list(map(" ".join, model["merges"]))
    assert load_alike(document, tmp_path, texts(20)).merges == trained("none").merges


def test_dropout_is_refused(document, tmp_path):
    document["model"]["dropout"] = 0.1
    with pytest.raises(DataError, match="dropout"):
        Tokenizer.load(written(tmp_path / "tokenizer.json", document))


@pytest.mark.parametrize("seed", range(30))
def test_added_tokens_with_any_flags(seed, tmp_path):
    rng = random.Random(seed)
    contents = ["<a>", "<a>b", "a>", "the", "cafe\u0301", "中", "#", "ﬁ", "x "]
    flags = list(FLAGS)
    if seed % 2:
        contents += ["  ", " \n", "\tx"] * 2
        flags.remove("rstrip")  # with which Hugging Face itself panics on these
    document = document_of(trained("gpt2", rng.choice(["none", "nfc", "nfkc"])), tmp_path)
    document["added_tokens"] += [
        added(content, 500 + place, **{flag: rng.random() < 0.4 for flag in flags})
        for place, content in enumerate(dict.fromkeys(rng.sample(contents, 5)))
    ]
    tokenizer = load_alike(document, tmp_path, texts(60, seed, [*contents, EOT] * 5))
    assert tokenizer.foreign is None


def test_a_match_that_is_dropped_swallows_nothing(document, tmp_path):
    document["added_tokens"] += [added(" \t", 500, single_word=True), added("x>", 501, lstrip=True)]
    assert load_alike(document, tmp_path, ["\n \tx>"]).encode("\n \tx>") == [501]


def test_an_id_that_hugging_face_changes_is_changed_and_reported(document, tmp_path, caplog):
    document["added_tokens"] += [added("<a>", 900), added("<b>", 500)]
    assert load_alike(document, tmp_path, ["<a><b>"]).encode("<a><b>") == [500, 501]
    assert "'<a>' as id 900" in caplog.text


def test_tokens_that_only_the_config_lists(document, tmp_path):
    config = {"added_tokens_decoder": {"500": added("<a>", 0, special=True)}, "eos_token": "<a>"}
    written(tmp_path / "tokenizer_config.json", config)
    assert Tokenizer.load(written(tmp_path / "tokenizer.json", document)).eos_id == 500


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokenizer_config.json", {"eos_token": {"content": "<a>"}}),
        ("special_tokens_map.json", {"eos_token": "<a>"}),
        ("config.json", {"eos_token_id": 500}),
        ("config.json", {"eos_token_id": [500, 499]}),
    ],
)
def test_the_end_marker_is_the_one_that_the_files_name(document, name, content, tmp_path):
    document["added_tokens"].append(added("<a>", 500, special=True))
    written(tmp_path / "tokenizer.json", document)
    assert Tokenizer.load(tmp_path).eos_id == 499
    written(tmp_path / name, content)
    assert Tokenizer.load(tmp_path).eos_id == 500


@pytest.mark.parametrize("form", ["NFC", "NFKD"])
def test_normalization_of_every_character_that_it_touches(form):
    characters = map(chr, range(sys.maxunicode + 1))
    touched = [c for c in characters if unicodedata.combining(c) or unicodedata.decomposition(c)]
    text = " ".join(f"a\u0345{c}\u0334{unicodedata.normalize('NFD', c)}" for c in touched)
    tokenizer = Tokenizer(Vocabulary(BYTES), Splitting(normalize=form.lower()))
    expected = getattr(normalizers, form)().normalize_str(text)
    assert tokenizer.decode(tokenizer.encode(text)).split(" ") == expected.split(" ")
