"""A source's weight is its share of all that a tokenizer learns from."""

import random
from collections import Counter

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import tokenflow
from tokenflow import DataError, Text
from tokenflow.settings.training import ALGORITHM_NAMES
from tokenflow.transforms import CountChunks, Document

LETTERS = {"web": "abcdef", "code": "uvwxyz", "talk": "дежз"}
WEIGHTS = {"web": 5, "code": 2, "talk": 3}


def texts_of(letters, count):
    """Of rare words and common ones, in letters that tell their source."""
    chance = random.Random(letters)
    words = (" " + "".join(chance.choices(letters, k=chance.randint(1, 7))) for _ in range(10**6))
    return ["".join(next(words) for _ in range(chance.randint(1, 60))) for _ in range(count)]


@pytest.fixture(scope="module")
def mix():
    sizes = {"web": 200, "code": 2000, "talk": 300}
    return {
        name: {"inputs": Text(*texts_of(LETTERS[name], size)), "weight": WEIGHTS[name]}
        for name, size in sizes.items()
    }


def shares(texts):
    """Of the bytes of these texts, each of which comes with a count."""
    sizes = Counter()
    for text, count in texts:
        for name, letters in LETTERS.items():
            sizes[name] += count * len(text.encode()) * bool(set(text) & set(letters))
    return {name: size / sizes.total() for name, size in sizes.items()}


def test_counts_have_the_shares_and_keep_their_total(mix):
    counts = tokenflow.count(mix).to_dict()
    assert shares(counts.items()) == pytest.approx({"web": 0.5, "code": 0.2, "talk": 0.3}, rel=0.01)
    plain = tokenflow.count([source["inputs"] for source in mix.values()]).to_dict()
    mixed, unmixed = (sum(n * len(c.encode()) for c, n in own.items()) for own in (counts, plain))
    assert mixed == pytest.approx(unmixed, rel=0.01)
    assert tokenflow.count(mix, workers=1).to_dict() == counts


def test_multipliers_apply_on_top_of_shares(mix):
    found = shares(tokenflow.count(mix, weights=[1, 6, 1]).to_dict().items())
    assert found == pytest.approx({"web": 0.25, "code": 0.6, "talk": 0.15}, rel=0.01)


def test_a_small_multiplier_has_no_bias():
    rare = {f"w{number}": 1 + number % 9 for number in range(100_000)}
    counts = tokenflow.count([rare], weights=[0.01]).counts
    assert counts.min() == 1
    assert counts.sum() == pytest.approx(0.01 * sum(rare.values()), rel=0.05)


@pytest.mark.parametrize("algorithm", sorted({*ALGORITHM_NAMES} - {"byte", "parity"}))
def test_every_algorithm_learns_from_the_mix(mix, algorithm, monkeypatch):
    """But for one that learns nothing, and one that balances its sources by itself."""
    learned_from = []

    def look(data, settings, context):
        if isinstance(data, tokenflow.ChunkCounts):
            learned_from.extend(data.to_dict().items())
        else:
            learned_from.extend((text.decode(), 1) for batch in data for text in batch.to_bytes())
        return [tokenflow.Tokenizer.load("byte")]

    monkeypatch.setattr("tokenflow.transforms.train.train_tokenizers", look)
    tokenflow.train(mix, vocab_size=1000, algorithm=algorithm)
    assert shares(learned_from) == pytest.approx({"web": 0.5, "code": 0.2, "talk": 0.3}, rel=0.01)


@pytest.mark.parametrize("algorithm", ["bpe", "superword"])
def test_a_source_without_text_cannot_have_a_share(algorithm):
    mix = {"a": {"inputs": Text("a b"), "weight": 1}, "b": {"inputs": Text(""), "weight": 1}}
    with pytest.raises(DataError, match="Source b has no text"):
        tokenflow.train(mix, vocab_size=300, algorithm=algorithm)


@pytest.mark.slow
def test_each_window_is_counted_as_a_mix_of_the_sources_that_it_has():
    timed = [("aaa", "x", 0), ("b", "y", 0), ("ccc", "x", 0), ("b", "y", 0), ("d", "y", 10)]
    with beam.Pipeline(FnApiRunner()) as p:
        counts = (
            p
            | beam.Create(timed)
            | beam.MapTuple(lambda t, s, at: beam.window.TimestampedValue(Document(t, None, s), at))
            | beam.WindowInto(beam.window.FixedWindows(10))
            | CountChunks(buckets=1, shares={"x": 3, "y": 1}, weights={"x": 2, "y": 3})
        )
        expected = [{"aaa": 2, "ccc": 2, "b": 6}, {"d": 3}]
        assert_that(counts | beam.Map(lambda c: c.to_dict()), equal_to(expected))
