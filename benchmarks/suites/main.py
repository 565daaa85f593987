"""The two main jobs, beside every peer, with the gpt2 pattern."""

import json
import sys

from benchmarks import peers
from benchmarks.corpus import SEPARATOR
from benchmarks.harness import Bench, Entry, call, print_seconds_per_call, tokenflow


def run(bench: Bench) -> None:
    files, gpt2 = bench.corpus.files(), peers.gpt2_file()
    text = [*files, "--separator", SEPARATOR, "-o", bench.out]
    share, python = bench.corpus.share(1), peers.install_tokenizers_1(bench.scratch)
    sliced = call("benchmarks.peers:encode_tokenizers_1", gpt2, share, files[0], python=python)
    bench.race(
        "Text → a vocabulary of 50,304",
        Entry("tokenflow", tokenflow("train", *text, "--pattern", "gpt2", "--vocab-size", 50_304)),
        Entry("gigabpe", call("benchmarks.peers:train_gigabpe", *files)),
        Entry("gigatoken", call("benchmarks.peers:train_gigatoken", *files)),
    )
    bench.race(
        "Text → gpt2 tokens on disk",
        Entry("tokenflow", tokenflow("encode", *text, "-t", gpt2)),
        Entry("gigatoken", call("benchmarks.peers:encode_gigatoken", gpt2, bench.out, *files)),
        Entry(
            "tiktoken",
            call("benchmarks.peers:encode_tiktoken", gpt2, *files[:2]),
            bench.corpus.share(2),
        ),
        Entry("tokenizers 1.0", sliced, share, times_itself=True),
    )
    # Training time is not linear in the text, so here tokenflow gets the same slice.
    first = [files[0], *text[len(files) :]]
    bench.race(
        f"The first {share:.0%} of the text → a vocabulary of 50,304",
        Entry("tokenflow", tokenflow("train", *first, "--pattern", "gpt2", "--vocab-size", 50_304)),
        Entry("rustbpe", call("benchmarks.peers:train_rustbpe", files[0])),
        Entry("tokenizers", call("benchmarks.peers:train_tokenizers", files[0])),
        rounds=1,
    )
    check_merges(bench)
    if bench.counts:
        bench.race(
            "Counts → a vocabulary of 50,304, in a running process",
            Entry(
                "tokenflow", call(f"{__name__}:train_from_counts", bench.counts), times_itself=True
            ),
            warm_up=False,
        )


def check_merges(bench: Bench) -> None:
    """Speed counts only if the result is right."""
    import tokenflow
    from tokenflow.vocabulary.alphabet import spell

    file = bench.corpus.files()[0]
    settings = {"separator": SEPARATOR, "pattern": "gpt2", "quiet": True}
    ours = tokenflow.train(file, vocab_size=peers.VOCAB_SIZE, **settings).merges
    theirs = json.loads(peers.train_tokenizers(str(file)).to_str())["model"]["merges"]
    if [list(map(spell, pair)) for pair in ours] != theirs:
        sys.exit(f"The merges from {file} differ from Hugging Face's.")
    print(f"\nAll {len(ours):,} merges from {file.name} are Hugging Face's, in order.")


def train_from_counts(location: str) -> None:
    import tokenflow

    counts = tokenflow.ChunkCounts.load(location)
    print_seconds_per_call(lambda: tokenflow.train(counts, vocab_size=50_304, quiet=True))
