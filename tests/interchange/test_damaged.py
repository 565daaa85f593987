"""Damaged copies of every format: a clear error or a working tokenizer, and never a crash."""

import copy
import json
import random
from dataclasses import replace

import pytest

from tests.interchange.samples import (
    document_of,
    ours,
    sentencepiece_model,
    texts,
    trained,
    written,
)
from tokenflow.errors import TokenflowError
from tokenflow.tokenizer import Tokenizer

pytestmark = pytest.mark.thorough

ODD_VALUES = [None, True, -1, 0, 7, 2**31, 2**70, 1.5, float("nan"), "", "x", "\ud800", [], [0], {}]
TEXTS = texts(5)


def small():
    return trained("gpt2", vocab_size=280)


def lowercasing(folder):
    document = document_of(small(), folder) | {"normalizer": {"type": "Lowercase"}}
    (folder / "exported.json").unlink()
    return Tokenizer.load(written(folder / "tokenizer.json", document))


def pieces(folder):
    model = sentencepiece_model(normalization_rule_name="identity", byte_fallback=True)
    (folder / "tokenizer.model").write_bytes(model)


WRITERS = {
    "tokenflow": lambda folder: trained(vocab_size=290, stop_list_size=3).save(folder),
    "tokenflow, delegated": lambda folder: lowercasing(folder).save(folder),
    "hf": lambda folder: small().export(folder),
    "hf, delegated": lowercasing,
    "hf, unigram": lambda folder: replace(small(), encoder="fewest").export(folder),
    "hf, wordpiece": lambda folder: replace(small(), encoder="longest").export(folder),
    "tiktoken": lambda folder: small().export(folder, "tiktoken"),
    "gpt2": lambda folder: small().export(folder, "gpt2"),
    "batchbpe": lambda folder: small().export(folder, "batchbpe"),
    "sentencepiece": pieces,
}


def with_damaged_bytes(data, rng):
    at = min(rng.randrange(len(data)), rng.randrange(len(data)))
    return rng.choice(
        [
            data[:at],
            data[:at] + data[at + rng.randint(1, 20) :],
            data[:at] + rng.randbytes(1) + data[at + 1 :],
            data[:at] + rng.choice([b"9", b"-", b"\n", b" ", b"9" * 30, b"[" * 10**4]) + data[at:],
        ]
    )


def with_damaged_value(data, rng):
    document = node = json.loads(data)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.2:
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = copy.copy(rng.choice(ODD_VALUES))
    return json.dumps(document).encode()


@pytest.mark.parametrize("rounds", [60, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("format", WRITERS)
def test_damage(format, rounds, tmp_path):
    WRITERS[format](tmp_path)
    files = [tmp_path / "tokenflow.json"] if "tokenflow" in format else sorted(tmp_path.iterdir())
    rng, refused = random.Random(rounds), 0
    for _ in range(rounds):
        file = rng.choice(files)
        whole = file.read_bytes()
        by_value = file.suffix == ".json" and rng.random() < 0.7
        file.write_bytes((with_damaged_value if by_value else with_damaged_bytes)(whole, rng))
        try:
            tokenizer = Tokenizer.load(tmp_path)
            for ids in ours(tokenizer, TEXTS, "all"):
                tokenizer.decode(ids)  # which checks that every id has a token
        except TokenflowError as error:
            assert str(tmp_path) in str(error) or "cannot use this tokenizer" in str(error)
            assert len(str(error)) < 600
            refused += 1
        else:
            assert tokenizer.fingerprint
            assert tokenizer.eos_id is None or tokenizer.eos_id < tokenizer.vocab_size
        file.write_bytes(whole)
    assert refused
