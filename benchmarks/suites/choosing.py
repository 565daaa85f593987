"""What --where and --dedup cost, and the same job in datatrove. It needs make_corpus's columns."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, tokenflow

# About one byte in a hundred, and spread evenly: so no reading and little encoding is spared.
LEFT_OUT = "python"
WHERE = "--where", f"source != '{LEFT_OUT}'"
SHORT_DOCUMENTS, _FILE_ROWS = 50_000_000, 1_000_000


def run(bench: Bench) -> None:
    gpt2 = peers.gpt2_file()

    def encode(*arguments: object) -> list[object]:
        return tokenflow("encode", *arguments, "-t", gpt2, "-o", bench.out)

    for title, form in {"Parquet": "parquet", "JSON Lines": "jsonl"}.items():
        plain = encode(*bench.corpus.files(form))
        entries = [
            Entry("encode", plain),
            Entry("--where", [*plain, *WHERE]),
            Entry("--dedup", [*plain, "--dedup"]),
        ]
        bench.measure(entries[-1])  # it has a kernel of its own
        bench.race(f"{title} → shards, with rules", *entries, warm_up=False)

    parquet, packages = bench.corpus.files("parquet"), peers.install_datatrove(bench.scratch)
    files = min(bench.cores, len(parquet))  # it gives each core whole files
    theirs = call(f"{__name__}:choose_datatrove", packages, gpt2, bench.out, *parquet[:files])
    bench.race(
        "Parquet → filter, exact deduplication, datatrove shards",
        Entry("tokenflow", encode(*parquet, *WHERE, "--dedup", "--format", "datatrove")),
        Entry("datatrove", theirs, bench.corpus.share(files)),
        rounds=1,
        warm_up=False,
    )

    short = write_short(bench.scratch / "short", SHORT_DOCUMENTS)
    bench.race(
        f"{SHORT_DOCUMENTS:,} short documents, a fifth of them copies",
        Entry("encode", encode(short)),
        Entry("--dedup", encode(short, "--dedup")),
        rounds=1,
        warm_up=False,
    )
    shutil.rmtree(short)


def write_short(folder: Path, count: int) -> Path:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    folder.mkdir()
    for start in range(0, count, _FILE_ROWS):
        numbers = np.arange(start, min(count, start + _FILE_ROWS)) % (count * 4 // 5)
        halves = (pa.array(half).cast(pa.string()) for half in divmod(numbers, 10_000))
        texts = pc.binary_join_element_wise("This is line", next(halves), "of page", *halves, " ")
        pq.write_table(pa.table({"text": texts}), folder / f"{start:09}.parquet")
    return folder


def choose_datatrove(packages: str, tokenizer_file: str, out: str, *files: str) -> None:
    """Its three stages, with no text written between them, and no shuffle or merging."""
    sys.path.append(packages)
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline import dedup
    from datatrove.pipeline.filters import LambdaFilter
    from datatrove.pipeline.readers import ParquetReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    def text_of(document: Any) -> bytes:
        return document.text.encode()

    listing = Path(out, "files.txt")
    listing.parent.mkdir()
    listing.write_text("".join(f"{Path(file).name}\n" for file in files))
    chosen = [
        ParquetReader(str(Path(files[0]).parent), paths_file=str(listing)),
        LambdaFilter(lambda document: document.metadata["source"] != LEFT_OUT),
    ]
    config, hashes, copies = dedup.ExactDedupConfig(text_of), f"{out}/hashes", f"{out}/copies"
    tokenize = DocumentTokenizer(out, tokenizer_file, eos_token=SEPARATOR, shuffle_documents=False)
    stages = [
        ([*chosen, dedup.ExactDedupSignature(hashes, config)], len(files)),
        ([dedup.ExactFindDedups(hashes, copies, config)], 1),
        ([*chosen, dedup.ExactDedupFilter(copies, config), tokenize], len(files)),
    ]
    for number, (steps, tasks) in enumerate(stages):
        logs = f"{out}/logs-{number}"
        LocalPipelineExecutor(steps, tasks, logging_dir=logs, start_method="fork").run()
