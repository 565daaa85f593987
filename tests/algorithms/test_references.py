"""Each algorithm and encoder against its slow reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.algorithms.material import encode_chunks, random_counts, spelled, tiny_counts, trained
from tests.reference import merging, unigram
from tokenflow import ChunkCounts, Tokenizer
from tokenflow.algorithms.substrings import frequent_substrings
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

LIMITS = {"min_pair_count": st.integers(1, 8), "max_token_length": st.integers(1, 6)}
WIDE = {"cap_divisor": st.integers(1, 4), "max_batch_size": st.integers(1, 9)}
chunks = st.lists(st.text("aab é", max_size=9).map(str.encode), max_size=8)


def pieces_of(tokenizer):
    marked = set(tokenizer.vocabulary.continuing)
    return [(token, id in marked) for id, token in enumerate(tokenizer.vocabulary.tokens)]


@pytest.mark.parametrize("runs", ["overlapping", "disjoint"])
@pytest.mark.parametrize(("batches", "optional"), [("exact", LIMITS), ("wide", LIMITS | WIDE)])
@given(counts=tiny_counts, size=st.integers(256, 300), data=st.data())
def test_bpe(runs, batches, optional, counts, size, data):
    options = data.draw(st.fixed_dictionaries({}, optional=optional))
    options |= {"runs": runs, "batches": batches}
    tokenizer = trained(counts, vocab_size=size, special_tokens=[], **options)
    assert tokenizer.merges == merging.bpe(counts, size, **options)


def test_a_wide_batch_is_no_larger_than_the_vocabulary():
    counts, options = random_counts(1, 1500), {"batches": "wide", "cap_divisor": 1}
    tokenizer = trained(counts, vocab_size=640, special_tokens=[], **options)
    assert tokenizer.merges == merging.bpe(counts, 640, **options)


@pytest.mark.parametrize(("runs", "first"), [("overlapping", b"aa"), ("disjoint", b"bc")])
def test_five_equal_bytes_hold_four_pairs_or_two(runs, first):
    assert trained({"aaaaa": 1, "bc": 3}, vocab_size=258, runs=runs).token_bytes(256) == first


@pytest.mark.parametrize("pair_score", ["likelihood", "frequency"])
@given(tiny_counts, st.integers(512, 560), st.fixed_dictionaries({}, optional=LIMITS), chunks)
def test_wordpiece(pair_score, counts, size, options, chunks):
    options |= {"pair_score": pair_score}
    tokenizer = trained(counts, algorithm="wordpiece", vocab_size=size + 1, **options)
    pieces = merging.wordpiece(counts, size, **options)
    assert pieces_of(tokenizer) == pieces
    chunks += counts
    assert encode_chunks(tokenizer, chunks) == [merging.encode_wordpiece(c, pieces) for c in chunks]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"min_pair_count": 40}])
def test_wordpiece_on_more_pairs_than_it_first_has_room_for(options):
    chance = np.random.default_rng(0)
    letters = chance.integers(0, 24, (300, 8), np.uint8)
    counts = {row.tobytes(): int(chance.integers(40, 60)) for row in letters}
    tokenizer = trained(counts, algorithm="wordpiece", vocab_size=1201, **options)
    assert pieces_of(tokenizer) == merging.wordpiece(counts, 1200, **options)


@given(tiny_counts, st.integers(1, 8), st.integers(1, 40))
def test_candidates(counts, longest, most):
    found = frequent_substrings(ChunkCounts.from_dict(counts), longest, most)
    expected = list(unigram.candidates(counts, longest, most).items())[256:]
    assert list(zip(found.chunks.to_bytes(), found.counts.tolist(), strict=True)) == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("size", "options"), [(270, {"max_token_length": 3}), (330, {}), (999, {})]
)
def test_unigram(seed, size, options):
    counts = random_counts(seed)
    vocabulary = trained(counts, algorithm="unigram", vocab_size=size + 1, **options).vocabulary
    scores = dict(zip(vocabulary.tokens, vocabulary.scores, strict=True))
    assert scores == unigram.train(counts, size, **options)


@given(st.dictionaries(st.text("aab é", min_size=1, max_size=4), st.integers(-4, 0)), chunks)
def test_viterbi(scored, chunks):
    scores = dict.fromkeys(BYTES, -2) | {text.encode(): score for text, score in scored.items()}
    vocabulary = Vocabulary(tuple(scores), scores=tuple(scores.values()))
    tokenizer = Tokenizer(vocabulary, encoder="viterbi")
    paths = [spelled(tokenizer, ids) for ids in encode_chunks(tokenizer, chunks)]
    assert paths == [unigram.best(chunk, scores) for chunk in chunks]


@pytest.mark.parametrize(
    ("encoder", "extra"), [("viterbi", {"scores": (-1, -1)}), ("wordpiece", {"continuing": (1,)})]
)
def test_bytes_without_a_token_are_dropped_and_reported(encoder, extra, caplog):
    tokenizer = Tokenizer(Vocabulary((b"a", b"b"), **extra), encoder=encoder)
    assert tokenizer.encode("axbx") == [0, 1]
    assert "no token for: 2" in caplog.text
