"""Encoding from JSON Lines and Parquet, and text in other scripts."""

import re

import pyarrow as pa

from benchmarks import peers
from benchmarks.corpus import SEPARATOR, Corpus, documents
from benchmarks.harness import Bench, Entry, call, tokenflow

CJK_OR_CYRILLIC = re.compile("[\u0400-\u04ff\u3040-\u30ff\u4e00-\u9fff]+")


def run(bench: Bench) -> None:
    for form in ("jsonl", "parquet"):
        race(bench, f"The {form} files → gpt2 tokens on disk", bench.corpus.files(form))
    packed = [bench.scratch / f"{file.name}.zst" for file in bench.corpus.files("jsonl")]
    for file, target in zip(bench.corpus.files("jsonl"), packed, strict=True):
        target.write_bytes(pa.compress(file.read_bytes(), "zstd"))
    race(bench, "The jsonl files in zstd → gpt2 tokens on disk", packed)
    texts = [t for file in bench.corpus.files() for t in documents(file) if _is_foreign(t)]
    if size := sum(len(text.encode()) for text in texts):
        # There is little of it, so it is repeated. That flatters both caches alike.
        copies = sum(file.stat().st_size for file in bench.corpus.files()) // size
        rows = ({"text": text} for _ in range(copies) for text in texts)
        corpus = Corpus.write(bench.scratch / "scripts", rows, forms=["txt"])
        title = f"Chinese, Japanese and Russian ({size / 1e6:.0f} MB, {copies} times) → gpt2 tokens"
        race(bench, title, corpus.files(), "--separator", SEPARATOR)


def race(bench: Bench, title: str, files: list, *flags: str, **options: int) -> None:
    gpt2 = peers.gpt2_file()
    bench.race(
        title,
        Entry("tokenflow", tokenflow("encode", *files, *flags, "-t", gpt2, "-o", bench.out)),
        Entry("gigatoken", call("benchmarks.peers:encode_gigatoken", gpt2, bench.out, *files)),
        **options,
    )


def _is_foreign(text: str) -> bool:
    """Whether a quarter of its characters are in those scripts."""
    return not text.isascii() and 4 * sum(map(len, CJK_OR_CYRILLIC.findall(text))) > len(text)
