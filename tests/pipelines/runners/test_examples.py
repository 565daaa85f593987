"""The examples of docs/transforms.md, as they stand there, and ReadDocuments."""

import re

import apache_beam as beam
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import tokenflow
from tests.conftest import ROOT
from tokenflow.transforms import ReadDocuments

pytestmark = pytest.mark.thorough


def test_the_examples_do_what_they_say(corpus, documents, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus").symlink_to(corpus)
    page = (ROOT / "docs" / "transforms.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})

    tokenizer = tokenflow.Tokenizer.load("cleaned")
    long = tokenflow.Text(*(text for text in documents if len(text) > 100))
    assert tokenizer.merges == tokenflow.train(long, vocab_size=600, freq_cutoff=2).merges

    def written(folder, *split):
        shards = tokenflow.open_shards(folder, *split)
        return sorted(shards.decode(ids).decode() for ids in shards)

    assert sorted(written("shards") + written("shards", "val")) == sorted(long)
    code, web = tokenflow.verify("mixed").sources
    assert web.tokens / code.tokens == pytest.approx(3, rel=0.1)
    assert tokenflow.verify("whole", corpus).documents == len(documents)
    hours = [written(folder) for folder in sorted((tmp_path / "hourly").iterdir())]
    assert hours == [["good day", "good morning"], ["good night"]]
    counts = [tokenflow.ChunkCounts.load(f"counts/{start}.parquet") for start in (0, 3600)]
    assert [sorted(each.to_dict().values()) for each in counts] == [[1, 1, 2], [1, 1]]


def test_locations_may_arrive_as_elements_and_what_is_read_is_counted(corpus, documents, tmp_path):
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9")
    pipeline = beam.Pipeline(FnApiRunner())
    read = pipeline | beam.Create([str(corpus), str(tmp_path / "latin.txt")]) | ReadDocuments()
    assert_that(read, equal_to([*documents, b"caf\xe9"]))
    counters = pipeline.run().metrics().query(MetricsFilter().with_namespace("tokenflow"))
    assert {each.key.metric.name: each.committed for each in counters["counters"]} == {
        "documents": len(documents) + 1,
        "text_bytes": len("".join(documents).encode()) + 4,
        "skipped_records": 6,
    }


def test_documents_in_memory_are_not_taken_for_locations():
    with pytest.raises(tokenflow.UsageError, match=r"beam\.Create"):
        ReadDocuments(tokenflow.Text("text"))
