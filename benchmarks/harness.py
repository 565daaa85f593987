"""Timing whole processes against each other on the same cores."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus import Corpus, Prose

# A child's peak memory starts from its parent's, so a small process launches and measures it.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as report:
    print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=report)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Entry:
    name: str
    command: Sequence[object]
    share: float = 1  # of the job that it is given: a slow peer runs on a slice
    times_itself: bool = False  # its last line of output is the seconds that count


class Result(NamedTuple):
    seconds: float  # for the whole job: scaled up from a slice
    cpu_seconds: float
    peak_bytes: float


def tokenflow(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "tokenflow", *arguments]


def call(function: str, *arguments: object, python: object = sys.executable) -> list[object]:
    """A process that calls `module:function` with these arguments, as strings."""
    module, name = function.split(":")
    code = f"import sys; from {module} import {name}; {name}(*sys.argv[1:])"
    return [python, "-c", code, *arguments]


@dataclass(frozen=True)
class Bench:
    corpus: Corpus
    scratch: Path  # for a suite's own files
    rounds: int
    cores: int
    prose: Prose | None = None
    counts: Path | None = None  # a counts file
    tokenizers: Path | None = None  # a folder from get_tokenizers
    families: Collection[str] = ()  # those to measure; none for a suite's usual ones

    @property
    def out(self) -> Path:
        """Where commands write. It is removed before each one."""
        return self.scratch / "out"

    def race(
        self, title: str, *entries: Entry, rounds: int | None = None, warm_up: bool = True
    ) -> dict[str, Result]:
        """Run the entries in turn, `rounds` times, and print medians beside the first entry's.

        Warming up runs the first entry once more, untimed, to fill the kernel and page caches.
        """
        if warm_up:
            self.measure(entries[0])
        results, first = self.medians(entries, rounds), entries[0].name
        print(f"\n### {title} (median of {rounds or self.rounds})\n")
        print(f"| | Wall | CPU | Peak memory | Time, {first} = 1 |\n|---|--:|--:|--:|--:|")
        for entry, result in zip(entries, results.values(), strict=True):
            name = entry.name + (f" (scaled from {entry.share:.0%})" if entry.share < 1 else "")
            ratio = result.seconds / results[first].seconds
            # CPU time is the whole process's, so it says nothing about a part that is timed.
            cpu = "" if entry.times_itself else _duration(result.cpu_seconds)
            print(
                f"| {name} | {_duration(result.seconds)} | {cpu} "
                f"| {result.peak_bytes / 1e9:.2f} GB | {ratio:.2f} |",
                flush=True,
            )
        return results

    def medians(self, entries: Sequence[Entry], rounds: int | None = None) -> dict[str, Result]:
        runs = [[self.measure(entry) for entry in entries] for _ in range(rounds or self.rounds)]
        return {
            entry.name: Result(*map(statistics.median, zip(*its, strict=True)))
            for entry, *its in zip(entries, *runs, strict=True)
        }

    def measure(self, entry: Entry) -> Result:
        shutil.rmtree(self.out, ignore_errors=True)
        threads = {"RAYON_NUM_THREADS": str(self.cores), "TIKTOKEN_CACHE_DIR": ""}
        with tempfile.NamedTemporaryFile("r") as report:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *map(str, entry.command)]
            done = subprocess.run(launch, env=os.environ | threads, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{entry.name} failed:\n{done.stderr[-2000:]}")
            seconds, cpu, peak = map(float, report.read().split())
        if entry.times_itself:
            seconds = float(done.stdout.split()[-1])
        unit = 1 if sys.platform == "darwin" else 1024
        return Result(seconds / entry.share, cpu / entry.share, peak * unit)


def print_seconds_per_call(function: Callable[[], object], calls: int = 1) -> None:
    """For an entry that times itself. The first call, which loads things, is not timed."""
    function()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    print((time.perf_counter() - start) / calls)


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1}f} {unit}"
