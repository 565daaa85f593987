"""On a big machine, each worker hands its tasks to a process."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import fsspec
import psutil
import pytest

import tokenflow
from tests.conftest import ROOT
from tests.pipelines.runners.conftest import contents, each
from tokenflow import machine
from tokenflow.console import log
from tokenflow.pipelines.count import count_to_file
from tokenflow.pipelines.runners.local import Local
from tokenflow.settings import CountSettings, Running
from tokenflow.storage import checked
from tokenflow.transforms import processes
from tokenflow.transforms.shipped import ship

ONE, TWO = (Running(workers=workers, processes=True) for workers in (1, 2))


def handed(running, function, tasks):
    return each(running, lambda task, job: job.hand_over(function, task), tasks)


def living():
    known = (own.info for own in psutil.process_iter(["ppid", "cmdline"]))
    return [own for own in known if own["ppid"] == os.getpid() and "worker_process" in str(own)]


def where(task, job):
    log.warning("Said by all.")
    return os.getpid(), job.max_memory


def die_elsewhere(task, job):
    if task and os.getpid() != task[0]:
        signal.raise_signal(task[1])
    return os.getpid()


def say_nothing(folder, job):
    Path(folder, str(os.getpid())).touch()
    time.sleep(600)


def fetch(shipped, job):
    return shipped.get()


@pytest.mark.parametrize(
    ("cores", "settings", "size", "workers", "count"),
    [
        (8, {}, 10**12, 8, 0),
        (64, {}, 10**12, 64, 64),
        (64, {}, 10**9, 64, 0),
        (64, {"processes": False}, 10**12, 64, 0),
        (64, {"workers": 8}, 10**12, 8, 0),
        (2, {"workers": 16}, 10**12, 16, 0),
        (64, {"max_memory": "15GB"}, 10**12, 48, 20),
        (64, {"max_memory": "15GB"}, 10**9, 48, 0),
        (64, {"max_memory": "4GB"}, 10**12, 12, 0),
        (2, {"processes": True}, 1, 2, 2),
    ],
)
def test_processes_are_for_large_jobs_on_big_machines(
    cores, settings, size, workers, count, monkeypatch
):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine, "memory", lambda: 256 * 10**9)
    runner = Local(Running.parse(settings))
    with runner.monitoring("Working", size, None) as monitor:
        assert (runner.workers, getattr(monitor.processes, "count", 0)) == (workers, count)


def test_a_cluster_refuses_the_setting(cli, corpus, tmp_path):
    done = cli("count", corpus, "-o", tmp_path / "a.csv", "--runner=FlinkRunner", "--no-processes")
    assert (done.returncode, "Leave out --no-processes" in done.stderr) == (2, True)


def test_tasks_run_in_a_few_processes_that_share_the_memory_and_end_with_the_job(caplog):
    running = Running.parse({"workers": 5, "processes": True, "max_memory": "2GB"})
    pids, memories = map(set, zip(*handed(running, where, range(20)), strict=True))
    assert os.getpid() not in pids
    assert (len(pids) <= 2, memories, living()) == (True, {800_000_000}, [])
    assert [said[:25] for said in caplog.messages] == ["Using 2 workers at a time", "Said by all."]


@pytest.mark.thorough
def test_processes_change_no_byte(corpus, tmp_path, small_tasks, monkeypatch, caplog):
    asked, ask, reread = set(), processes.Processes._ask, []

    def asking(self, process, call, advance):
        asked.add(call[4].__name__)
        return ask(self, process, call, advance)

    monkeypatch.setattr(processes.Processes, "_ask", asking)
    monkeypatch.setattr(checked, "is_intact", lambda path, extents: reread.append(path))

    (ids := tmp_path / "ids.txt").write_text("none\n")

    def run(name, **running):
        out, both = tmp_path / name, {"workers": 2, **running}
        count_to_file(corpus, out / "counts.parquet", CountSettings.parse(both))
        tokenflow.train(corpus, out / "phrases", algorithm="superword", vocab_size=400, **both)
        tokenflow.encode(corpus, out / "phrases", out / "plain", **both)
        mix = {name: {"inputs": corpus / f"part-[{name}5].jsonl", "weight": 1} for name in "12"}
        mix["1"] |= {"exclude_ids": ids, "id_column": "text"}
        settings = {"dedup": True, "val_fraction": 0.1, "sequence_length": 64, "token_budget": 9000}
        tokenflow.encode(mix, "byte", out / "mix", packing="best-fit", **settings, **both)
        tokenflow.verify(out / "plain", corpus, **both)
        tokenflow.compare(corpus, "byte", out / "report.html", **both)
        return contents(out)

    assert run("threads") == run("processes", processes=True)
    assert asked == {
        *("_tables", "_sum", "_read", "write_pieces", "_make", "_work_through"),
        *("_write_hashes", "_find_copies", "_check", "_sum_parts", "_survey"),
    }
    assert (reread, "process failed" in caplog.text) == ([], False)


@pytest.mark.thorough
def test_parts_with_processes_know_which_shares_are_done(cli, corpus, tmp_path, small_tasks):
    def encode(output, *flags):
        return cli("encode", corpus, "-t", "byte", "-o", tmp_path / output, "--workers=1", *flags)

    said = [encode("shared", "--processes", "--part=0/2").stdout for _ in range(2)]
    assert ("Share 0 of 2 is done" in said[0], "did nothing" in said[1]) == (True, True)
    assert "share 1 of 2 is missing" in encode("shared", "--processes").stderr
    encode("alone")
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")


@pytest.mark.thorough
def test_bad_input_gives_the_error_that_threads_give(tmp_path, caplog):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"text": "a"}) + "\nbroken\n")
    errors = []
    for choice in (False, True):
        with pytest.raises(tokenflow.DataError, match="line 2") as caught:
            tokenflow.count(path, processes=choice)
        errors.append(str(caught.value))
    assert (errors[0], caplog.messages, living()) == (errors[1], [], [])


@pytest.mark.thorough
def test_a_killed_process_costs_only_its_task(caplog):
    kill, term = ((os.getpid(), ending) for ending in (signal.SIGKILL, signal.SIGTERM))
    places = handed(ONE, die_elsewhere, [kill, None, kill, term, kill, None])
    assert [place == os.getpid() for place in places] == [True, False, True, True, True, True]
    assert caplog.messages == [
        "A worker's process failed, and a thread stood in. It was ended by signal 9.",
        "A worker's process failed, and a thread stood in. It was ended by signal 15.",
        "Processes keep failing, so the job goes on with threads.",
    ]


@pytest.mark.thorough
def test_what_only_the_driver_has_still_works(caplog):
    with fsspec.open("memory://processes/a.txt", "w") as file:
        file.write("one one")
    counts = tokenflow.count("memory://processes/a.txt", processes=True)
    assert counts.to_dict() == {"one": 1, " one": 1}

    def with_a_pointer(task, job):
        return job.hand_over(fetch, ship(ctypes.pointer(ctypes.c_int(7)), job))[0]

    assert each(ONE, with_a_pointer, [0]) == [7]
    assert "cannot be pickled" in caplog.messages[-1]


def test_a_huge_file_stays_where_idle_workers_can_help_with_it():
    [(pid, _)] = handed(TWO, where, [SimpleNamespace(size=10**9)])
    assert pid == os.getpid()


@pytest.mark.thorough
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_its_driver(ending, tmp_path):
    program = f"from {__name__} import *; handed(ONE, say_nothing, [{str(tmp_path)!r}])"
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT) as driver:
        while not any(tmp_path.iterdir()):
            assert driver.poll() is None
            time.sleep(0.05)
        worker = psutil.Process(int(next(tmp_path.iterdir()).name))
        driver.send_signal(ending)
    deadline = time.monotonic() + 60
    while is_alive(worker) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(worker)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
