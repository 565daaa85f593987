"""Pickles that the first release wrote still open, and behave as they did there."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tokenflow
from tokenflow import DataError, Manifest, TokenflowError, Tokenizer, UsageError
from tokenflow.settings.encoding import Sampling
from tokenflow.settings.sharding import Sharding
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary import AddedToken

FIXTURES = Path(__file__).parent / "fixtures"
PICKLES = FIXTURES / "pickles-1"
TEXT = "The other then there, the mother<new> of them é<pad>"
RELEASED = json.loads((PICKLES / "tokenizers.json").read_bytes())  # what the release made of TEXT
# The release dropped the spaces beside added and unknown tokens. These are the libraries' texts.
RELEASED["tokenizers"]["decoded"] = "? ? ? ? ? the ? <new> ? them ? <pad>"
RELEASED["bert"]["decoded"] = "the other then there, the mother <new> [UNK] them e <pad>"
RELEASED["sentencepiece"]["decoded"] = "The other then there, the mother<new>of them  ⁇ <pad>"
_RELAY = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer), sys.stdout.buffer)"


@pytest.fixture(params=["here", "in a fresh process"])
def opened(request, monkeypatch):
    def open_pickle(name):
        data = (PICKLES / f"{name}.pickle").read_bytes()
        if request.param != "here":
            data = subprocess.check_output([sys.executable, "-c", _RELAY], input=data)
        monkeypatch.chdir(FIXTURES)  # the shards name their folder from here
        return pickle.loads(data)

    return open_pickle


@pytest.mark.parametrize("name", RELEASED)
def test_tokenizers(opened, name, tmp_path):
    pickled = opened(name)
    pickled.save(tmp_path)
    for tokenizer in (pickled, Tokenizer.load(tmp_path)):
        ids = tokenizer.encode(TEXT, "all")
        assert type(tokenizer) is Tokenizer
        assert RELEASED[name] == {
            "fingerprint": tokenizer.fingerprint,
            "eos_id": tokenizer.eos_id,
            "ids": tokenizer.encode(TEXT),
            "ids_with_special": ids,
            "decoded": tokenizer.decode(ids),
        }
        assert tokenizer.foreign == pickled.foreign


def test_the_byte_tokenizer_is_the_released_one():
    assert Tokenizer.load("byte").fingerprint == RELEASED["byte"]["fingerprint"]


def test_ragged(opened):
    assert [row.tolist() for row in opened("ragged")] == [[1, 2], [], [70000]]


def test_errors(opened):
    found = [(type(error), str(error)) for error in opened("errors")]
    assert found == [(TokenflowError, "a"), (DataError, "b"), (UsageError, "c")]


def test_vocabulary(opened):
    vocabulary = opened("vocabulary")
    assert vocabulary.added == (AddedToken("<s>", 4, lstrip=True),)
    assert Tokenizer(vocabulary).encode("aab <s>", "all") == [0, 2, 4]


def test_counts(opened):
    counts = opened("counts")
    assert (counts.splitting.pattern, counts.cutoff) == ("gpt2", 2)
    assert (counts + counts).to_dict() == {"the": 6, " end": 4}


def test_settings(opened):
    assert opened("settings") == (
        Splitting(pattern="gpt2", capcode=True),
        Sampling(dropout=0.1, seed=7),
        Sharding(format="llmc", val_fraction=0.25),
    )


def test_text(opened):
    text = opened("text")
    assert (type(text), list(text)) == (tokenflow.Text, ["one", b"two"])


def test_shards(opened):
    shards = opened("shards")
    assert [shards.decode(ids).decode() for ids in shards] == ["one", "två"]


def test_windows(opened):
    assert [ids.tolist() for ids in opened("windows")] == [[*b"one", 256], [256, *b"tv\xc3"]]


def test_origin(opened):
    assert opened("origin")._asdict() == {
        "file": "in.jsonl",
        "row": 2,
        "id": "in/2",
        "source": None,
    }


def test_a_manifest_and_all_its_records(opened):
    manifest = opened("manifest")
    assert manifest == Manifest.load(FIXTURES / "shards-1")
    assert manifest.to_json() == (FIXTURES / "shards-1" / "manifest.json").read_bytes()


def test_a_manifest_that_came_from_a_worker_is_written_alike():
    manifest = Manifest.load(FIXTURES / "shards-2/native")
    later = manifest.inputs[0].model_copy(update={"sides": "stamp", "read_as": "jsonl"})
    manifest = manifest.model_copy(update={"inputs": (later,)})
    assert pickle.loads(pickle.dumps(manifest)).to_json() == manifest.to_json()
