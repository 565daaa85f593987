"""The "2.0" files of `tokenizers` 1.0."""

import json
import os
import subprocess
import sys
from base64 import b64decode

import pytest

from tests.interchange.samples import EOT, document_of, hugging_face, ours, texts, trained, written
from tokenflow import DataError, Tokenizer
from tokenflow.settings.patterns import NAMED

_SAVE = "import sys, tokenizers; print(tokenizers.Tokenizer.from_file(sys.argv[1]).to_str())"


def split(regex, syntax="oniguruma"):
    return {"type": "Split", "pattern": {"Regex": {"pattern": regex, "syntax": syntax}}}


@pytest.fixture
def newer(tmp_path):
    document = document_of(trained(), tmp_path)
    marked = [{"ids": [499]}, {"seq": "A"}]
    return document | {
        "version": "2.0",
        "pre_tokenizer": split(NAMED["gpt4"]),
        "post_processor": {"type": "TemplateProcessing", "single": marked, "pair": marked},
        "decoder": {"type": "ByteLevel"},
        "model": document["model"] | {"byte_level": True},
    }


def test_a_byte_level_file(newer, tmp_path):
    newer["added_tokens"].append(newer["added_tokens"][0] | {"id": 500, "content": "<end>"})
    newer["role_to_token"] = {"eos_token": "<end>"}
    tokenizer = Tokenizer.load(written(tmp_path / "newer.json", newer))
    assert (tokenizer.engine, tokenizer.eos_id) == ("kernels", 500)
    assert tokenizer.carried["post_processor"]["special_tokens"][EOT]["ids"] == [499]
    assert tokenizer.token_bytes(32) == b" "
    assert ours(tokenizer, texts()) == hugging_face(tmp_path / "exported.json", texts())


def test_it_is_stored_as_it_is_and_exported_in_the_older_shape(newer, tmp_path):
    Tokenizer.load(written(tmp_path / "newer.json", newer)).save(tmp_path / "own")
    saved = json.loads((tmp_path / "own/tokenflow.json").read_bytes())
    assert json.loads(b64decode(saved["source"])) == newer
    Tokenizer.load(tmp_path / "own").export(tmp_path / "out")
    assert hugging_face(tmp_path / "out/tokenizer.json", texts()) == ours(trained(), texts())


@pytest.mark.parametrize(
    "change",
    [
        {"pre_tokenizer": split(r"^\w+", "fancy_regex")},
        {"pre_tokenizer": split("a+", "pcre")},
        {"piece_normalizer": {"type": "PrefixSpace"}},
        {"piece_normalizer": {"type": "Unheard"}},
    ],
)
def test_what_the_older_shape_cannot_say_is_refused(newer, change, tmp_path):
    with pytest.raises(DataError, match="cannot be read exactly"):
        Tokenizer.load(written(tmp_path / "newer.json", newer | change))


def test_an_unknown_version_is_refused(newer, tmp_path):
    with pytest.raises(DataError, match=r"version '3\.0'"):
        Tokenizer.load(written(tmp_path / "newer.json", newer | {"version": "3.0"}))


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info < (3, 11), reason="tokenizers 1.0 needs Python 3.11")
@pytest.mark.parametrize("family", ["smollm2", "deepseek-v3", "mistral-7b-json", "t5"])
def test_files_that_it_saved(families, installed, family, tmp_path):
    original, path = families / family / "tokenizer.json", tmp_path / "newer.json"
    newest = os.environ | {"PYTHONPATH": str(installed("tokenizers==1.0.1")), "PYTHONUTF8": "1"}
    path.write_bytes(subprocess.check_output([sys.executable, "-c", _SAVE, original], env=newest))
    assert json.loads(path.read_bytes())["version"] == "2.0"
    tokenizer, expected = Tokenizer.load(path), hugging_face(original, texts(), "all")
    assert (ours(tokenizer, texts(), "all"), tokenizer.engine) == (expected, "kernels")
    tokenizer.export(tmp_path / "out")
    assert hugging_face(tmp_path / "out/tokenizer.json", texts(), "all") == expected
