"""Unigram and WordPiece, beside SentencePiece and Hugging Face."""

import os
from pathlib import Path

from benchmarks.corpus import SEPARATOR, documents
from benchmarks.harness import Bench, Entry, call, tokenflow

VOCAB_SIZE = 32_768


def run(bench: Bench) -> None:
    files = bench.corpus.files()
    # Training time is not linear in the text, so both sides get the same slice.
    # SentencePiece takes many minutes over even one file of code, so it gets prose if there is any.
    little = [bench.prose.train] if bench.prose else files[:1]
    for algorithm, peer, some in (
        ("unigram", "sentencepiece", little),
        ("wordpiece", "tokenizers", files[:4]),
    ):
        size = sum(file.stat().st_size for file in some)
        bench.race(
            f"{size / 1e6:.0f} MB, from {some[0].name} on → {algorithm}, 32,768",
            Entry("tokenflow", _train(algorithm, "gpt2", some, bench.out)),
            Entry(peer, call(f"{__name__}:train_{peer}", bench.scratch / peer, *some)),
            rounds=1,
        )
        saved = bench.scratch / algorithm
        bench.measure(Entry("tokenflow", _train(algorithm, "gpt2", some, saved)))
        text = [*files, "--separator", SEPARATOR, "-o", bench.out]
        theirs = call("benchmarks.peers:encode_tokenizers", saved / "tokenizer.json", files[0])
        bench.race(
            f"Text → {algorithm} tokens",
            Entry("tokenflow", tokenflow("encode", *text, "-t", saved)),
            Entry("tokenizers", theirs, bench.corpus.share(1)),
            rounds=1,
        )
    if bench.prose:
        _compression(bench, *bench.prose)


def _train(algorithm: str, pattern: str, files: list[Path], out: Path) -> list[object]:
    options = ["--algorithm", algorithm, "--pattern", pattern, "--vocab-size", VOCAB_SIZE]
    return tokenflow("train", *files, "--separator", SEPARATOR, *options, "-o", out)


def _compression(bench: Bench, train: Path, heldout: Path) -> None:
    import sentencepiece

    from tokenflow import Tokenizer

    texts = documents(heldout)
    size = sum(len(text.encode()) for text in texts)
    print("\n### The prose set at 32,768\n\n| | Held-out bytes per token |\n|---|--:|")
    for algorithm, pattern in (
        ("bpe", "gpt4"),
        ("wordpiece", "gpt4"),
        ("unigram", "gpt4"),
        ("unigram", "o200k"),
    ):
        bench.measure(Entry("tokenflow", _train(algorithm, pattern, [train], bench.out)))
        tokens = len(Tokenizer.load(bench.out).encode_batch(texts).flat)
        print(f"| {algorithm}, {pattern} pattern | {size / tokens:.3f} |", flush=True)
    prefix = bench.scratch / "prose"
    bench.measure(Entry("sentencepiece", call(f"{__name__}:train_sentencepiece", prefix, train)))
    ids = sentencepiece.SentencePieceProcessor(f"{prefix}.model").encode(texts)
    print(f"| SentencePiece Unigram, lossless | {size / sum(map(len, ids)):.3f} |")


def train_sentencepiece(prefix: str, *files: str) -> None:
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for file in files for text in documents(file)),
        model_prefix=prefix,
        vocab_size=VOCAB_SIZE,
        byte_fallback=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        max_sentence_length=1 << 30,
        num_threads=int(os.environ["RAYON_NUM_THREADS"]),
    )


def train_tokenizers(path: str, *files: str) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.WordPieceTrainer(vocab_size=VOCAB_SIZE, show_progress=False)
    tokenizer.train_from_iterator((text for file in files for text in documents(file)), trainer)
    tokenizer.save(path)
