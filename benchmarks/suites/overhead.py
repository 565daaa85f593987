"""What encoding costs beyond its kernels: Beam, a second worker, the disk, and compiling."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, tokenflow

BLOCK = 2 << 20


def run(bench: Bench) -> None:
    files, gpt2 = bench.corpus.files(), peers.gpt2_file()
    entries = [
        Entry(
            f"{way}, {name}",
            call(f"{__name__}:encode", way, workers, gpt2, bench.out, *files),
            times_itself=True,
        )
        for workers, name in [(2, "two workers"), (1, "one worker")]
        for way in ("bare threads", "Beam")
    ]
    bench.measure(entries[0])
    size = sum(file.stat().st_size for file in bench.out.rglob("*.npy"))
    floor = Entry(
        "reading and writing alone",
        call(f"{__name__}:copy", size, bench.out, *files),
        times_itself=True,
    )
    results = bench.race(
        "Text → gpt2 tokens on disk, start-up aside", *entries, floor, warm_up=False
    )
    for way in ("bare threads", "Beam"):
        gain = results[f"{way}, one worker"].seconds / results[f"{way}, two workers"].seconds
        print(f"\nWith {way}, two workers are {gain:.2f} times as fast as one.")

    small = [__file__, "-o", bench.out]
    cold = ["env", f"TOKENFLOW_CACHE={bench.out}/kernels"]
    jobs = {
        "train": tokenflow("train", *small, "--vocab-size", 300),
        "encode": tokenflow("encode", *small, "-t", gpt2),
    }
    bench.race(
        "A tiny job",
        *(Entry(name, command) for name, command in jobs.items()),
        *(
            Entry(f"{name}, compiling its kernels", [*cold, *command])
            for name, command in jobs.items()
        ),
        rounds=1,
    )


def encode(way: str, workers: str, gpt2: str, out: str, *files: str) -> None:
    """The whole job, after a tiny one has loaded everything."""
    from apache_beam.transforms.window import GlobalWindow

    import tokenflow
    from tokenflow.pipelines import encode as command
    from tokenflow.shards.plans import Cutting
    from tokenflow.transforms import WriteShards, read
    from tokenflow.transforms.shipped import ship

    def in_threads(encoding, corpora, base):
        """The steps of the command's graph, called directly."""
        job = replace(encoding.runner.job, has_driver=False)
        writer = WriteShards(encoding.output, encoding.tokenizer, work=job).writer
        shipped = SimpleNamespace(get=lambda: encoding.tokenizer)
        tasks = read._tasks(read.Listed(corpora), "")
        with ThreadPoolExecutor(job.threads) as threads:
            done = threads.map(lambda t: list(writer.write(t, job, shipped, GlobalWindow())), tasks)
        written = [own for [(_, own)] in done]
        return writer.finish(("", written), job, shipped, ship(base, job), [Cutting()])

    if way != "Beam":
        command._Encoding.write = in_threads
    settings = {"workers": int(workers), "separator": SEPARATOR, "quiet": True}
    tokenizer = tokenflow.Tokenizer.load(gpt2)
    with tempfile.TemporaryDirectory() as folder:
        tokenflow.encode(__file__, tokenizer, folder, **settings)
    start = time.perf_counter()
    tokenflow.encode(list(files), tokenizer, out, **settings)
    print(time.perf_counter() - start)


def copy(size: str, out: str, *files: str) -> None:
    """Read the input and write as many bytes as its tokens take, on two threads."""
    ratio = int(size) / sum(Path(file).stat().st_size for file in files)

    def one(file: str) -> None:
        buffer = memoryview(bytearray(int(max(ratio, 1) * BLOCK) + 1))
        with Path(file).open("rb", 0) as source, Path(out, Path(file).name).open("wb", 0) as target:
            while read := source.readinto(buffer[:BLOCK]):
                target.write(buffer[: int(read * ratio)])

    Path(out).mkdir()
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(one, files))
    print(time.perf_counter() - start)
