"""Damaged work, closed pipes, replaced outputs and slips of the hand, as a user meets them."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import apache_beam as beam
import fsspec
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.deduplicate import Deduplicate

import tokenflow
from tokenflow import DataError, Text, UsageError, sources
from tokenflow.transforms import CountChunks, ReadDocuments, TrainTokenizer, WriteShards

pytestmark = pytest.mark.thorough

TEXTS = [f"Document {number} says {'word ' * (number % 9)}" for number in range(600)]
LINES = "".join(json.dumps({"text": text}) + "\n" for text in TEXTS)
BOTH = {"a": "a.jsonl", "b": "b.jsonl"}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.jsonl").write_text(LINES)
    Path("b.jsonl").write_text('{"text": "fine"}\n{"text": broken\n')


@pytest.fixture
def files_read(monkeypatch):
    names, read = [], sources.read

    def noting(part, *arguments, **options):
        names.append(part.file.name)
        return read(part, *arguments, **options)

    monkeypatch.setattr(sources, "read", noting)
    return names


def texts_in(folder):
    shards = tokenflow.open_shards(folder)
    return sorted(shards.decode(ids).decode() for ids in shards)


def largest_work_file(folder):
    files = [path for path in Path(folder).glob(".tokenflow-work*/**/*") if path.is_file()]
    return max(files, key=lambda path: path.stat().st_size)


@pytest.mark.parametrize("settings", [{"shuffle": 1}, {"format": "megatron"}])
def test_a_zeroed_work_file_is_made_again(settings):
    with pytest.raises(DataError, match="line 2"):
        tokenflow.encode(BOTH, "byte", "out", workers=1, **settings)
    with largest_work_file("out").open("r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))
    Path("b.jsonl").write_text('{"text": "fine"}\n')
    tokenflow.encode(BOTH, "byte", "out", workers=1, **settings)
    assert texts_in("out") == sorted([*TEXTS, "fine"])


def test_a_deleted_table_of_counts_is_made_again(cli):
    count = "count a.jsonl b.jsonl --weights 1,1 --workers 1 -o"
    assert cli(*count.split(), "out/counts.csv").returncode == 1
    largest_work_file("out").unlink()
    Path("b.jsonl").write_text('{"text": "fine"}\n')
    for output in ("out/counts.csv", "clean.csv"):
        assert (done := cli(*count.split(), output)).returncode == 0, done.stderr
    assert Path("out/counts.csv").read_bytes() == Path("clean.csv").read_bytes()


@pytest.mark.parametrize(
    "job", ["count a.jsonl b.jsonl --weights 1,1 -o counts.csv", "run job.yaml"]
)
def test_raising_a_limit_repeats_no_finished_step(cli, files_read, job):
    Path("job.yaml").write_text(
        "output: out\nvocab_size: 260\ntrain: {inputs: a.jsonl}\ninputs: '[0b].jsonl'"
    )
    Path("0.jsonl").write_text('{"text": "more"}\n')
    assert cli(*job.split(), "--workers", 1).returncode == 1
    assert "a.jsonl" in files_read
    files_read.clear()
    assert cli(*job.split(), "--workers", 1, "--max-bad-records", 1).returncode == 0
    assert "b.jsonl" in files_read and "a.jsonl" not in files_read


def test_summing_fetches_several_tables_at_a_time(cli, monkeypatch):
    memory, both = type(fsspec.filesystem("memory")), threading.Barrier(2, timeout=20)

    def fetch(self, path, *arguments, cat_file=memory.cat_file, **options):
        if "/tables/" in path and "/runs/" not in path:
            fetched.append(both.wait())
        return cat_file(self, path, *arguments, **options)

    fetched = []
    monkeypatch.setattr(memory, "cat_file", fetch)
    line = "count a.jsonl a.jsonl --weights 1,2 --workers 1 -o memory://summing/counts.csv"
    assert cli(*line.split()).returncode == 0
    assert fetched
    fsspec.filesystem("memory").rm("summing", recursive=True)


@pytest.mark.parametrize("out", ["out", "memory://replaced"])
def test_a_reader_follows_no_overwrite_but_survives_an_append(out):
    tokenflow.encode("a.jsonl", "byte", out, overwrite=True)
    used, unused = (tokenflow.open_shards(out).windows(8) for _ in range(2))
    Path("c.jsonl").write_text(LINES.replace("Document", "DOCUMENT"))
    assert bytes(used[0].tolist()) == b"Document"
    tokenflow.encode(["a.jsonl", "c.jsonl"], "byte", out, append=True)
    assert bytes(used[0].tolist()) == b"Document"
    tokenflow.encode("c.jsonl", "byte", out, overwrite=True)
    for windows in (used, unused):
        with pytest.raises(DataError, match="changed since they were opened"):
            windows[0]


def test_the_copy_of_a_pipe_is_removed(monkeypatch, tmp_path):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    os.mkfifo("pipe.jsonl")
    threading.Thread(target=Path("pipe.jsonl").write_text, args=[LINES], daemon=True).start()
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | ReadDocuments("pipe.jsonl") | WriteShards("out", "byte")
    assert texts_in("out") == sorted(TEXTS)
    assert not list(Path("temp").glob("tokenflow*"))


def test_the_next_job_removes_what_a_failed_pipeline_left():
    def write():
        with beam.Pipeline(FnApiRunner()) as pipeline:
            _ = pipeline | ReadDocuments(BOTH, ranges=True) | WriteShards("out", "byte")

    Path("b.jsonl").write_text(LINES + Path("b.jsonl").read_text())
    with pytest.raises(Exception, match="line 602"):
        write()
    assert list(Path("out").glob(".tokenflow-work-*"))
    Path("out/.tokenflow-work-counts.csv").mkdir()  # a stopped `count` resumes from this
    Path("b.jsonl").write_text(LINES)
    write()
    assert [path.name for path in Path("out").glob(".*")] == [".tokenflow-work-counts.csv"]


@pytest.mark.parametrize("windows", [beam.window.GlobalWindows(), beam.window.FixedWindows(60)])
def test_a_stateful_filter_in_a_streaming_pipeline_passes_each_document_once(windows):
    options = PipelineOptions([], streaming=True)
    with beam.Pipeline(BundleBasedDirectRunner(), options) as pipeline:
        _ = (
            pipeline
            | beam.Create(TEXTS[:10] * 2)
            | beam.Map(lambda text: beam.window.TimestampedValue(text, 1))
            | beam.WindowInto(windows)
            | Deduplicate(event_time_duration=30).with_input_types(str)
            | WriteShards("out", "byte")
        )
    [manifest] = Path("out").rglob("manifest.json")
    assert texts_in(manifest.parent) == sorted(TEXTS[:10])


@pytest.mark.parametrize("remedy", [[], ["--finish_bundle_before_checkpointing"]])
def test_checkpoints_that_could_hang_flink_get_a_warning(caplog, remedy):
    options = PipelineOptions(["--streaming", "--checkpointing_interval=5000", *remedy])
    stream = beam.Pipeline(BundleBasedDirectRunner(), options) | Stream().add_elements(["a"])
    _ = stream | beam.WindowInto(beam.window.FixedWindows(5)) | WriteShards("out", "byte")
    assert ("Add --finish_bundle" in caplog.text) == (not remedy)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ("inputs: a.jsnol", "a.jsnol"),
        ("inputs: {one: a.jsonl, two: gone/*.txt}", "gone/"),
        ("inputs: a.jsonl, text_column: body", "body"),
        ("inputs: a.jsonl, format: nanogpt, shard_tokens: 9", "--shard-tokens"),
    ],
)
def test_run_checks_its_last_stage_before_its_first(cli, stage, words):
    config = f"output: out\nvocab_size: 260\ntrain: {{inputs: a.jsonl}}\nencode: {{{stage}}}"
    Path("job.yaml").write_text(config)
    done = cli("run", "job.yaml")
    assert done.returncode and words in done.stderr
    assert not Path("out/tokenizer").exists()


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("train -o out --algorithm byte --workers 1000", 0, "workers, not 1,000"),
        ("count a.jsonl -o c.csv --workers 64 --max-memory 1GB", 0, "Using 2 workers, not 64"),
        ("count a.jsonl -o c.csv --max-memory 100MB", 0, "more than --max-memory"),
        ("encode a.jsonl -t byte -o out --sequence-length 1000000000", 2, "Lower --sequence"),
        ("encode a.jsonl -t byte -o out --sequence-length 1000000", 0, "are padding"),
        ("train -o out --algorithm byte --bos-id 5000", 0, "4,743 of the 5,001 ids"),
        ("count a.jsonl -o c.csv --encoding idna", 2, "such as utf-8"),
        ("count a.jsonl -o c.csv --filter x", 2, "--help|--where"),
        ("count a.jsonl -o c.csv --paralelism 2", 2, "Did you mean --parallelism"),
        ("count a.jsonl -o b.csv -o c.csv", 0, "the last counts: c.csv"),
        ("train a.jsonl -o out --vocab-size 260 --vocab-size=261", 0, "--vocab-size 260,261"),
        ("encode a.jsonl -t byte", 2, "required: -o"),
    ],
)
def test_a_doubtful_setting_is_remarked_on(cli, line, status, words):
    done = cli(*line.split())
    assert done.returncode == status
    assert any(word in done.stderr for word in words.split("|")), done.stderr
    assert len(done.stderr.splitlines()) <= 2


def test_millions_of_shards_are_refused():
    with pytest.raises(UsageError, match="Raise --shard-tokens"):
        tokenflow.encode(Text(*["word " * 1000] * 300), "byte", "out", shard_tokens=1)


@pytest.mark.parametrize(
    "job",
    ["count a.jsonl -o @.parquet", "train a.jsonl --vocab-size 260 -o @", "run job.yaml -o @"],
)
def test_an_output_whose_name_is_not_utf8_is_written(cli, job):
    Path("job.yaml").write_text("inputs: a.jsonl\nvocab_size: 260\nshuffle: 1")
    done = cli(*job.replace("@", os.fsdecode(b"caf\xe9")).split())
    assert done.returncode == 0, done.stderr
    assert any(name.startswith(b"caf\xe9") for name in os.listdir(b"."))  # noqa: PTH208


@pytest.mark.parametrize("job", ["encode a.jsonl -t byte", "count a.jsonl", "run job.yaml"])
def test_an_estimate_needs_no_output(cli, job):
    Path("job.yaml").write_text("inputs: a.jsonl\ntokenizer: byte")
    done = cli(*job.split(), "--estimate")
    assert done.returncode == 0 and "600 documents" in done.stdout


@pytest.mark.parametrize(("word", "seed"), [("true", 0), ("false", None)])
def test_shuffle_may_be_true_or_false(word, seed):
    Path("job.yaml").write_text(f"inputs: a.jsonl\ntokenizer: byte\nshuffle: {word}")
    assert tokenflow.run("job.yaml", "out").settings.shuffle == seed


def test_a_list_of_folders_is_refused_with_what_to_write():
    with pytest.raises(UsageError, match="for folder in folders"):
        tokenflow.open_shards(["a", "b"])


def test_what_training_yields_is_taken_as_a_tokenizer_and_not_as_documents():
    with beam.Pipeline(FnApiRunner()) as pipeline:
        texts = pipeline | beam.Create(TEXTS)
        trained = texts | CountChunks() | TrainTokenizer(vocab_size=270, summary=True)
        _ = texts | WriteShards("out", trained)
        with pytest.raises(UsageError, match=r"documents \| WriteShards\(output, trained\)"):
            _ = trained | WriteShards("out")
    assert texts_in("out") == sorted(TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["2>&1 | true", "2>&- >&-"])
def test_a_job_finishes_though_no_one_listens(command, ending):
    job = f'"$@" encode a.jsonl b.jsonl -t byte -o out --max-bad-records 1 {ending}'
    subprocess.run(["bash", "-o", "pipefail", "-c", job, "-", *command], check=True)
    assert texts_in("out") == sorted([*TEXTS, "fine"])


IMPATIENT = """
import os, signal, time
from tokenflow import sources
from tokenflow.cli.main import program

def slow(*arguments, read=sources.read, **options):
    for _ in range(1000):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.002)
    return read(*arguments, **options)

signal.signal(signal.SIGINT, signal.default_int_handler)
sources.read = slow
program()
"""


@pytest.mark.slow
def test_pressing_ctrl_c_again_leaves_at_once_with_one_line():
    job = [sys.executable, "-c", IMPATIENT, "count", "a.jsonl", "-o", "counts.csv"]
    done = subprocess.run(job, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "tokenflow: Interrupted.\n")


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("TOKENFLOW_LARGE"), reason="set TOKENFLOW_LARGE=1")
@pytest.mark.parametrize("flags", ["", "--shuffle 1"])
def test_twenty_million_tiny_documents_stay_within_max_memory(command, flags):
    Path("words.txt").write_text("the\nof\nand\nto\n" * 5_000_000)
    job = f"encode words.txt --separator \\n -t byte -o out --max-memory 1GB --workers 64 {flags}"
    _, status, usage = os.wait4(subprocess.Popen([*command, *job.split()]).pid, 0)
    print(f"{usage.ru_maxrss:,} kB, {usage.ru_utime + usage.ru_stime:.0f} CPU-seconds")
    assert status == 0 and tokenflow.Manifest.load("out").documents == 20_000_000
    assert usage.ru_maxrss * 1024 < 10**9
