"""Beam's real submission, to a stand-in for Dataflow that runs what it is sent."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conftest import ROOT
from tests.pipelines.runners.conftest import contents, need
from tokenflow import storage
from tokenflow.pipelines.runners import wheel
from tokenflow.pipelines.runners.cluster import Cluster
from tokenflow.settings import Running

pytestmark = pytest.mark.cloud

CLOUD = ["--project=my-project", "--region=us-central1", "--no_auth"]


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch, gs):
    need("google.cloud.dataflow")
    monkeypatch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda _: None)


class Dataflow(BaseHTTPRequestHandler):
    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.jobs.append(job)
        staged = job["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
        packages = {p["name"] for p in job["environment"]["workerPools"][0]["packages"]}
        (wheel,) = (name for name in packages if name.endswith(".whl"))
        folder = self.server.folder / str(len(self.server.jobs))
        with storage.open_binary(f"{staged.rpartition('/')[0]}/{wheel}") as file:
            zipfile.ZipFile(file).extractall(folder)
        script = Path(__file__).with_name("dataflow_worker.py")
        self.server.worker = subprocess.Popen([sys.executable, "-I", script, staged, folder])
        self.reply({"id": "job", "currentState": "JOB_STATE_RUNNING"})

    def do_GET(self):
        states = {None: "RUNNING", 0: "DONE"}
        state = states.get(self.server.worker.poll(), "FAILED")
        is_messages = "/messages" in self.path
        self.reply({} if is_messages else {"id": "job", "currentState": f"JOB_STATE_{state}"})

    def reply(self, body, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def dataflow(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Dataflow) as server:
        server.jobs, server.folder = [], tmp_path
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_submitted_job_runs_from_its_wheel_and_gives_the_local_bytes(
    dataflow, gs, cli, corpus, tokenizer, tmp_path, small_tasks
):
    folder = f"{gs}/{uuid.uuid4().hex}"
    for file in corpus.iterdir():
        storage.write(f"{folder}/corpus/{file.name}", file.read_bytes())
    flags = [
        *CLOUD,
        "--runner=DataflowRunner",
        f"--temp_location={folder}/temp",
        f"--staging_location={folder}/staging",
        f"--dataflow_endpoint=http://localhost:{dataflow.server_port}",
        "--workers=7",
    ]
    train = ["train", f"{folder}/corpus", "--vocab-size", 600, "-o", f"{folder}/tokenizer"]
    encode = ["encode", f"{folder}/corpus", "-t", tokenizer, "-o"]
    for command in (
        [*train, *flags],
        [*encode, f"{folder}/shards", *flags],
        [*encode, tmp_path / "local"],
    ):
        result = cli(*command)
        assert result.returncode == 0, result.stderr
    assert contents(f"{folder}/tokenizer") == contents(tokenizer)
    assert contents(f"{folder}/shards") == contents(tmp_path / "local")
    pool = dataflow.jobs[0]["environment"]["workerPools"][0]
    assert pool["autoscalingSettings"]["maxNumWorkers"] == 7


class Idle(Dataflow):
    """Runs nothing. Its job lasts until it is cancelled, or the server's `polls` run out."""

    def do_POST(self):
        self.server.jobs.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.on_submit()
        self.answer(200)

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if (status := next(self.server.cancels, 200)) == 200:
            self.server.state = "CANCELLED"
        self.answer(status)

    def do_GET(self):
        if "/messages" in self.path:
            return self.reply({})
        status = next(self.server.polls, None)
        if status is None and self.server.state == "RUNNING":
            self.server.state = "FAILED"
        self.answer(status or 200)

    def answer(self, status):
        job = {"id": "job-17", "currentState": f"JOB_STATE_{self.server.state}"}
        self.reply(job if status == 200 else {"error": {"code": status, "message": "No"}}, status)


@pytest.fixture
def idle(dataflow, gs, cli, monkeypatch):
    """The stand-in, with an `encode` that submits to it. Beam's pauses are cut short."""
    clock = SimpleNamespace(time=time.time, sleep=lambda seconds: time.sleep(0.002))
    monkeypatch.setattr("apache_beam.runners.dataflow.dataflow_runner.time", clock)
    dataflow.RequestHandlerClass, dataflow.state = Idle, "RUNNING"
    dataflow.polls, dataflow.cancels, dataflow.on_submit = iter([]), iter([]), lambda: None
    folder = f"{gs}/{uuid.uuid4().hex}"
    storage.write(f"{folder}/a.txt", b"text")
    dataflow.encode = lambda *flags: cli(
        *("encode", f"{folder}/a.txt", "-t", "byte", "-o", f"{folder}/shards", *flags, *CLOUD),
        *("--runner=DataflowRunner", "--sdk_container_image=images.example/tokenflow:1"),
        *(f"--temp_location={folder}/temp", f"--staging_location={folder}/staging"),
        f"--dataflow_endpoint=http://localhost:{dataflow.server_port}",
    )
    return dataflow


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_refused_poll_does_not_end_the_waiting(idle):
    idle.polls = iter([200, 429, 429, 200, 200])
    result = idle.encode()
    assert (idle.state, result.returncode) == ("FAILED", 1)
    assert "State: FAILED" in result.stderr


@pytest.mark.parametrize("can_cancel", [True, False])
def test_a_job_that_cannot_be_watched_is_cancelled_or_named(idle, can_cancel):
    idle.polls = iter([403, 403, *[200] * 50])
    idle.cancels = iter([429] if can_cancel else [403])
    result = idle.encode()
    assert (idle.state, result.returncode) == ("CANCELLED" if can_cancel else "RUNNING", 1)
    assert ("job-17 may still be running" in result.stderr) != can_cancel


@pytest.mark.parametrize("moment", ["submitting", "waiting"])
def test_sigterm_cancels_the_job(idle, moment):
    def terminate():
        # Left to its default, the signal would end the tests.
        if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            os.kill(os.getpid(), signal.SIGTERM)

    def polls():
        yield 200
        if moment == "waiting":
            terminate()
        yield from [200] * 300

    idle.polls = polls()
    if moment == "submitting":
        idle.on_submit = terminate
    with pytest.raises(SystemExit) as stopped:
        idle.encode()
    assert (idle.state, stopped.value.code) == ("CANCELLED", 143)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_workers_get_a_disk_for_a_shard_on_each_core(idle):
    flags = ["--format=megatron", "--shard-tokens=4B", "--machine_type=n2-standard-8"]
    idle.encode(*flags)
    idle.encode(*flags, "--disk_size_gb=30")
    chosen, given = (job["environment"]["workerPools"][0].get("diskSizeGb") for job in idle.jobs)
    assert given == 30 and 25 + 8 * 8 <= (chosen or 25) < 200


@pytest.mark.parametrize("image", [[], ["--sdk_container_image=images.example/tokenflow:1"]])
def test_beam_accepts_the_options_and_an_image_spares_the_wheel(gs, image):
    # Beam skips its checks of cloud options for an endpoint that is not Google's, but not here.
    flags = [*CLOUD, f"--temp_location={gs}/temp", "--dry_run=true", *image]
    cluster = Cluster(Running(runner="DataflowRunner", beam_options=flags))
    cluster.submit = lambda pipeline: None
    with cluster.pipeline("Checking", 0) as pipeline:
        pass
    environments = pipeline.run().job.proto_pipeline.components.environments
    staged = str([environment.dependencies for environment in environments.values()])
    assert (".whl" in staged) == (not image)
    assert "pickled_main_session" not in staged


def test_what_workers_cannot_reach_is_refused_before_submitting(gs, cli, corpus, tmp_path):
    flags = [*CLOUD, "--runner=DataflowRunner", f"--temp_location={gs}/temp", "--dry_run=true"]
    for inputs, output in (corpus, f"{gs}/counts.parquet"), (f"{gs}/in", tmp_path / "out.parquet"):
        result = cli("count", inputs, "-o", output, *flags)
        assert result.returncode == 2
        assert "workers cannot reach" in result.stderr


def test_the_shipped_wheel_equals_a_built_one_and_ships_itself_again(tmp_path):
    def files(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return {
                name: archive.read(name) for name in archive.namelist() if "dist-info" not in name
            }

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, cwd=tmp_path)

    shipped = wheel.pack(tmp_path)
    run("-m", "build", "--outdir", "built", ROOT)
    assert files(shipped) == files(tmp_path / "built" / shipped.name)

    run("-m", "pip", "install", "--no-deps", "--target", "site", shipped)
    (installed,) = metadata.distributions(path=[str(tmp_path / "site")])
    assert {f"{name}=={metadata.version(name)}" for name in ("regex", "gcsfs")} <= set(
        installed.requires
    )
    code = (
        "import sys, pathlib; sys.path.insert(0, 'site');"
        "from tokenflow.pipelines.runners import wheel;"
        "assert '/site/' in wheel.__file__; wheel.pack(pathlib.Path('built'))"
    )
    run("-I", "-c", code)
    assert files(shipped) == files(tmp_path / "built" / shipped.name)
