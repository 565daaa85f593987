"""One job from every kind of input, and inputs of awkward shapes at two sizes."""

import csv
import json
import shutil
from pathlib import Path

from benchmarks import peers
from benchmarks.corpus import SEPARATOR, documents
from benchmarks.harness import Bench, Entry, call, print_seconds_per_call, tokenflow


def run(bench: Bench) -> None:
    from isal import igzip

    def count(name: str, *inputs: object) -> Entry:
        return Entry(name, tokenflow("count", *inputs, "-o", bench.out / "counts.parquet"))

    folder = bench.scratch / "reading"
    folder.mkdir()
    text, lines, parquet = (bench.corpus.files(form)[:4] for form in ("txt", "jsonl", "parquet"))
    for number, file in enumerate(text):
        texts = documents(file)
        (folder / f"{number}.jsonl.gz").write_bytes(igzip.compress(lines[number].read_bytes()))
        (folder / f"{number}.json").write_text(json.dumps([{"text": text} for text in texts]))
        with (folder / f"{number}.csv").open("w", newline="", encoding="utf-8") as out:
            csv.writer(out).writerows([text] for text in ["text", *texts])
    bench.race(
        f"Counting {bench.corpus.share(4):.0%} of the text, by format",
        count("text", *text, "--separator", SEPARATOR),
        count("JSON Lines", *lines),
        count("Parquet", *parquet),
        count("JSON Lines, gzip", folder / "*.gz"),
        count("JSON array", folder / "*.json"),
        count("CSV", folder / "*.csv"),
    )
    bench.race(
        "Counting Parquet, in a running process",
        Entry("files", call(f"{__name__}:count_parquet", "files", *parquet), times_itself=True),
        Entry("streamed", call(f"{__name__}:count_parquet", "stream", *parquet), times_itself=True),
        rounds=1,
        warm_up=False,
    )

    archive, document = (folder / "0.jsonl.gz").read_bytes(), text[0].read_bytes()
    shapes = {
        "One gzip file": [
            (f"{n}×", _repeat(folder / f"{n}x.jsonl.gz", archive, n)) for n in (8, 80)
        ],
        "One document": [(f"{n}×", _repeat(folder / f"{n}x.txt", document, n)) for n in (2, 16)],
        "Tiny files": [
            (f"{n:,}", _scatter(folder / str(n), document, n)) for n in (20_000, 200_000)
        ],
    }
    for title, sizes in shapes.items():
        entries = (count(name, path) for name, path in sizes)
        bench.race(f"{title}, counted at two sizes", *entries, rounds=1, warm_up=False)
    options = "-t", peers.gpt2_file(), "-o", bench.out
    largest = (
        Entry(title, tokenflow("encode", own[-1][1], *options)) for title, own in shapes.items()
    )
    bench.race("The larger of each, encoded", *largest, rounds=1, warm_up=False)
    shutil.rmtree(folder)


def count_parquet(how: str, *files: str) -> None:
    import datasets

    import tokenflow

    inputs = list(files) if how == "files" else datasets.IterableDataset.from_parquet(list(files))
    print_seconds_per_call(lambda: tokenflow.count(inputs, quiet=True))


def _repeat(path: Path, data: bytes, times: int) -> Path:
    with path.open("wb") as file:
        file.writelines([data] * times)
    return path


def _scatter(folder: Path, data: bytes, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        start = number * 200 % len(data)
        (folder / f"{number}.txt").write_bytes(data[start : start + 200])
    return folder
