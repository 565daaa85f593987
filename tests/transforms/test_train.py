import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import tokenflow
from tests import corpora
from tokenflow import Ragged, Text, UsageError
from tokenflow.transforms import (
    CountChunks,
    Document,
    EncodeDocuments,
    ReadDocuments,
    TakeSample,
    TrainTokenizer,
)


def test_a_users_pipeline_trains_the_same_tokenizer():
    texts = corpora.documents(6, count=60)
    right = tokenflow.train(tokenflow.Text(*texts), vocab_size=500, pattern="gpt2", max_chunks=400)
    batches = [Ragged.from_bytes(map(str.encode, texts[30:40])), texts[40:59], texts[59].encode()]
    with beam.Pipeline(FnApiRunner()) as p:
        halves = [
            p
            | name >> beam.Create(half)
            | f"Count {name}" >> CountChunks(pattern="gpt2", buckets=3)
            for name, half in [("strings", texts[:30]), ("batches", batches)]
        ]
        trained = halves | beam.Flatten() | TrainTokenizer(vocab_size=500, max_chunks=400)
        assert_that(trained | beam.Map(lambda tok: tok.fingerprint), equal_to([right.fingerprint]))


def test_counts_stay_in_their_windows():
    with beam.Pipeline(FnApiRunner()) as p:
        counts = (
            p
            | beam.Create([("a a", 1), ("a b", 11), ("a", 2)])
            | beam.MapTuple(beam.window.TimestampedValue)
            | beam.WindowInto(beam.window.FixedWindows(10))
            | CountChunks(buckets=1)
            | beam.Map(lambda counts, w=beam.DoFn.WindowParam: (int(w.start), counts.to_dict()))
        )
        assert_that(counts, equal_to([(0, {"a": 2, " a": 1}), (10, {"a": 1, " b": 1})]))


def fingerprints_are(tokenizers, *right):
    assert_that(
        tokenizers | beam.Map(lambda tok: tok.fingerprint), equal_to([t.fingerprint for t in right])
    )


def test_counts_in_a_work_folder_train_alike_even_if_two_corpora_share_chunks(corpus, tmp_path):
    a, b, c = sorted(corpus.iterdir())
    work, settings = tmp_path / "work", {"vocab_size": 300, "freq_cutoff": 2}
    with beam.Pipeline(FnApiRunner()) as p:
        halves = [
            p
            | f"Read {n}" >> ReadDocuments(half, ranges=True)
            | f"Count {n}" >> CountChunks(buckets=n, work=work)
            for n, half in [(2, [a, b]), (3, c)]
        ]
        trained = halves | beam.Flatten() | TrainTokenizer(work=work, **settings)
        fingerprints_are(trained, tokenflow.train(corpus, **settings))


def test_weights_multiply_each_source_s_counts():
    documents = [Document(" a b" * 4, source="x"), Document("a a", source="y")]
    with beam.Pipeline(FnApiRunner()) as p:
        counts = p | beam.Create(documents) | CountChunks(buckets=1, weights={"x": 0.25, "y": 2})
        assert_that(
            counts | beam.Map(lambda c: c.to_dict()), equal_to([{"a": 2, " a": 3, " b": 1}])
        )


def test_many_tables_in_memory_are_summed_on_the_way():
    with beam.Pipeline(FnApiRunner()) as p:
        terms = [{"ab": 1, f"c{n:03}": 2} for n in range(200)]
        counts = p | beam.Create(terms) | beam.Map(lambda t: tokenflow.ChunkCounts.from_dict(t))
        trained = counts | TrainTokenizer(vocab_size=300, buckets=1)
        fingerprints_are(trained, tokenflow.train(terms, vocab_size=300))


@pytest.mark.parametrize("in_files", [False, True])
def test_a_sample_trains_tokens_that_span_words(texts, tmp_path, in_files):
    settings = {"vocab_size": 300, "algorithm": "superword", "pattern": "gpt2"}
    work = tmp_path if in_files else None
    with beam.Pipeline(FnApiRunner()) as p:
        sample = p | beam.Create(texts) | TakeSample(0.5, work=work)
        trained = sample | TrainTokenizer(work=work, **settings)
        fingerprints_are(trained, tokenflow.train(Text(*texts), sample=0.5, **settings))


@pytest.mark.parametrize(
    ("before", "settings", "message"),
    [
        (CountChunks, {"algorithm": "distilled"}, "Put TakeSample before"),
        (TakeSample, {}, "Put CountChunks before"),
        (lambda: EncodeDocuments("byte") | CountChunks(), {}, "needs text, not ids"),
        (lambda: beam.WindowInto(beam.window.FixedWindows(5)), {}, "the global window"),
        (CountChunks, {"pattern": "gpt2"}, "Give it to CountChunks"),
        (CountChunks, {"text_column": "body"}, "no use for text_column"),
    ],
)
def test_what_training_cannot_use_is_refused(before, settings, message):
    with pytest.raises(UsageError, match=message), beam.Pipeline(FnApiRunner()) as p:
        _ = p | beam.Create(["a b"]) | before() | TrainTokenizer(vocab_size=300, **settings)
