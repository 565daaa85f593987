import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import tokenflow
from tests import corpora
from tokenflow import Ragged
from tokenflow.transforms import CountChunks, TrainTokenizer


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
