"""Every family runs on the kernels, and the shards that the first release wrote with it live on."""

import json
import shutil
import zlib
from collections import Counter

import pytest

import tokenflow
from tests.conftest import ROOT
from tokenflow import Tokenizer
from tokenflow.settings.patterns import NAMED

# Home-made tokenizers, which the release ran through other libraries, and its shards of in.jsonl.
KINDS = [
    *("pieces-model", "pieces-json", "chain", "qwen3.5"),
    *("unigram-model", "unigram-json", "bert"),
    "second-json",  # written with tokenizers 1.0
]


def ranks(pattern):
    return {"pattern": pattern, "special_tokens": ["<|endoftext|>"]}


# The release's fingerprint of each real file, and the checksum of its ids for in.jsonl.
RELEASED = {
    "llama3/tokenizer.model": ("4a372f195d61d8308156a200ddc89e85", 2025789427),
    "llama4/tokenizer.model": ("b2450956109c5533b006697fc22d455d", 3317088159),
    "qwen2/qwen.tiktoken": ("1a28a8e14d98c132d9ad51a32cab7bc2", 2118922283),
    "qwen3.5/qwen3_6.tiktoken": ("c7fb6a712ff1d14131e409d706824f75", 3686991699),
    "qwen3": ("c38bcf02693dce2b28d150ef92fc1814", 2892799867),
    "gpt-oss": ("0ba34bdb6861ce3ee3423f60508089de", 1017507675),
    "smollm2": ("6a54c7d3c2667166d4f2b49f469ede17", 3272922459),
    "deepseek-v3": ("22d5d3b5198bab9af5fab2c21feebdea", 3041260618),
    "deepseek-v4/tokenizer.json": ("ba4d514d36aefdef0945387a2c9aaed7", 3041260618),
    "gemma3": ("fb907522b3b6e197da2f2ca91ef9a4a4", 686957635),
    "mistral-7b": ("75886d788887f37ceea297f814abe84e", 2971204990),
    "mistral-7b-v3": ("cfcb16ff730a22ec84ee0aafdc109e13", 253170977),
    "mistral-7b-json": ("bf580cc60d0c2a58e2a82d0a8f4738c1", 2971204990),
    "t5": ("ce9b507bfa329b9232de63f6be52ad52", 2297473031),
    "xlm-r": ("e39619bad9c7c349a58644ff198b3878", 2616193459),
}
OPTIONS = {
    "llama3/tokenizer.model": ranks("llama3"),
    "llama4/tokenizer.model": ranks("o200k"),
    "qwen2/qwen.tiktoken": ranks("qwen2"),
    "qwen3.5/qwen3_6.tiktoken": ranks(NAMED["qwen3.5"]),
}
GGUF = {"gemma4": "gemma-4", "llama2": "llama-spm", "phi3": "phi-3"}
NEW = ["tekken/tekken.json", *(f"{folder}/ggml-vocab-{n}.gguf" for folder, n in GGUF.items())]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(ROOT / "tests/fixtures/families-1.tar.xz", folder)
    return folder


def texts_in(released):
    lines = (released / "in.jsonl").read_bytes().splitlines()
    return [json.loads(line)["text"] for line in lines]


def ids_in(shards):
    return [ids.tolist() for ids in tokenflow.open_shards(shards)]


@pytest.mark.parametrize("kind", KINDS)
def test_shards_open_verify_and_take_more(released, kind):
    shards, [file] = released / kind / "shards", (released / kind).glob("tokenizer.*")
    old = ids_in(shards)
    tokenflow.encode(released / "in.jsonl", file, shards, append=True, quiet=True, workers=1)
    assert ids_in(shards) == old + old
    assert tokenflow.verify(shards, quiet=True, workers=1).documents == 12
    stored = tokenflow.open_shards(shards).tokenizer
    assert [stored.encode(text, add_eos=True) for text in texts_in(released)] == old


@pytest.mark.slow
@pytest.mark.parametrize("name", [*RELEASED, *NEW])
def test_every_family_is_on_the_kernels_and_as_it_was_released(families, released, name):
    tokenizer = Tokenizer.load(families / name, **OPTIONS.get(name, {}))
    assert tokenizer.engine == "kernels"
    if name in RELEASED:
        ids = [row.tolist() for row in tokenizer.encode_batch(texts_in(released), noted=Counter())]
        assert (tokenizer.fingerprint, zlib.crc32(repr(ids).encode())) == RELEASED[name]
