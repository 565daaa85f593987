"""What is sent to a cluster, and what comes back, with Beam's own engine standing in for one."""

import signal
import threading
import time
from types import SimpleNamespace

import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

import tokenflow
from tests.conftest import ROOT
from tokenflow import DataError, TokenflowError, sources
from tokenflow.pipelines.runner import Runner, running_job
from tokenflow.pipelines.runners.cluster import Cluster
from tokenflow.settings import EncodeSettings, Running
from tokenflow.settings.config import Config
from tokenflow.sources.part import File
from tokenflow.transforms.job import Cancelled, Job

ELSEWHERE = {
    "runner": "apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    "beam_options": {"environment_type": "LOOPBACK"},
    "quiet": True,
}


def test_results_come_back_in_order_and_a_large_function_stays_out_of_the_graph(monkeypatch):
    run, sizes, large = Cluster.run, [], bytes(range(256)) * 20_000

    def measure_and_run(self, pipeline, job):
        sizes.append(pipeline.to_runner_api().ByteSize())
        run(self, pipeline, job)

    monkeypatch.setattr(Cluster, "run", measure_and_run)
    with running_job(Running(**ELSEWHERE), None) as runner:
        assert runner.map(lambda n, job: large[n], range(20), "Picking") == list(range(20))
    assert sizes[0] < len(large) / 20


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (DataError("a.txt: bad.\nMend it."), DataError, "^a.txt: bad.\nMend it.$"),
        (KeyError("x"), TokenflowError, "^The job failed on FnApiRunner: .{0,80}$"),
    ],
)
def test_a_failure_comes_back_short(tmp_path, error, kind, message):
    def fail(task, job):
        raise error

    with pytest.raises(kind, match=message):
        Runner(Running(**ELSEWHERE), str(tmp_path)).map(fail, [1], "Failing")


@pytest.mark.slow
@pytest.mark.parametrize("job", ["train", "encode"])
def test_the_graph_for_100_000_files_and_10_tb_is_small(tmp_path, monkeypatch, tokenizer, job):
    paths = (f"gs://bucket/corpus/part-{number:06d}.jsonl" for number in range(100_000))
    files = [File(path, path, "jsonl", 10**8, "stamp") for path in paths]
    monkeypatch.setattr(sources, "find", lambda _, reading, *rest: sources.Corpus(reading, files))

    def measure(self, pipeline, job):
        raise StopIteration(pipeline.to_runner_api().ByteSize())

    monkeypatch.setattr(Cluster, "run", measure)
    with pytest.raises(StopIteration) as stopped:
        if job == "train":
            tokenflow.train("corpus", vocab_size=50_304, **ELSEWHERE)
        else:
            tokenflow.encode("corpus", tokenizer, tmp_path, **ELSEWHERE)
    assert stopped.value.value < 200_000


@pytest.mark.parametrize("name", ["flink", "dataflow"])
def test_the_example_configs_name_only_options_that_beam_knows(name):
    settings = EncodeSettings.parse(Config.load(str(ROOT / "configs" / f"{name}.yaml"), {}).encode)
    known = PipelineOptions(list(settings.beam_options)).get_all_options(drop_default=True)
    assert len(known) == len(settings.beam_options)
    assert settings.runner == f"{name.title()}Runner"


def test_encoding_reports_its_counters(corpus, documents, tokenizer, tmp_path, monkeypatch):
    results = []
    monkeypatch.setattr(Cluster, "run", lambda self, pipeline, job: results.append(pipeline.run()))
    tokenflow.encode(corpus, tokenizer, tmp_path, **ELSEWHERE)
    counters = results[0].metrics().query(MetricsFilter().with_namespace("tokenflow"))["counters"]
    assert {each.key.metric.name: each.committed for each in counters} == {
        "documents": len(documents),
        "text_bytes": len("".join(documents).encode()),
        "skipped_records": 6,
        "tokens": sum(map(len, tokenflow.open_shards(tmp_path))),
    }


def test_an_interrupt_cancels_the_job_and_stops_workers_that_outlive_it(tmp_path):
    job, cancelled = Job(str(tmp_path)), threading.Event()

    def wait_until_finish():
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        cancelled.wait(60)

    result = SimpleNamespace(wait_until_finish=wait_until_finish, cancel=cancelled.set)
    with pytest.raises(KeyboardInterrupt):
        Cluster(Running(**ELSEWHERE)).run(SimpleNamespace(run=lambda: result), job)
    assert cancelled.is_set()
    with pytest.raises(Cancelled):
        job.advance()
