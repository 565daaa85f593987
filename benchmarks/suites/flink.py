"""Training and encoding on the Flink cluster of deploy/, beside local runs. Needs Java."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, tokenflow


def run(bench: Bench) -> None:
    home, tiny = bench.scratch / "flink", bench.scratch / "tiny"
    files = bench.corpus.files()
    # Its cost is that of starting: JVM jobs, Python workers and their imports.
    tiny.mkdir()
    for number in range(8):
        (tiny / f"{number}.txt").write_bytes(
            files[0].read_bytes()[:100_000].decode(errors="ignore").encode()
        )
    jobs = {
        "Train": ["train", "--vocab-size", 50_304, "--pattern", "gpt2"],
        "Encode": ["encode", "-t", peers.gpt2_file()],
    }
    script = [sys.executable, Path(__file__).parents[2] / "deploy" / "flink.py", "--home", home]
    try:
        flags = subprocess.check_output([*script, "start", "--rest-port=0", "--job-port=0"]).split()
        print(f"\n### CPU time of the driver, four JVMs and workers (median of {bench.rounds})\n")
        heads = "Local | Its start-up | Flink | Its start-up | Python's part of that"
        print(f"| | {heads} | Flink / local, start-up aside |\n|---{'|--:' * 6}|")
        for name, job in jobs.items():
            command = tokenflow(*job, "--separator", SEPARATOR, "-o", bench.out)
            costs = []
            for runner in [], [flag.decode() for flag in flags]:
                _cpu_seconds(bench, home, [*command, tiny, *runner])  # to warm the JVMs and caches
                runs = [
                    [_cpu_seconds(bench, home, [*command, *runner, *i]) for i in (files, [tiny])]
                    for _ in range(bench.rounds)
                ]
                costs += np.median(runs, axis=0).tolist()
            totals = [*map(sum, costs), costs[3][0]]
            ratio = (totals[2] - totals[3]) / (totals[0] - totals[1])
            cells = " | ".join(f"{seconds:.1f} s" for seconds in totals)
            print(f"| {name} | {cells} | {ratio:.2f} |", flush=True)
    finally:
        subprocess.run([*script, "stop"], check=True)


def _cpu_seconds(bench: Bench, home: Path, command: list[object]) -> tuple[float, float]:
    """Of the driver and the workers, and of the JVMs."""
    jvms = [psutil.Process(int(record.read_text())) for record in home.glob("*.pid")]

    def used() -> np.ndarray:
        # A worker's time passes to its TaskManager once it has ended.
        psutil.wait_procs([worker for jvm in jvms for worker in jvm.children()], timeout=60)
        return np.sum([jvm.cpu_times()[:4] for jvm in jvms], axis=0).reshape(2, 2).sum(axis=1)

    before = used()
    driver = bench.measure(Entry("tokenflow", command)).cpu_seconds
    java, workers = (used() - before) * ("--runner=FlinkRunner" in command)
    return driver + workers, java
