"""Model folders are read whole, as transformers judges it."""

import json
import os
import subprocess
import sys

import pytest
from transformers import AutoTokenizer

from tests.interchange.folders import (
    CONFIG,
    IS_CURRENT,
    TEMPLATE,
    TEXTS,
    bert,
    byte_level,
    config_in,
    llama,
    model,
    pair,
    unigram,
)
from tests.interchange.samples import (
    document_of,
    hugging_face,
    ours,
    trained,
    written,
)
from tokenflow.errors import DataError
from tokenflow.interchange.added_tokens import FLAGS
from tokenflow.interchange.side_files import chat_templates
from tokenflow.tokenizer import Tokenizer


def entry(text, **flags):
    return dict.fromkeys(FLAGS, False) | {"content": text} | flags


SIDE_FILES = {
    "added": lambda free: {"added_tokens.json": {"<x>": free + 1, "zqxj": free}},
    "added and named": lambda free: {
        "added_tokens.json": {"zqxj": free, "<end>": free + 1},
        "special_tokens_map.json": {"eos_token": "<end>"},
    },
    "the map wins": lambda free: {
        CONFIG: {"eos_token": "the"},
        "special_tokens_map.json": {"eos_token": entry("<end>", lstrip=True)},
    },
    "the list wins": lambda free: {
        CONFIG: {"added_tokens_decoder": {free + 1: entry("<x>"), free: entry("zqxj")}},
        "special_tokens_map.json": {"pad_token": "[new]"},
    },
    "named only": lambda free: {
        CONFIG: {"pad_token": "[new]", "eos_token": "<end>", "additional_special_tokens": ["<x>"]}
    },
    "other names": lambda free: {CONFIG: {"image_token": "<x>", "bos_token": "<end>"}},
    **{
        flag: lambda free, flag=flag: {
            CONFIG: {"added_tokens_decoder": {free: entry("zqxj", **{flag: True})}}
        }
        for flag in FLAGS
    },
}


@pytest.mark.parametrize("side_files", SIDE_FILES)
@pytest.mark.parametrize("family", [byte_level, pair, bert, unigram, llama])
def test_side_files_count_as_in_transformers(family, side_files, tmp_path):
    if side_files == "other names" and not IS_CURRENT:
        pytest.skip("transformers 4 adds no token for such a name")
    tokenizer, peer = model(family, tmp_path, SIDE_FILES[side_files])
    added = {token.text: token for token in tokenizer.vocabulary.added}
    for id, token in peer.added_tokens_decoder.items():
        assert (added[token.content].id, added[token.content].special) == (id, token.special)
    assert tokenizer.vocab_size == len(peer)
    if peer.eos_token:
        assert tokenizer.eos_id == peer.eos_token_id
    if peer.bos_token == "<end>":
        assert tokenizer.bos_id == peer.bos_token_id
    tokenizer.save(tmp_path / "saved")
    assert Tokenizer.load(tmp_path / "saved").fingerprint == tokenizer.fingerprint
    if family is not llama:  # whose twin has only its pieces
        expected = peer(TEXTS, add_special_tokens=False).input_ids
        assert ours(tokenizer, TEXTS, "all") == expected
        tokenizer.export(tmp_path / "saved")
        copy = AutoTokenizer.from_pretrained(tmp_path / "saved")
        assert copy(TEXTS).input_ids == peer(TEXTS).input_ids
        assert copy.pad_token_id == peer.pad_token_id


@pytest.mark.parametrize("family", [byte_level, pair, bert, unigram, llama])
def test_a_plain_token_can_end_documents(family, tmp_path):
    tokenizer, peer = model(family, tmp_path, lambda _: {CONFIG: {"eos_token": "."}})
    tokenizer.save(tmp_path / "saved")
    assert tokenizer.eos_id == Tokenizer.load(tmp_path / "saved").eos_id == peer.eos_token_id
    assert config_in(tmp_path / "saved")["eos_token"] == "."


def test_a_marker_that_the_file_spells_otherwise(tmp_path):
    tokenizer, peer = model(byte_level, tmp_path, lambda _: {CONFIG: {"eos_token": "Ċ"}})
    assert tokenizer.eos_id == peer.eos_token_id == 10
    assert ours(tokenizer, TEXTS, "all") == hugging_face(tmp_path / "tokenizer.json", TEXTS, "all")


def test_pieces_that_the_config_numbers_otherwise_are_left_alone(tmp_path):
    llama(tmp_path)
    alone = Tokenizer.load(tmp_path)
    listed = {0: entry("<s>"), alone.vocab_size: entry("<mask>")}
    written(tmp_path / CONFIG, {"added_tokens_decoder": listed})
    assert Tokenizer.load(tmp_path).fingerprint == alone.fingerprint


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (CONFIG, {"eos_token": {"id": 1}}),
        (CONFIG, {"added_tokens_decoder": [1]}),
        (CONFIG, {"eos_token": 5}),
        ("special_tokens_map.json", {"additional_special_tokens": [1]}),
        ("added_tokens.json", {"a": "b"}),
    ],
)
def test_a_damaged_side_file_is_named(name, content, tmp_path):
    byte_level(tmp_path)
    written(tmp_path / name, content)
    with pytest.raises(DataError, match=f"{name} is damaged"):
        Tokenizer.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"), [(CONFIG, b'{"chat_template": [1]}'), ("chat_template.jinja", b"\xff")]
)
def test_a_damaged_chat_template_is_named_at_every_load_and_changes_no_id(
    name, content, tmp_path, caplog
):
    byte_level(tmp_path)
    ids = ours(Tokenizer.load(tmp_path), TEXTS)
    (tmp_path / name).write_bytes(content)
    for _ in range(2):
        caplog.clear()
        assert ours(Tokenizer.load(tmp_path), TEXTS) == ids
        assert f"{name} is damaged" in caplog.text


def test_a_template_in_a_processors_file(tmp_path):
    byte_level(tmp_path)
    written(tmp_path / "chat_template.json", {"chat_template": TEMPLATE})
    assert chat_templates(Tokenizer.load(tmp_path).carried) == {"default": TEMPLATE}


@pytest.mark.slow
def test_berts_list_with_tokenizers_1(installed, tmp_path):
    code = """if True:
        import json, sys, tokenizers
        from tokenflow import Tokenizer, UsageError
        assert tokenizers.__version__.startswith("1.")
        bert, other = map(Tokenizer.load, sys.argv[1:])
        found = list(map(bert.encode_with_offsets, json.load(sys.stdin)))
        try:
            other.encode_with_offsets("the")
        except UsageError as error:
            print(json.dumps([bert.engine, found, str(error)]))
    """
    _, peer = model(bert, tmp_path, lambda _: {})
    lowering = document_of(trained(), tmp_path) | {"normalizer": {"type": "Lowercase"}}
    search = os.pathsep.join([str(installed("tokenizers>=1,<2")), *sys.path])
    printed = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path, written(tmp_path / "other.json", lowering)],
        input=json.dumps(TEXTS).encode(),
        env=os.environ | {"PYTHONPATH": search},
    )
    engine, found, refusal = json.loads(printed)
    expected = peer(TEXTS, add_special_tokens=False, return_offsets_mapping=True)
    assert engine == "kernels"
    assert [ids for ids, _ in found] == expected.input_ids
    assert [list(map(tuple, spans)) for _, spans in found] == expected.offset_mapping
    assert "tokenizers<1" in refusal
