"""Ten times the corpus, and more distinct chunks than fit in memory."""

import numpy as np

from benchmarks import get_tokenizers, peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, tokenflow

DISTINCT, FILES = 50_000_000, 10


def run(bench: Bench) -> None:
    once, tenfold = bench.corpus.files(), bench.corpus.repeated(bench.scratch, 10)
    gpt2 = peers.gpt2_file()
    flags = ["--separator", SEPARATOR, "-t", gpt2, "-o", bench.out]
    bench.measure(Entry("warming up", tokenflow("encode", *once, *flags)))
    size = 10 * sum(file.stat().st_size for file in bench.out.rglob("*.npy"))
    floor = call("benchmarks.suites.overhead:copy", size, bench.out, *tenfold)
    bench.race(
        "Ten times the text → gpt2 tokens on disk",
        Entry("tokenflow", tokenflow("encode", *tenfold, *flags)),
        Entry("gigatoken", call("benchmarks.peers:encode_gigatoken", gpt2, bench.out, *tenfold)),
        Entry("tokenflow, the text once", tokenflow("encode", *once, *flags)),
        Entry("reading and writing alone", floor),
        warm_up=False,
    )
    qwen = (bench.tokenizers or get_tokenizers.fetch()) / "qwen3/tokenizer.json"
    flags[flags.index(gpt2)] = qwen
    bench.measure(Entry("warming up", tokenflow("encode", once[0], *flags)))
    bench.race(
        "Ten times the text → Qwen 3 tokens on disk",
        Entry("tokenflow", tokenflow("encode", *tenfold, *flags)),
        Entry("gigatoken", call("benchmarks.peers:encode_gigatoken", qwen, bench.out, *tenfold)),
        warm_up=False,
    )

    words, counts = bench.scratch / "words", bench.out / "counts.parquet"
    words.mkdir()
    for number, part in enumerate(np.array_split(np.arange(DISTINCT), FILES)):
        (words / f"{number}.txt").write_bytes(_spelled(part))
    bench.race(
        f"Counting {DISTINCT:,} distinct chunks with `--max-memory 2GB`",
        Entry("tokenflow", tokenflow("count", words, "-o", counts, "--max-memory", "2GB")),
        rounds=1,
        warm_up=False,
    )
    import pyarrow.parquet as pq

    print(f"\nThe file holds {pq.read_metadata(counts).num_rows:,} chunks.")


def _spelled(numbers: np.ndarray) -> bytes:
    """A different word of eight letters for each number, after a space."""
    words = np.full((len(numbers), 9), ord(" "), np.uint8)
    scrambled = numbers * 1_000_000_007 % 26**8
    for place in range(8):
        words[:, place + 1] = ord("a") + scrambled // 26**place % 26
    return words.tobytes()
