"""Whatever the hot table holds, drops or has no room for, counts and ids stay exact."""

import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from tests import corpora
from tests.reference import bpe
from tokenflow import Ragged, Tokenizer
from tokenflow.counts import count as counting
from tokenflow.encoding import cache
from tokenflow.encoding import seen as memo
from tokenflow.kernels.match import GPT4, WHOLE
from tokenflow.settings import Splitting, patterns
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

# Keys are padded with zeros, and hold 16 bytes at most.
ALIKE = [head + bytes(zeros) for head in (b"", b"a", b"abcdefgh") for zeros in range(20)]


def rows(seed):
    rng = random.Random(seed)
    few = ALIKE + [rng.randbytes(rng.randrange(40)) for _ in range(200)]
    return rng.choices(few, k=3000)


def by_bytes(last_id):
    """An encoder that is easy to check: every other byte is a token, counted down from the top."""
    vocabulary = Vocabulary((*BYTES, *[b""] * (last_id - 256), b"last"))

    def spell(chunk):
        return [last_id - byte for byte in chunk[::2]]

    def encode(chunks):
        return Ragged.from_lists(map(spell, chunks.to_bytes()))

    return cache.ChunkCache(encode, vocabulary, Splitting()), spell


@pytest.fixture(params=["cramped", "roomy"])
def room(request, monkeypatch):
    if request.param == "cramped":
        monkeypatch.setattr(counting, "_SLOTS", 4)
        monkeypatch.setattr(counting, "BLOCK", 600)
        for name, value in {"_HITS": 5000, "_MISSES": 600, "_FEWEST_SLOTS": 1}.items():
            monkeypatch.setattr(cache, name, value)
        monkeypatch.setattr(cache, "_MOST_SLOTS", 8)


def counted(batches, **settings):
    totals = Counter()
    blocks = counting.weighted_chunks(map(Ragged.from_bytes, batches), Splitting(**settings))
    for chunks, counts in blocks:
        for chunk, count in zip(chunks.to_bytes(), counts.tolist(), strict=True):
            totals[chunk] += count
    return totals


def test_rows_that_are_alike_are_counted_apart(room):
    batches = [rows(0), [], [b""], [*rows(1), b"x" * 3_000_000, b"a"]]
    expected = Counter(row for batch in batches for row in batch if row)
    assert counted(batches, pattern="none") == expected


def test_counts_of_text_equal_the_reference(room):
    documents = [text.encode() for text in corpora.documents(5)]
    assert counted([documents[:90], documents[90:]], pattern="gpt4") == bpe.count(
        documents, patterns.NAMED["gpt4"]
    )


@pytest.mark.parametrize("last_id", [2**16 - 1, 2**16])
def test_rows_that_are_alike_get_their_own_ids(room, last_id):
    encoder, spell = by_bytes(last_id)
    for batch in [rows(0), [], rows(0), [b"", b"x" * 3_000_000, b"", *rows(1), b""]]:
        ids = encoder.encode(Ragged.from_bytes(batch), WHOLE)
        assert [row.tolist() for row in ids] == list(map(spell, batch))


@pytest.mark.parametrize("last_id", [300, 70_000])
def test_ids_of_text_equal_the_reference(room, last_id):
    encoder, spell = by_bytes(last_id)
    documents = [text.encode() for text in corpora.documents(6)]
    documents.append(b"".join(documents))
    expected = [
        [id for chunk in bpe.chunks(document, patterns.NAMED["gpt4"]) for id in spell(chunk)]
        for document in documents
    ]
    for first in (0, 50):
        ids = encoder.encode(Ragged.from_bytes(documents)[first:], GPT4)
        assert [row.tolist() for row in ids] == expected[first:]


def test_callers_get_uint32_whatever_the_cache_keeps():
    assert Tokenizer(Vocabulary(BYTES)).encode_batch(["ab", ""]).values.dtype == np.uint32


@pytest.mark.parametrize("size", [8, 200])
def test_what_a_thread_remembers_is_bounded(monkeypatch, size):
    monkeypatch.setattr(memo, "_MOST_BYTES", 100_000)
    encoder, rng = by_bytes(300)[0], random.Random(0)
    for _ in range(100):
        encoder.encode(Ragged.from_bytes(rng.randbytes(size) for _ in range(50)), WHOLE)
        assert len(encoder._memo) <= 50 + 100_000 / (2 * size + 16)


def test_kernels_fit_in_the_smallest_stack_that_a_thread_may_have():
    code = """
import threading, tokenflow
from tokenflow.vocabulary.tokens import BYTES, Vocabulary
tok = tokenflow.Tokenizer(Vocabulary((*BYTES, b"ab"), [97, 98, 256]))
work = lambda: print(tok.encode("ab"), tok.encode_batch(["ab"])[0].tolist())
work()  # compiling needs a larger one
try:
    threading.stack_size(32768)
except ValueError:  # the platform's smallest is larger
    pass
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[256] [256]\n" * 2)
