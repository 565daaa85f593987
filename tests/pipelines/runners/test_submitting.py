"""What is sent to a cluster, and what comes back, with Beam's own engine standing in for one."""

import signal
import threading
import time
from types import SimpleNamespace

import apache_beam as beam
import pytest
from apache_beam.coders.coder_impl import create_InputStream
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner.execution import GroupingBuffer

import tokenflow
from tests.conftest import ROOT
from tests.pipelines.runners.conftest import contents, each
from tokenflow import DataError, TokenflowError, sources, storage
from tokenflow.console import log
from tokenflow.pipelines.runners import running_job
from tokenflow.pipelines.runners.cluster import Cluster
from tokenflow.settings import EncodeSettings, Running
from tokenflow.settings.config import Config
from tokenflow.sources.part import File
from tokenflow.sources.retrying import retrying
from tokenflow.transforms.job import LIBRARY_MEMORY, Job, StoppedError, _libraries

pytestmark = pytest.mark.thorough

ELSEWHERE = {
    "runner": "apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    "beam_options": {"environment_type": "LOOPBACK"},
    "quiet": True,
}


@pytest.fixture
def shuffled(monkeypatch):
    """The size in bytes of everything that a grouping is given."""
    sizes, append = [], GroupingBuffer.append

    def measured(buffer, data):
        stream, coder = create_InputStream(data), buffer._pre_grouped_coder.get_impl()
        while left := stream.size():
            coder.decode_from_stream(stream, True)
            sizes.append(left - stream.size())
        append(buffer, data)

    monkeypatch.setattr(GroupingBuffer, "append", measured)
    return sizes


@pytest.fixture
def graphs(monkeypatch):
    """Every pipeline that is submitted."""
    submitted, submit = [], Cluster.submit

    def noted(cluster, pipeline):
        submitted.append(pipeline.to_runner_api())
        submit(cluster, pipeline)

    monkeypatch.setattr(Cluster, "submit", noted)
    return submitted


SHUFFLED = {"shuffle": 1, "val_fraction": 0.1, "sequence_length": 99, "packing": "best-fit"}


@pytest.mark.parametrize(
    ("command", "settings", "transforms"),
    [
        ("train", {"vocab_size": 300}, ["CountChunks", "TrainTokenizer"]),
        ("train", {"vocab_size": 300, "algorithm": "superword"}, ["TakeSample", "TrainTokenizer"]),
        ("encode", {"tokenizer": "byte"}, ["WriteShards"]),
        ("encode", {"tokenizer": "byte", **SHUFFLED}, ["WriteShards"]),
    ],
)
def test_a_command_is_one_graph_of_public_transforms_that_moves_no_text(
    corpus, tmp_path, shuffled, graphs, command, settings, transforms
):
    getattr(tokenflow, command)(corpus, output=tmp_path / "there", **settings, **ELSEWHERE)
    [graph] = graphs
    steps = graph.components.transforms
    top = [steps[id].unique_name for id in steps[graph.root_transform_ids[0]].subtransforms]
    assert top == ["ReadDocuments", *transforms, "Return"]
    assert set(transforms) < set(tokenflow.transforms.__all__)
    assert 0 < max(shuffled) < 5000 < sum(file.stat().st_size for file in corpus.iterdir()) / 50
    getattr(tokenflow, command)(corpus, output=tmp_path / "here", **settings)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_a_worker_s_warning_reaches_the_driver_once(caplog):
    assert each(Running(**ELSEWHERE), lambda task, job: log.warning("Odd."), "ab") == [None] * 2
    [record] = [record for record in caplog.records if record.name == "tokenflow"]
    assert (record.message, record.thread) == ("Odd.", threading.get_ident())


def test_only_bad_data_cancels_the_job(tmp_path, monkeypatch):
    def flaky():
        raise ConnectionError("reset")

    monkeypatch.setattr("tokenflow.storage.faults.RETRY_SECONDS", ())
    job = Job(str(tmp_path), has_driver=True)
    storage.write(job.path("running"), b"")
    for action, is_final in (flaky, False), ((tmp_path / "gone").read_text, True):
        with pytest.raises(TokenflowError) as caught, job.reporting():
            retrying(action, "a.txt")
        assert storage.exists(job.path("failure")) == (caught.type is DataError) == is_final


@pytest.mark.parametrize("library", ["tokenizers", "regex"])
def test_a_worker_with_another_library_stops_the_job(corpus, tmp_path, monkeypatch, library):
    def elsewhere(pipeline, *arguments, run=beam.Pipeline.run):
        monkeypatch.syspath_prepend(tmp_path)
        _libraries.cache_clear()
        return run(pipeline, *arguments)

    facts = f"Metadata-Version: 2.1\nName: {library}\nVersion: 0.0.1\n"
    storage.write(f"{tmp_path}/{library}-0.0.1.dist-info/METADATA", facts.encode())
    monkeypatch.setattr(beam.Pipeline, "run", elsewhere)
    try:
        with pytest.raises(TokenflowError, match=f"^A worker has {library} 0.0.1. Install"):
            tokenflow.encode(corpus, "byte", tmp_path / "out", **ELSEWHERE)
    finally:
        _libraries.cache_clear()


@pytest.mark.parametrize(("options", "tasks"), [({}, 4), ({"sdk_worker_parallelism": 4}, 1)])
def test_the_slots_of_one_process_share_its_memory(monkeypatch, options, tasks):
    monkeypatch.setattr("tokenflow.machine.cores", lambda: 4)
    running = Running(runner="FlinkRunner", workers=64, max_memory="4.4GB", beam_options=options)
    assert Cluster(running).job.memory * tasks == 4_400_000_000 - LIBRARY_MEMORY


def test_a_new_run_stops_the_workers_of_a_driver_that_died(tmp_path):
    old = Job(str(tmp_path / "work"), has_driver=True)
    storage.write(old.path("running"), b"")
    with running_job(Running(), old.folder), pytest.raises(StoppedError):
        old.advance()


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (DataError("a.txt: bad.\nMend it."), DataError, "^a.txt: bad.\nMend it.$"),
        (KeyError("x"), TokenflowError, "^The job failed on FnApiRunner: .{0,80}$"),
    ],
)
def test_a_failure_comes_back_short(error, kind, message):
    def fail(task, job):
        raise error

    with pytest.raises(kind, match=message):
        each(Running(**ELSEWHERE), fail, [1])


@pytest.mark.slow
@pytest.mark.parametrize("job", ["train", "encode"])
def test_the_graph_for_100_000_files_and_10_tb_is_small(tmp_path, monkeypatch, tokenizer, job):
    paths = (f"gs://bucket/corpus/part-{number:06d}.jsonl" for number in range(100_000))
    files = [File(path, path, "jsonl", 10**8, "stamp") for path in paths]
    monkeypatch.setattr(sources, "find", lambda _, reading, *rest: sources.Corpus(reading, files))

    def measure(self, pipeline):
        raise SystemExit(pipeline.to_runner_api().ByteSize())

    monkeypatch.setattr(Cluster, "submit", measure)
    with pytest.raises(SystemExit) as stopped:
        if job == "train":
            tokenflow.train("corpus", vocab_size=50_304, **ELSEWHERE)
        else:
            tokenflow.encode("corpus", tokenizer, tmp_path, **ELSEWHERE)
    assert stopped.value.code < 200_000


@pytest.mark.parametrize("name", ["flink", "dataflow"])
def test_the_example_configs_name_only_options_that_beam_knows(name):
    settings = EncodeSettings.parse(Config.load(str(ROOT / "configs" / f"{name}.yaml"), {}).encode)
    known = PipelineOptions(list(settings.beam_options)).get_all_options(drop_default=True)
    assert len(known) == len(settings.beam_options)
    assert settings.runner == f"{name.title()}Runner"


def test_encoding_reports_its_counters(corpus, documents, tokenizer, tmp_path, monkeypatch):
    results = []
    monkeypatch.setattr(
        "tokenflow.pipelines.runners.cluster.run_to_end", lambda run, *_: results.append(run())
    )
    tokenflow.encode(corpus, tokenizer, tmp_path, **ELSEWHERE)
    counters = results[0].metrics().query(MetricsFilter().with_namespace("tokenflow"))["counters"]
    assert {each.key.metric.name: each.committed for each in counters} == {
        "documents": len(documents),
        "text_bytes": len("".join(documents).encode()),
        "skipped_records": 6,
        "tokens": sum(map(len, tokenflow.open_shards(tmp_path))),
    }


def test_an_interrupt_cancels_the_job_and_stops_workers_that_outlive_it(tmp_path):
    cancelled = threading.Event()

    def wait_until_finish():
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        cancelled.wait(60)

    result = SimpleNamespace(wait_until_finish=wait_until_finish, cancel=cancelled.set)
    with running_job(Running(**ELSEWHERE), str(tmp_path / "work")) as cluster:
        with pytest.raises(KeyboardInterrupt):
            cluster.submit(SimpleNamespace(run=lambda: result))
        assert cancelled.is_set()
        with pytest.raises(StoppedError):
            cluster.job.advance()
