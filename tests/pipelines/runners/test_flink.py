"""Whole jobs on a real Flink cluster, whose workers have nothing but the installed wheel."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import apache_beam as beam
import psutil
import pytest
import yaml
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.periodicsequence import PeriodicImpulse

import tokenflow
from tests.conftest import ROOT, unavailable
from tests.pipelines.runners.conftest import contents, each
from tests.rules.tables import write
from tests.shards import chats
from tokenflow.pipelines.runners import running_job
from tokenflow.settings import Running
from tokenflow.settings.training import ALGORITHM_NAMES
from tokenflow.transforms import (
    CountChunks,
    EncodeDocuments,
    ReadDocuments,
    TakeSample,
    TrainTokenizer,
    WriteShards,
)

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def flink(tmp_path_factory):
    if not all(map(shutil.which, ["java", "mvn"])):
        unavailable("needs a JDK and Maven")
    home = tmp_path_factory.mktemp("flink")
    script = [sys.executable, ROOT / "deploy" / "flink.py", "--home", home]
    try:
        flags = subprocess.check_output([*script, "start", "--rest-port=0", "--job-port=0"]).split()
        yield SimpleNamespace(home=home, flags=[flag.decode() for flag in flags])
    finally:
        subprocess.run([*script, "stop"], check=True)


def process(flink, name):
    return psutil.Process(int((flink.home / f"{name}.pid").read_text()))


def rest_port(flink):
    return yaml.safe_load((flink.home / "config.yaml").read_text())["rest.port"]


def cancel_all(flink):
    """Through Flink itself: Beam's `cancel` would leave a job running."""
    with closing(HTTPConnection("127.0.0.1", rest_port(flink))) as rest:
        rest.request("GET", "/jobs")
        for job in json.load(rest.getresponse())["jobs"]:
            rest.request("PATCH", f"/jobs/{job['id']}?mode=cancel")
            rest.getresponse().read()


def succeed(result):
    assert result.returncode == 0, result.stderr


def test_workers_run_the_wheel_under_both_task_managers_and_all_ports_are_on_loopback(flink):
    names = ["taskmanager-0", "taskmanager-1", "jobmanager", "jobserver"]
    jvms = [process(flink, name).pid for name in names]

    def look_around(task, job):
        sockets = [s for pid in [os.getpid(), *jvms] for s in psutil.Process(pid).net_connections()]
        hosts = {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
        return os.getppid(), tokenflow.__file__, hosts

    running = Running(runner="FlinkRunner", beam_options=flink.flags[1:])
    parents, files, hosts = zip(*each(running, look_around, range(16)), strict=True)
    assert set(parents) == set(jvms[:2])
    assert all(Path(file).is_relative_to(flink.home) for file in files)
    assert set.union(*hosts) == {"127.0.0.1"}


def test_a_job_server_that_beam_starts_serves_all_pipelines_of_a_job(flink, tmp_path):
    # Beam runs `java -jar JAR ARGUMENTS`. This `java` runs the cluster's jars in its place.
    java = process(flink, "jobserver").cmdline()
    java = shlex.join(java[: java.index("--flink-master")])
    launcher = tmp_path / "java"
    launcher.write_text(f'#!/bin/sh\necho started >> "$0.log"\nshift 2\nexec {java} "$@"\n')
    launcher.chmod(0o755)
    flags = [
        *(flag for flag in flink.flags[1:] if "job_endpoint" not in flag),
        f"--flink_master=127.0.0.1:{rest_port(flink)}",
        f"--flink_job_server_jar={launcher}",
        f"--job_server_java_launcher={launcher}",
    ]
    with running_job(Running(runner="FlinkRunner", beam_options=flags), None) as runner:
        try:
            for number in range(2):
                assert runner.run(lambda p, n=number: p | beam.Create([n]), "Working", 0) == number
        finally:
            runner.runner.default_job_server(None).stop()
    assert (tmp_path / "java.log").read_text() == "started\n"


def test_count_train_and_encode_give_the_bytes_of_a_local_run(
    flink, cli, corpus, tmp_path, small_tasks
):
    def run(*flags):
        out = tmp_path / "out"  # one name for both, since some outputs record their tokenizer's
        counts, trained = out / "counts.parquet", out / "tokenizer"
        succeed(cli("count", corpus, "-o", counts, *flags))
        succeed(cli("train", corpus, counts, "-o", trained, "--vocab-size", 600, *flags))
        shards = ["-o", out / "shards", "--shuffle", 7, "--val-fraction", 0.1]
        succeed(cli("encode", corpus, "-t", trained, *shards, *flags))
        made = contents(out)
        shutil.rmtree(out)
        return made

    local = run()
    assert {"counts.parquet", "tokenizer/tokenizer.json", "shards/manifest.json"} <= set(local)
    assert run(*flink.flags) == local


def test_distilling_and_a_packed_mix_give_the_bytes_of_a_local_run(flink, corpus, tmp_path):
    """The mix holds chats, for which a worker starts a process of its own."""
    talks = chats.write_chats(tmp_path / "chats.jsonl", chats.some_chats(100))
    (template := tmp_path / "plain.jinja").write_text(chats.TEMPLATE)

    def run(**running):
        out, (a, b, *_) = tmp_path / "out", sorted(corpus.iterdir())
        settings = {"algorithm": "distilled", "vocab_size": 400}
        trained = tokenflow.train(a, out / "tokenizer", **settings, **running)
        mix = {"a": {"inputs": a, "weight": 30}, "b": {"inputs": b, "weight": 10}}
        mix["c"] = {"inputs": talks, "chat": True, "weight": 1}
        settings = {"sequence_length": 128, "format": "olmo", "chat_template": template}
        manifest = tokenflow.encode(mix, trained, out / "shards", **settings, **running)
        assert manifest.sources[2].tokens
        made = contents(out)
        shutil.rmtree(out)
        return made

    assert run(runner="FlinkRunner", beam_options=flink.flags[1:]) == run()


def test_rules_and_dedup_give_the_bytes_of_a_local_run(
    flink, cli, documents, tokenizer, tmp_path, small_tasks
):
    rows = [{"id": n, "text": documents[n * 7 % 400]} for n in range(900)]
    docs = write(tmp_path / "docs.jsonl", rows)
    labels = write(tmp_path / "labels.parquet", [{"id": n, "score": n % 9} for n in range(900)])
    (ids := tmp_path / "ids.txt").write_text("3\n400\n")
    command = ["encode", docs, "-t", tokenizer, "--dedup", "--where", "score > 2", "--join", labels]
    command += ["--join-key", "id", "--exclude-ids", ids, "--id-column", "id", "-o"]
    succeed(cli(*command, tmp_path / "local"))
    succeed(cli(*command, tmp_path / "flink", *flink.flags))
    skipped = tokenflow.Manifest.load(tmp_path / "flink").sources[0].skipped
    assert set(skipped) == {"filtered", "excluded", "duplicate"}
    assert contents(tmp_path / "flink") == contents(tmp_path / "local")


def test_a_pipeline_of_one_s_own_filters_trains_and_encodes(flink, corpus, documents, tmp_path):
    with beam.Pipeline(options=PipelineOptions(flink.flags)) as pipeline:
        texts = pipeline | ReadDocuments(corpus) | beam.Filter(lambda text: len(text) > 100)
        trained = texts | CountChunks() | TrainTokenizer(vocab_size=600)
        settings = {"shuffle": 1, "val_fraction": 0.1, "sequence_length": 128}
        _ = texts | WriteShards(tmp_path, trained, packing="best-fit", **settings)
    long = [text for text in documents if len(text) > 100]
    right = tokenflow.train(tokenflow.Text(*long), vocab_size=600)
    splits = [tokenflow.open_shards(tmp_path, split, tokenizer=right) for split in ("train", "val")]
    assert sorted(own.decode(ids).decode() for own in splits for ids in own) == sorted(long)


def test_every_algorithm_gives_the_bytes_of_a_local_run(flink, corpus, tmp_path):
    """As branches of one job, since starting a job takes longer than all of them."""
    a, b, *_ = map(str, sorted(corpus.iterdir()))
    inputs, names = {"a": a, "b": b}, set(ALGORITHM_NAMES) - {"byte"}  # which runs no pipeline
    with beam.Pipeline(options=PipelineOptions(flink.flags)) as pipeline:
        read = pipeline | ReadDocuments(inputs, ranges=True)
        counts, sample = read | CountChunks(apart=list(inputs)), read | TakeSample()
        for name in names:
            train = TrainTokenizer(algorithm=name, vocab_size=600)
            trained = (sample if train.takes_text else counts) | name >> train
            _ = trained | f"Save {name}" >> beam.Map(tokenflow.Tokenizer.save, f"{tmp_path}/{name}")
    for name in names:
        local = tokenflow.train(inputs, algorithm=name, vocab_size=600)
        assert tokenflow.Tokenizer.load(tmp_path / name).fingerprint == local.fingerprint


def test_a_bad_record_is_reported_as_in_a_local_run(flink, cli, tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"text": "fine"}\n{"text": broken\n')
    command = ["count", tmp_path / "bad.jsonl", "-o", tmp_path / "counts.parquet", "--quiet"]
    local, remote = cli(*command), cli(*command, *flink.flags)
    assert "line 2" in local.stderr
    assert (remote.returncode, remote.stderr) == (1, local.stderr)


def test_a_job_that_never_ends_writes_each_window_with_each_document_once(
    flink, tokenizer, tmp_path
):
    def texts_of(second):
        return [f"Document {number} of second {round(second)}." for number in range(20)]

    def finished():
        manifests = tmp_path.glob("*Z/manifest.json")
        starts = {datetime.strptime(m.parent.name[:16], "%Y%m%dT%H%M%S%z"): m for m in manifests}
        return {int(start.timestamp()): manifest.parent for start, manifest in starts.items()}

    def wait_for(condition):
        while not condition():
            assert result.state in ("STOPPED", "STARTING", "RUNNING")
            assert time.time() < first + 900
            time.sleep(0.5)

    first = int(time.time()) // 5 * 5
    # So often that one is sure to fall in the first bundle, which hangs a job without that flag.
    checkpoints = ["--checkpointing_interval=400", "--finish_bundle_before_checkpointing"]
    options = PipelineOptions([*flink.flags, "--streaming", *checkpoints])
    pipeline = beam.Pipeline(options=options)
    _ = (
        pipeline
        | PeriodicImpulse(first, fire_interval=1)
        | beam.FlatMap(texts_of)
        | beam.WindowInto(beam.window.FixedWindows(5))
        | EncodeDocuments(tokenizer)
        | WriteShards(tmp_path, tokenizer)
    )
    result = pipeline.run()
    try:
        wait_for(finished)
        # The next windows hold documents that did not exist when the first was written.
        expected = range(first, int(time.time()) + 6, 5)
        wait_for(lambda: set(expected) <= set(finished()))
    finally:
        cancel_all(flink)
    encode = tokenflow.Tokenizer.load(tokenizer).encode
    for start in expected:
        written = [ids[:-1].tolist() for ids in tokenflow.open_shards(finished()[start])]
        sent = [encode(text) for second in range(start, start + 5) for text in texts_of(second)]
        assert sorted(written) == sorted(sent)


# It leaves the cluster with one TaskManager, so it comes last.
def test_killing_a_task_manager_changes_no_byte(
    flink, cli, corpus, tokenizer, tmp_path, monkeypatch
):
    monkeypatch.setattr("tokenflow.transforms.read.TASK_BYTES", 5000)
    command = ["encode", corpus, "-t", tokenizer, "-o"]
    succeed(cli(*command, tmp_path / "local"))
    victim, ended, done_at_kill = process(flink, "taskmanager-1"), threading.Event(), []
    log = flink.home / "logs" / "jobmanager.log"
    restarts = log.read_text().count("to RESTARTING")

    def kill_once_work_is_under_way():
        while not ended.is_set():
            if done := list((tmp_path / "flink").glob(".tokenflow-work/steps/*.json")):
                for doomed in [victim, *victim.children()]:
                    doomed.kill()
                return done_at_kill.append(len(done))
            time.sleep(0.002)

    threading.Thread(target=kill_once_work_is_under_way).start()
    try:
        succeed(cli(*command, tmp_path / "flink", *flink.flags))
    finally:
        ended.set()
    assert done_at_kill
    assert log.read_text().count("to RESTARTING") > restarts
    assert contents(tmp_path / "flink") == contents(tmp_path / "local")
