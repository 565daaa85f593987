"""The runner on this machine's threads."""

import os
import threading

import psutil
import pytest

from tests.pipelines.runners.conftest import each
from tokenflow import DataError, TokenflowError, UsageError, machine
from tokenflow.pipelines.runners import running_job
from tokenflow.settings import Running
from tokenflow.transforms.job import Job
from tokenflow.transforms.shipped import ship


@pytest.fixture
def shared_state(monkeypatch):
    """Beam copies a worker's function, so what workers share must hang on a real module."""
    state = {}
    monkeypatch.setattr(threading, "shared_by_test", state, raising=False)
    return state


def listening():
    connections = psutil.Process().net_connections()
    return {each.laddr for each in connections if each.status == psutil.CONN_LISTEN}


@pytest.mark.parametrize("workers", [2, 5])
def test_workers_run_at_once_in_this_process_and_open_no_port(shared_state, workers):
    shared_state["barrier"] = threading.Barrier(workers, timeout=60)
    before = listening()

    def meet(task, job):
        threading.shared_by_test["barrier"].wait()
        return os.getpid(), listening() - before

    results = each(Running(workers=workers), meet, range(workers))
    assert results == [(os.getpid(), set())] * workers


def test_a_free_worker_takes_the_tasks_of_a_busy_one(shared_state):
    shared_state["done"] = threading.Event()

    def work(task, job):
        if task == 9:
            threading.shared_by_test["done"].set()
        elif task == 0:
            assert threading.shared_by_test["done"].wait(60)
        return threading.get_ident()

    first, *rest = each(Running(workers=2), work, range(10))
    assert len(set(rest)) == 1
    assert first not in rest


def test_a_failure_arrives_as_it_was_raised_and_stops_the_rest(shared_state):
    shared_state["begun"] = []

    def fail(task, job):
        threading.shared_by_test["begun"].append(task)
        raise DataError("Line 3 is bad.")

    with pytest.raises(DataError, match=r"^Line 3 is bad\.$"):
        each(Running(workers=2), fail, range(100))
    assert len(shared_state["begun"]) <= 2


def test_a_worker_of_another_version_refuses(tmp_path):
    job = Job(str(tmp_path), version="0.0.1")
    with pytest.raises(TokenflowError, match=r"Install 0\.0\.1 there"), job.reporting():
        pass


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"runner": "FlunkRunner"}, "Did you mean FlinkRunner"),
        ({"beam_options": {"paralelism": 2}}, "Did you mean --parallelism"),
        ({"runner": "DataflowRunner", "beam_options": {"project": "p"}}, "needs --region"),
    ],
)
def test_mistakes_are_named_before_any_work(settings, message):
    with pytest.raises(UsageError, match=message), running_job(Running(**settings), None):
        pass


def test_a_cluster_job_without_an_output_works_under_temp_location(tmp_path):
    running = Running(runner="FlinkRunner", beam_options={"temp_location": tmp_path})
    with running_job(running, None) as runner:
        shipped = ship("value", runner.job)
        assert shipped.place.startswith(str(tmp_path))
        assert shipped.get() == "value"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("files", "memory", "cores"),
    [
        (
            {
                "proc/self/cgroup": "0::/jobs/ours\n",
                "sys/fs/cgroup/jobs/memory.max": "1000000\n",
                "sys/fs/cgroup/jobs/cpu.max": "max 100000\n",
                "sys/fs/cgroup/jobs/ours/memory.max": "max\n",
                "sys/fs/cgroup/jobs/ours/cpu.max": "50000 100000\n",
            },
            1_000_000,
            1,
        ),
        (
            {
                "proc/self/cgroup": "5:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000000\n",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "250000\n",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
            },
            2_000_000,
            3,
        ),
        ({}, psutil.virtual_memory().total, 8),
    ],
)
def test_the_limits_of_a_container_count(tmp_path, monkeypatch, files, memory, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8), raising=False)
    assert (machine.memory(), machine.cores()) == (memory, cores)
