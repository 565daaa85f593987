"""BPE dropout and Unigram sampling."""

import json
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest

import tokenflow
from tests.algorithms.material import counted, documents, spelled, trained
from tests.reference import merging, unigram
from tokenflow import Tokenizer, UsageError
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

WAYS = {"bpe": {"dropout": 0.2}, "unigram": {"alpha": 0.2}}
TEXTS = [*documents(1, 6), "", "a"]
DRAWS = 8000

both_ways = pytest.mark.parametrize("algorithm", WAYS)


@cache
def plain(algorithm, **options):
    return trained(counted(), algorithm=algorithm, vocab_size=600, **options)


def sampling(algorithm, seed=1, **options):
    return plain(algorithm, **options).with_encoder(seed=seed, **WAYS[algorithm])


def rows(tokenizer, texts=TEXTS):
    return [ids.tolist() for ids in tokenizer.encode_batch(texts)]


def assert_drawn_by(chances, tokenizer, word):
    """Within one document, and each independent of the one before."""
    ids = tokenizer.encode((word + "\n") * DRAWS)
    lines = b"|".join(spelled(tokenizer, ids)).removesuffix(b"|\n").split(b"|\n|")
    paths = [tuple(line.split(b"|")) for line in lines]
    seen = Counter(paths)
    assert seen.keys() <= chances.keys()
    for path, chance in chances.items():
        assert abs(seen[path] - DRAWS * chance) < 4 * (DRAWS * chance) ** 0.5 + 1
    repeats = sum(a == b for a, b in pairwise(paths))
    assert repeats / DRAWS == pytest.approx(sum(c * c for c in chances.values()), abs=0.025)


@pytest.mark.parametrize("dropout", [0.1, 0.6])
def test_dropout_has_the_papers_distribution(dropout):
    tokenizer = trained({"aaab": 5, "aba": 4, "ba": 3}, vocab_size=263)
    word = "aaaaba"
    chances = merging.dropout_chances(spelled(tokenizer, word.encode()), tokenizer.merges, dropout)
    assert_drawn_by(chances, tokenizer.with_encoder(dropout=dropout), word)


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_unigram_draws_spellings_by_their_probability(alpha):
    scores = dict.fromkeys(BYTES, -2) | {b"ab": -1, b"ba": -3, b"aba": -4.5, b"bab": -2}
    vocabulary = Vocabulary(tuple(scores), scores=tuple(scores.values()))
    tokenizer = Tokenizer(vocabulary, encoder="viterbi").with_encoder(alpha=alpha)
    assert_drawn_by(unigram.chances(b"ababa", scores, alpha), tokenizer, "ababa")


def test_no_dropout_and_all():
    for tokenizer in plain("bpe"), plain("bpe", stop_list_size=30, stop_list_shared_ids=True):
        assert rows(tokenizer.with_encoder(dropout=0)) == rows(tokenizer)
    assert rows(plain("bpe").with_encoder(dropout=1)) == [list(text.encode()) for text in TEXTS]


@both_ways
def test_ids_depend_on_the_seed_and_the_document_alone(algorithm):
    # One is longer than a block of chunks, and the blocks fall differently in a batch.
    texts = [*TEXTS, "".join(TEXTS) * 60, b"\xff" + b"the" * 9000]
    tokenizer = sampling(algorithm)
    ids = rows(tokenizer, texts)
    assert ids == [sampling(algorithm).encode(text) for text in texts]
    assert ids[0] != sampling(algorithm, seed=2).encode(texts[0])
    assert list(map(tokenizer.decode, ids[:-1])) == texts[:-1]
    assert tokenizer.decode_bytes(ids[-1]) == texts[-1]
    assert rows(tokenizer, []) == []
    assert rows(tokenizer.with_encoder()) == rows(plain(algorithm))


@both_ways
def test_with_capcode_and_another_charset(algorithm):
    for options in {"capcode": True}, {"charset": "utf-16"}:
        texts = tokenflow.Text("".join(TEXTS))
        tokenizer = tokenflow.train(texts, algorithm=algorithm, vocab_size=400, **options)
        sampled = rows(tokenizer.with_encoder(**WAYS[algorithm]))
        assert list(map(tokenizer.decode, sampled)) == TEXTS


@both_ways
def test_the_stop_list_stays_whole(algorithm):
    def listed(tokenizer):
        return [id for id in tokenizer.encode(TEXTS[0]) if 256 <= id < 261]

    expected = listed(plain(algorithm, stop_list_size=5))
    assert listed(sampling(algorithm, stop_list_size=5)) == expected != []


@both_ways
@pytest.mark.parametrize("workers", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_in_the_pipeline(algorithm, workers, tmp_path):
    texts = documents(1, 6)
    options = {"seed": 1, "workers": workers, "eos": False, **WAYS[algorithm]}
    tokenflow.encode(list(map(tokenflow.Text, texts)), plain(algorithm), tmp_path, **options)
    written = [ids.tolist() for ids in tokenflow.open_shards(tmp_path)]
    assert written == rows(sampling(algorithm), texts) == rows(Tokenizer.load(tmp_path), texts)


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("bpe", {"alpha": 0.1}, "needs the encoder viterbi"),
        ("unigram", {"dropout": 0.1}, "needs the encoder merges"),
        ("bpe", {"encoder": "fewest", "dropout": 0.1}, "needs the encoder merges"),
        ("bpe", {"dropout": 0.1, "alpha": 0.1}, "only one"),
        ("bpe", {"seed": 3}, "no effect"),
        ("bpe", {"dropout": 1.5}, "dropout cannot be"),
        ("unigram", {"alpha": float("nan")}, "alpha cannot be"),
    ],
)
def test_what_cannot_apply_is_refused(algorithm, options, message):
    with pytest.raises(UsageError, match=message):
        plain(algorithm).with_encoder(**options)


@pytest.mark.parametrize("format", ["hf", "tiktoken"])
def test_it_is_not_exported(format, tmp_path):
    with pytest.raises(tokenflow.TokenflowError, match="at random"):
        sampling("bpe").export(tmp_path, format)


@pytest.mark.parametrize("name", ["wordpiece", "dropout", "alpha"])
def test_saved_tokenizers_keep_their_ids(name):
    fixtures = Path(__file__).parent.parent / "fixtures"
    expected = json.loads((fixtures / "tokenizer-1-ids.json").read_bytes())
    tokenizer = Tokenizer.load(fixtures / f"tokenizer-1-{name}.json")
    assert tokenizer.encode(expected["text"]) == expected[name]
