"""The loader's tokens a second, from a warm disk on one core."""

import time
from itertools import islice

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, tokenflow

TOKENS = 100_000_000


def run(bench: Bench) -> None:
    shards, text = bench.scratch / "shards", [*bench.corpus.files(), "--separator", SEPARATOR]
    bench.measure(
        Entry("encode", tokenflow("encode", *text, "-t", peers.gpt2_file(), "-o", shards))
    )
    bench.race(
        f"{TOKENS / 1e6:.0f} million tokens in shuffled batches",
        *(
            Entry(f"{rows} rows of {size:,}", call(f"{__name__}:load", shards, rows, size), 1, True)
            for rows, size in ((64, 2048), (8, 8192), (256, 512))
        ),
    )


def load(shards: str, rows: str, length: str) -> None:
    from tokenflow import Loader

    start, tokens = time.perf_counter(), 0
    loader = Loader(shards, int(length), global_batch_size=int(rows))
    for batch in islice(loader, TOKENS // int(rows) // int(length)):
        tokens += batch["input_ids"].size
    print((time.perf_counter() - start) * TOKENS / tokens)
