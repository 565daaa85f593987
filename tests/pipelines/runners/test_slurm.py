"""Whole jobs on a real Slurm."""

import shutil
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from deploy import slurm as deployment
from tests.conftest import unavailable
from tests.pipelines.runners.conftest import contents

pytestmark = pytest.mark.cluster

SLURM = ["--runner=slurm", "--jobs=2", "--sbatch=--partition=cpu --comment='two words'"]


@pytest.fixture(scope="module", autouse=True)
def slurm():
    if not deployment.is_installed():
        unavailable("needs Slurm and munge")
    with deployment.cluster() as variables, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", variables["SLURM_CONF"])
        yield


def queue(*options):
    return subprocess.check_output(["squeue", "-h", "-r", "-o%i", *options], text=True).split()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_it_listens_on_loopback_alone():
    daemons = [child for child in psutil.Process().children() if child.name().startswith("slurm")]
    sockets = [socket for daemon in daemons for socket in daemon.net_connections()]
    hosts = [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN]
    assert len(hosts) == 2
    assert all(host.startswith("127.") for host in hosts)


def test_arrays_give_the_bytes_of_a_local_run_though_a_task_is_killed(
    cli, corpus, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    out = tmp_path / "it's $(touch x) `touch y` 100%j\n#SBATCH --hold"
    counts, trained = out / "counts.parquet", out / "tokenizer"
    a, b, *_ = sorted(corpus.iterdir())
    (big := tmp_path / "big.jsonl").write_bytes(250 * a.read_bytes())  # several tasks

    def run(*flags):
        apart = ["--processes"] if flags else []
        done = [
            cli("count", big, b, "-o", counts, *flags),
            cli("train", b, counts, "-o", trained, "--vocab-size=600", *flags),
            cli("encode", corpus, "-t", trained, "-o", out / "ids", "--shuffle=7", *flags, *apart),
        ]
        assert [each.returncode for each in done] == [0, 0, 0], [each.stderr for each in done]
        assert "process failed" not in done[2].stderr
        made = contents(out)
        shutil.rmtree(out)
        return made, done[0].stderr

    def kill():
        [victim] = wait_for(lambda: [id for id in queue("-tR") if id.endswith("_1")])
        subprocess.run(["scancel", "--signal=KILL", "--batch", victim], check=True)

    local, _ = run()
    threading.Thread(target=kill).start()
    shared, said = run(*SLURM)
    assert "share 1 of 2 is missing" in said
    assert shared == local
    assert {path.name for path in tmp_path.iterdir()} == {big.name}


def test_a_bad_record_is_reported_as_in_a_local_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(filter(None, sys.path)))  # as the installed command has it
    (tmp_path / "tokenize.py").write_text("raise SystemExit('a script of the user')")
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    (tmp_path / "bad.jsonl").write_text('{"text": "fine"}\n{"text": broken\n')
    command = ["count", tmp_path / "bad.jsonl", "-o", tmp_path / "counts.parquet", "--quiet"]
    local, remote = cli(*command), cli(*command, *SLURM)
    assert "line 2" in local.stderr
    assert (remote.returncode, remote.stderr) == (1, local.stderr)
    refused = cli(*command, *SLURM, "--sbatch=--partition=none")
    assert (refused.returncode, "invalid partition" in refused.stderr) == (1, True)
    monkeypatch.delenv("SQUEUE_PARTITION")
    wait_for(lambda: not queue())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_cancels_every_array(command, corpus, tmp_path, number, status):
    count = ["count", corpus, "-o", tmp_path / "counts.parquet", *SLURM, "--sbatch=--hold"]
    driver = subprocess.Popen([*command, *count])
    wait_for(lambda: len(queue()) == 3)
    driver.send_signal(number)
    assert driver.wait() == status
    assert not queue()
