"""Sizes, weights, the byte tokenizer's markers, and options that do not apply."""

import logging
import re

import pytest

import tokenflow
from tests.algorithms.material import counted, trained
from tests.reference import merging
from tokenflow import UsageError
from tokenflow.settings import TrainSettings


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ("8192,32768,65536", (8192, 32768, 65536)),
        ("32k, 8k", (32000, 8000)),
        ("300,400", (300, 400)),
        ("50,304", (50304,)),
        ("256,000", (256000,)),
        ([300, "1k"], (300, 1000)),
    ],
)
def test_sizes(given, sizes):
    assert TrainSettings.parse({"vocab_size": given}).vocab_size == sizes


@pytest.mark.parametrize("options", [{"batches": "wide"}, {"algorithm": "unigram"}])
def test_several_sizes_equal_each_alone(options):
    several = tokenflow.train(counted(), vocab_size=[600, 300], **options)
    alone = [trained(counted(), vocab_size=size, **options) for size in (600, 300)]
    assert [t.fingerprint for t in several] == [t.fingerprint for t in alone]


def test_weights():
    sources = [{"ab": 8, "ef": 4}, {"cd": 3, "ef": 1}]
    tokenizer = tokenflow.train(sources, weights=[0.5, 2], vocab_size=260)
    assert tokenizer.merges == merging.bpe({b"ab": 4, b"cd": 6, b"ef": 4}, 259)


def test_batch_sizes_are_reported_when_verbose(caplog):
    with caplog.at_level(logging.INFO, "tokenflow"):
        trained(counted(), vocab_size=457, batches="wide")
        assert "Batch" not in caplog.text
        trained(counted(), vocab_size=457, batches="wide", verbose=True)
    assert sum(map(int, re.findall(r"Batch \d+: (\d+) merge", caplog.text))) == 200


@pytest.mark.parametrize(
    ("options", "size", "bos", "eos"),
    [
        ({}, 258, 256, 257),
        ({"vocab_size": 258}, 258, 256, 257),
        ({"bos_id": 300, "eos_id": 256}, 301, 300, 256),
        ({"special_tokens": []}, 256, None, None),
        ({"special_tokens": [], "eos_id": 256}, 257, None, 256),
        ({"special_tokens": ["<pad>"]}, 259, 256, 257),
    ],
)
def test_the_byte_tokenizers_markers(options, size, bos, eos):
    tokenizer = tokenflow.train(algorithm="byte", **options)
    assert (tokenizer.vocab_size, tokenizer.bos_id, tokenizer.eos_id) == (size, bos, eos)
    assert tokenizer.encode("é中") == list("é中".encode())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "unigram", "batches": "wide"}, "batches is an option of bpe"),
        ({"algorithm": "unigram", "min_pair_count": 2}, "not of unigram"),
        ({"algorithm": "wordpiece", "runs": "disjoint"}, "not of wordpiece"),
        ({"algorithm": lambda counts, size: [], "max_token_length": 2}, "not of <lambda>"),
        ({"algorithm": "byte", "stop_list_size": 2}, "not of byte"),
        ({"pair_score": "frequency"}, "option of wordpiece"),
        ({"bos_id": 300}, "option of byte"),
        ({"cap_divisor": 3}, "--batches wide"),
        ({"algorithm": "unigam"}, "Did you mean unigram"),
        ({"encoder": "fewer"}, "Did you mean fewest"),
        ({"algorithm": "wordpiece", "vocab_size": 512}, "at least 513"),
        ({"vocab_size": [600, 200]}, "200 is too small"),
        ({"vocab_size": "600,600"}, "twice"),
        ({"vocab_size": []}, "required"),
        ({"vocab_size": "50b"}, "at most"),
        ({"algorithm": "byte"}, "258 ids"),
        ({"algorithm": "byte", "vocab_size": [], "bos_id": 257}, "cannot have id 257"),
        ({"algorithm": "byte", "vocab_size": [], "eos_id": 0}, "cannot have id 0"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(UsageError, match=message):
        trained({"ab": 1}, **{"vocab_size": 600} | options)
