"""The share of the work that holds the GIL, and what it leaves of 64 cores.

py-spy samples a job with one worker, once in full and once only while the GIL is held. A tiny job's
samples are taken off both, since start-up does not grow with the text.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, tokenflow

CORES = 64


def run(bench: Bench) -> None:
    files = bench.corpus.files()
    (tiny := bench.scratch / "tiny.txt").write_bytes(files[0].read_bytes()[:20_000])
    jobs = {
        "Encoding with gpt2": ("encode", "-t", peers.gpt2_file(), "-o", bench.out),
        "Counting": ("count", "-o", bench.out / "counts.parquet"),
    }
    print(f"\n| | Holds the GIL | {CORES} cores, by Amdahl's law |\n|---|--:|--:|")
    for name, (command, *flags) in jobs.items():
        whole, small = (
            tokenflow(command, *text, *flags, "--separator", SEPARATOR, "--workers", 1)
            for text in (files, [tiny])
        )
        _samples(bench, whole)  # which compiles
        held, every = (
            _samples(bench, whole, *only) - _samples(bench, small, *only)
            for only in (["--gil"], [])
        )
        share = held / every
        print(f"| {name} | {share:.1%} | {1 / (share + (1 - share) / CORES):.0f} times one |")


def _samples(bench: Bench, command: list[object], *options: str) -> int:
    shutil.rmtree(bench.out, ignore_errors=True)
    spy = [Path(sys.executable).with_name("py-spy"), "record", "--rate=250", "--nonblocking"]
    spy += ["--format=raw", "-o", stacks := bench.scratch / "stacks", *options, "--", *command]
    stacks.unlink(missing_ok=True)
    # Its status says nothing: it may fail in waiting for a child that has already gone.
    subprocess.run(list(map(str, spy)), capture_output=True)
    if not any(bench.out.glob("[!.]*")):
        sys.exit(f"This failed under py-spy: {command}")
    # Read from a running process, a frame's name may be any bytes.
    return sum(map(int, re.findall(rb" (\d+)\n", stacks.read_bytes())))
