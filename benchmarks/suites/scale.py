"""The model of docs/scale.md: the corpus is measured, and the figures are carried to terabytes."""

import time
from pathlib import Path

import tokenflow
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench
from tokenflow.algorithms.base import MERGING_MEMORY
from tokenflow.console import readable_size
from tokenflow.counts.tables import CountBucket
from tokenflow.pipelines import count
from tokenflow.pipelines.runners import running_job
from tokenflow.settings import CountSettings
from tokenflow.sources.probe import Growth
from tokenflow.transforms.job import LIBRARY_MEMORY

SIZES = (10**12, 10**13)


def run(bench: Bench) -> None:
    files, reading = bench.corpus.files(), {"separator": SEPARATOR, "quiet": True}
    settings = CountSettings.parse(reading)

    def counted(inputs: list[Path]) -> tuple[CountBucket, float, float, tokenflow.ChunkCounts]:
        with running_job(settings, None) as runner:
            started = time.process_time()
            corpora = count.find(inputs, settings, runner.folder)
            totals = count.Counting(runner, corpora, settings).run()
            seconds = time.process_time() - started
            stored = sum(Path(path).stat().st_size for path in {t.path for t in totals.tables})
            return totals, seconds, stored / totals.histogram.chunks_kept(1), totals.load()

    quarter = counted(files[::4])[0]
    totals, counting, entry_bytes, counts = counted(files)
    text, distinct = totals.ledger.text_bytes, totals.histogram.chunks_kept(1)
    chunk_bytes = totals.histogram.bytes_kept(1) / distinct
    tokenizer = tokenflow.train(counts, vocab_size=50_304, quiet=True)
    tokenflow.encode(files[:1], tokenizer, bench.scratch / "warm", **reading)
    started = time.process_time()
    tokenflow.encode(files, tokenizer, bench.scratch / "scale", **reading)
    encoding = time.process_time() - started
    written = sum(f.stat().st_size for f in (bench.scratch / "scale").rglob("*") if f.is_file())

    def growth(size: float) -> Growth:
        share = quarter.ledger.text_bytes / text
        return Growth.fit(quarter.histogram.chunks_kept(1), distinct, share, size / text)

    def spilled(size: int) -> float:
        return count._MOST_TASKS * growth(size / count._MOST_TASKS).distinct * entry_bytes

    def merge_loop(size: int, cutoff: int) -> str:
        chunks = growth(size).left_by(cutoff)
        memory = LIBRARY_MEMORY + chunks * (MERGING_MEMORY[0] + MERGING_MEMORY[1] * chunk_bytes)
        return f"{chunks / 1e6:,.0f} million, {readable_size(memory)}"

    print(
        f"\n### Scale\n\nMeasured on {readable_size(text)}: {counting:.1f} CPU-seconds to count "
        f"and {encoding:.1f} to encode; {readable_size(written)} of shards; {distinct:,} distinct "
        f"chunks of {chunk_bytes:.1f} bytes, {entry_bytes:.1f} in a table; "
        f"growth exponent {growth(text).exponent:.2f}.\n"
    )
    print("| Estimate | 1 TB | 10 TB |\n|---|--:|--:|")
    rows = {
        "Counting, CPU-hours": lambda size: f"{counting * size / text / 3600:.1f}",
        "Encoding, CPU-hours": lambda size: f"{encoding * size / text / 3600:.1f}",
        "Tables shuffled through the work folder": lambda size: readable_size(spilled(size)),
        "Shards": lambda size: readable_size(written * size / text),
    }
    for cutoff in 1, 10, 100, 1000:
        rows[f"Cutoff {cutoff:,}: chunks, merge loop"] = lambda size, c=cutoff: merge_loop(size, c)
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(map(row, SIZES))} |")
