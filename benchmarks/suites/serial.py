"""The share of the work that holds the driver's GIL, and what it leaves of 64 cores.

py-spy samples a job with one worker. Its time with the GIL is set against the CPU time of the same
job. A tiny job's times are taken off both, since start-up does not grow with the text. With more
than two cores, the real gain from them is measured too.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, tokenflow

CORES, RATE = 64, 100


def run(bench: Bench) -> None:
    once, tenfold = bench.corpus.files(), bench.corpus.repeated(bench.scratch, 10)
    (tiny := bench.scratch / "tiny.txt").write_bytes(once[0].read_bytes()[:20_000])
    jobs = {
        "Encoding with gpt2": ("encode", "-t", peers.gpt2_file(), "-o", bench.out),
        "Counting": ("count", "-o", bench.out / "counts.parquet"),
    }
    # Processes are for large jobs, and their share is too small to sample in a short one.
    ways = {"threads": ("--no-processes", once), "processes": ("--processes", tenfold)}
    print(f"\n| | Holds the GIL | {CORES} cores, by Amdahl's law |\n|---|--:|--:|")
    for name, job in jobs.items():
        for way, (flag, files) in ways.items():
            whole, small = (
                tokenflow(*job, *text, flag, "--separator", SEPARATOR, "--workers", 1)
                for text in (files, [tiny])
            )
            bench.measure(Entry("compiling", small))
            cpu = [bench.measure(Entry(name, command)).cpu_seconds for command in (whole, small)]
            share = (_held(bench, whole) - _held(bench, small)) / (cpu[0] - cpu[1])
            gain = 1 / (share + (1 - share) / CORES)
            print(f"| {name}, {way} | {share:.1%} | {gain:.0f} times one |", flush=True)
    if bench.cores > 2:
        _scaling(bench, tenfold)


def _held(bench: Bench, command: list[object]) -> float:
    """Seconds with the GIL, but for imports, whose time varies by more than all the rest."""
    shutil.rmtree(bench.out, ignore_errors=True)
    spy = [Path(sys.executable).with_name("py-spy"), "record", f"--rate={RATE}", "--gil"]
    spy += ["--format=raw", "-o", stacks := bench.scratch / "stacks", "--", *command]
    stacks.unlink(missing_ok=True)
    # Its status says nothing: it may fail in waiting for a child that has already gone.
    subprocess.run(list(map(str, spy)), capture_output=True)
    if not any(bench.out.glob("[!.]*")):
        sys.exit(f"This failed under py-spy: {command}")
    rows = re.findall(rb"(.*) (\d+)\n", stacks.read_bytes())
    return sum(int(count) for stack, count in rows if b"_find_and_load" not in stack) / RATE


def _scaling(bench: Bench, files: list[Path]) -> None:
    gpt2, cores = peers.gpt2_file(), sorted(os.sched_getaffinity(0))
    ours = tokenflow("encode", *files, "--separator", SEPARATOR, "-t", gpt2, "-o", bench.out)
    theirs = call("benchmarks.peers:encode_gigatoken", gpt2, bench.out, *files)
    for count in sorted({1, len(cores) // 2, len(cores)}):
        allowed = ",".join(map(str, cores[:count]))
        held = ["env", f"RAYON_NUM_THREADS={count}", "taskset", "-c", allowed]
        bench.race(
            f"Ten times the text on {count} of the cores",
            Entry("tokenflow", [*held, *ours]),
            Entry("gigatoken", [*held, *theirs]),
            rounds=1,
            warm_up=False,
        )
