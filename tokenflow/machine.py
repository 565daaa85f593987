"""The cores, memory and cache that this process may use. A container has less than it sees."""

import os
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

_ROOT = Path("/")


def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    allotted = _from_slurm("CPUS_PER_TASK") or _from_slurm("CPUS_ON_NODE")
    return min([visible or 1, *allotted, *(ceil(quota / period) for quota, period in quotas)])


def cache_folder() -> Path:
    """For what can be made again. It need not exist, or be writable."""
    home = os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", "/"), ".cache")
    return Path(os.environ.get("TOKENFLOW_CACHE") or Path(home, "tokenflow"))


def memory() -> int:
    import psutil

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    megabytes = _from_slurm("MEM_PER_NODE") or [cores() * n for n in _from_slurm("MEM_PER_CPU")]
    allotted = (n << 20 for n in megabytes)
    return min([psutil.virtual_memory().total, *allotted, *(limit for (limit,) in limits)])


def _from_slurm(name: str) -> list[int]:
    """What a job was given, which not every site enforces. Zero means the whole node."""
    value = os.environ.get(f"SLURM_{name}", "")
    return [int(value)] if value.isdecimal() and int(value) else []


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files of our control group and of each above it, where it sets any.

    Version 1 of control groups has a tree for each controller; version 2 has one, unnamed.
    """
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller not in controllers.split(","):
                continue
            ours = Path(path.lstrip("/"))
            for group in (ours, *ours.parents):
                folder = _ROOT / "sys/fs/cgroup" / controller / group
                with suppress(OSError):
                    words = [word for name in files for word in (folder / name).read_text().split()]
                    if words and all(map(str.isdigit, words)):  # no limit is "max" or "-1"
                        yield [int(word) for word in words]
