"""Megatron, Megatron-Bridge, datatrove and OLMo read our shards with their own code."""

import json
import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest

import tokenflow
from tests.conftest import unavailable
from tests.shards.chats import labelled, marked, some_chats, write_chats
from tests.shards.corpus import documents

pytestmark = pytest.mark.slow
both_widths = pytest.mark.parametrize("dtype", ["uint16", "uint32"])

PACKAGES = [
    "megatron-core==0.16.1",
    "megatron-bridge==0.8.0",
    "datatrove==0.10.1",
    "ai2-olmo-core==3.0.0",
    "loguru",
    "humanize",
]


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    target = tmp_path_factory.mktemp("readers")
    # Without their dependencies, which are gigabytes of GPU libraries.
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", target]
    pip.append("--ignore-requires-python")  # Megatron-Bridge's reader runs on older ones
    if (done := subprocess.run([*pip, *PACKAGES], capture_output=True, text=True)).returncode:
        unavailable(f"cannot install the readers: {done.stderr[-500:]}")

    def run(format, folder, dtype):
        command = [
            sys.executable,
            Path(__file__).with_name("their_readers.py"),
            format,
            folder,
            dtype,
        ]
        environment = os.environ | {"PYTHONPATH": str(target), "HF_HOME": str(target / "hf")}
        return json.loads(subprocess.check_output(command, env=environment))

    return run


@both_widths
@pytest.mark.parametrize("format", ["megatron", "olmo"])
def test_whole_documents(read, encode, out, format, dtype):
    settings = {"shard_tokens": 4000, "val_fraction": 0.1, "shuffle": 0, "id_column": "text"}
    assert len(encode(format=format, dtype=dtype, **settings).shards) > 3
    assert read(format, out, dtype) == documents(out)


@both_widths
def test_datatrove_rows_and_positions(read, encode, out, dtype):
    encode(format="datatrove", dtype=dtype, shard_tokens=4000, val_fraction=0.1)
    shards, expected = tokenflow.open_shards(out), []
    for number in range(len(shards.shards)):
        own = [ids.tolist() for ids in shards.documents_in(number)]
        tokens, positions = list(chain(*own)), list(chain(*(range(len(ids)) for ids in own)))
        for start in range(0, len(tokens) - 31, 32):
            within = [min(at, n) for n, at in enumerate(positions[start : start + 32])]
            expected.append({"input_ids": tokens[start : start + 32], "positions": within})
    assert read("datatrove", out, dtype) == expected


def shifted(chat):
    ids, labels = labelled(chat)
    return ids[:-1], labels[1:]


@pytest.mark.parametrize(
    ("reader", "settings", "expected"),
    [
        ("neox", {"format": "megatron"}, labelled),
        ("olmo_chats", {"format": "olmo"}, marked),
        ("bridge", {"format": "megatron-bridge", "sequence_length": 200}, shifted),
    ],
)
def test_chats(read, encode, template, out, tmp_path, reader, settings, expected):
    chats = some_chats(100)
    path = write_chats(tmp_path / "chats.jsonl", chats)
    manifest = encode(path, chat=True, chat_template=template, shard_tokens=3000, **settings)
    assert sorted(map(tuple, read(reader, out, manifest.dtype))) == sorted(map(expected, chats))
