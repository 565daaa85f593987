"""What the report adds to a run, and `compare` beside a plain use of tiktoken."""

import json
import time

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, tokenflow


def run(bench: Bench) -> None:
    files, config = bench.corpus.files(), bench.scratch / "run.yaml"
    settings = {"inputs": list(map(str, files)), "separator": SEPARATOR, "vocab_size": 50_304}
    config.write_text(json.dumps(settings))
    bench.race(
        "A run, and the part of it that writes the report",
        Entry("tokenflow run", tokenflow("run", config, "-o", bench.out)),
        Entry(
            "its report (CPU and memory are the whole run's)",
            call(f"{__name__}:time_report", config, bench.out),
            times_itself=True,
        ),
        rounds=1,
    )
    gpt2 = peers.gpt2_file()
    bench.race(
        "Text → figures for gpt2",
        Entry("tokenflow", tokenflow("compare", *files, "--separator", SEPARATOR, "-t", gpt2)),
        Entry(
            "tiktoken, encoding only",
            call("benchmarks.peers:encode_tiktoken", gpt2, *files[:2]),
            bench.corpus.share(2),
        ),
        rounds=1,
    )


def time_report(config: str, output: str) -> None:
    """Inside a real run, so that the time includes the report's imports."""
    from tokenflow.pipelines import run as pipeline
    from tokenflow.report import run as reporting

    report, seconds = reporting.write_report, []

    def timed(*arguments: object) -> None:
        start = time.perf_counter()
        report(*arguments)
        seconds.append(time.perf_counter() - start)

    reporting.write_report = timed
    pipeline.run(config, output)
    print(*seconds)
