import itertools
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

import tokenflow
from tests import corpora
from tests.reference import bpe
from tokenflow import ChunkCounts
from tokenflow.encoding import seen as memo
from tokenflow.kernels.merge_index import index_merges, rank_of
from tokenflow.ragged import read_only
from tokenflow.settings import TrainSettings, patterns
from tokenflow.training.train import train_tokenizers
from tokenflow.vocabulary.alphabet import spell


def train(counts, vocab_size, pattern="gpt4", **settings):
    parsed = TrainSettings.parse({"vocab_size": vocab_size, "special_tokens": []} | settings)
    [tokenizer] = train_tokenizers(ChunkCounts.from_dict(counts, pattern=pattern), parsed)
    return tokenizer


def hugging_face_merges(texts, vocab_size, pattern):
    theirs = Tokenizer(models.BPE())
    theirs.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(patterns.NAMED[pattern]), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size, initial_alphabet=alphabet, show_progress=False
    )
    theirs.train_from_iterator(texts, trainer)
    return json.loads(theirs.to_str())["model"]["merges"]


def spelled(merges):
    return [[spell(left), spell(right)] for left, right in merges]


def test_the_textbook_example():
    tok = tokenflow.train(tokenflow.Text("aaabdaaabac"), vocab_size=259, special_tokens=[])
    assert tok.encode("aaabdaaabac") == [258, 100, 258, 97, 99]


@given(
    st.dictionaries(
        st.text("ab \né", min_size=1, max_size=14).map(str.encode), st.integers(1, 4), min_size=1
    )
)
def test_batches_equal_merging_one_pair_at_a_time(counts):
    merges = bpe.train(counts, 40)
    assert train(counts, 296).merges == merges
    assert train(counts, 296, max_batch_size=1).merges == merges


@pytest.mark.parametrize("seed", range(12))
def test_forgetting_rare_pairs_changes_no_merge(seed, monkeypatch):
    """With more chunks than merges, the last merge may lie right at the floor."""
    chance = random.Random(seed)
    words = ("".join(chance.choices("abc", k=chance.randint(1, 2 + seed))) for _ in range(150))
    counts = {word.encode(): 1 + int(40 * chance.random() ** 4) for word in words}
    size, variants = 256 + 2 + 4 * seed, ({"max_token_length": 3}, {"runs": "disjoint"})
    assert train(counts, size).merges == bpe.train(counts, size - 256)
    forgetful = [train(counts, size, **settings).merges for settings in variants]
    monkeypatch.setattr("tokenflow.algorithms.bpe._least_count", lambda *given: 0)
    assert forgetful == [train(counts, size, **settings).merges for settings in variants]


@pytest.mark.parametrize("length", [31, 32, 33, 64])
def test_each_word_keeps_its_weight_at_the_edges_of_blocks(length):
    chance = random.Random(length)
    counts = {bytes(chance.choices(b"abcd", k=length)): 1 + n * n // 3 for n in range(30)}
    assert train(counts, 400).merges == bpe.train(counts, 144)


@pytest.mark.parametrize("pattern", ["gpt2", "gpt4"])
def test_merges_are_hugging_faces(pattern):
    texts = corpora.documents(2)
    ours = tokenflow.train(
        tokenflow.Text(*texts), vocab_size=3000, special_tokens=[], pattern=pattern
    )
    assert len(ours.merges) == 3000 - 256
    assert spelled(ours.merges) == hugging_face_merges(texts, 3000, pattern)


def test_ties_and_runs_are_broken_as_hugging_face_does():
    rng = random.Random(0)
    for _ in range(150):
        letters = rng.choice(["ab", "abc ", "a \n!é"])
        texts = ["".join(rng.choices(letters, k=rng.randint(1, 60))) for _ in range(5)]
        counts = bpe.count(map(str.encode, texts), patterns.NAMED["gpt4"])
        assert spelled(train(counts, 330).merges) == hugging_face_merges(texts, 330, "gpt4")


@pytest.fixture(scope="module")
def tok():
    return train(bpe.count(map(str.encode, corpora.documents(3)), patterns.NAMED["gpt4"]), 900)


@given(st.lists(corpora.edgy_bytes, max_size=4))
def test_encoding_equals_the_reference_and_round_trips(tok, documents):
    rows = tok.encode_batch(documents)
    for row, document in zip(rows, documents, strict=True):
        assert row.tolist() == tok.encode(document)
        assert row.tolist() == bpe.encode(document, patterns.NAMED["gpt4"], tok.merges)
        assert tok.decode_bytes(row) == document


def test_a_cache_that_keeps_filling_changes_nothing(tok, monkeypatch):
    monkeypatch.setattr(memo, "_MOST_BYTES", 10)
    merges = tok.merges
    for text in corpora.documents(3, count=40):
        assert tok.encode(text) == bpe.encode(text.encode(), patterns.NAMED["gpt4"], merges)


@pytest.mark.parametrize("text", ["q" * 10**6, " " * 1_100_000, "ab" * 300_000], ids=len)
def test_very_long_chunks_round_trip(text):
    tok = train({text[:64]: 1}, 270)
    ids = tok.encode(text)
    assert len(ids) <= len(text) / 60 and tok.decode(ids) == text


def test_chunks_of_every_length_are_merged_alike():
    rng = random.Random(0)
    words = ["".join(rng.choices("abc", k=size)) for size in [*range(1, 70), *range(250, 260)]]
    tok = train(dict.fromkeys(words, 1), 400)
    rng.shuffle(words)
    text = "\n".join(words)
    assert tok.encode(text) == bpe.encode(text.encode(), patterns.NAMED["gpt4"], tok.merges)


@pytest.mark.parametrize("size", [0, 1, 2, 3, 50, 3000])
def test_the_index_knows_each_merge_and_no_other_pair(size):
    merges = np.random.default_rng(size).integers(0, 70, (size, 3))
    ranks = {(left, right): rank for rank, (left, right, _) in enumerate(merges.tolist())}
    index = index_merges(read_only(merges))
    for pair in itertools.product(range(70), repeat=2):
        assert rank_of(index, *pair, -1) == ranks.get(pair, -1)


@pytest.mark.parametrize("count", [2**32 - 1, 2**32, 2**32 + 1])
def test_counts_are_64_bit(count):
    assert train({"ab": count, "cd": 7}, 257).merges == [(b"a", b"b")]


def test_a_stop_token_is_for_whole_chunks_only():
    counts = {"é": 500, " in": 100, " inaccessible": 9, " inn": 8, " into": 8}
    tok = train(counts, 262, stop_list_size=1)
    assert tok.encode(" in") == [256]
    assert tok.merges == bpe.train({k.encode(): n for k, n in counts.items() if k != " in"}, 5)
    prefix = tok.encode(" inx")[0]
    assert prefix != 256 and tok.token_bytes(prefix) == b" in"


def test_the_stop_list_breaks_ties_by_bytes():
    tok = train({"zz": 2, "bb": 2, "aa": 2, "cc": 3}, 259, stop_list_size=3)
    assert [tok.token_bytes(id) for id in (256, 257, 258)] == [b"cc", b"aa", b"bb"]
