"""One file that cannot be cut, in each form: encoding and counting on one core and on all."""

import csv
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from isal import igzip

from benchmarks import peers
from benchmarks.corpus import documents
from benchmarks.harness import Bench, Entry, tokenflow

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ROUNDS = 3
FORMS = ("csv", "json", "jsonl.zst", "jsonl.gz")


def run(bench: Bench) -> None:
    commands = {
        "encoded with gpt2": ("encode", "-t", peers.gpt2_file(), "-o", bench.out),
        "counted": ("count", "-o", bench.out / "counts.parquet"),
    }
    for form in FORMS:
        file = bench.scratch / f"all.{form}"
        _write(file, (text for part in bench.corpus.files() for text in documents(part)))
        for done, (command, *flags) in commands.items():
            entries = [
                Entry(f"--workers {n}", tokenflow(command, file, *flags, "--workers", n))
                for n in sorted({1, bench.cores})
            ]
            bench.race(f"One {form} file of {file.stat().st_size / 1e6:,.0f} MB, {done}", *entries)
        file.unlink()


def _write(path: Path, texts: Iterator[str]) -> None:
    opener = {".zst": zstd.open, ".gz": igzip.open}.get(path.suffix, open)
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(["text"])
            csv.writer(file).writerows([text] for text in texts)
            return
        rows = (json.dumps({"text": text}, ensure_ascii=False) for text in texts)
        if path.suffix == ".json":
            file.writelines(("," if number else "[") + row for number, row in enumerate(rows))
            file.write("]")
        else:
            file.writelines(row + "\n" for row in rows)
