"""Distilled and superword vocabularies: compression, and the speed of training and encoding."""

import json
from dataclasses import replace
from pathlib import Path

from benchmarks import peers
from benchmarks.corpus import SEPARATOR, documents
from benchmarks.harness import Bench, Entry, call, print_seconds_per_call, tokenflow

SIZE = 32_768
MODES = ("balanced", "consistent")


def run(bench: Bench) -> None:
    if bench.prose:
        _prose(bench, *bench.prose)
    _corpus(bench)


def _prose(bench: Bench, train: Path, heldout: Path) -> None:
    folder = bench.scratch / "prose"
    bench.measure(_training([heldout], folder / "warm", "distilled", 1024, "--capcode", "--unwrap"))
    bench.race(
        "The prose set → a vocabulary of 32,768",
        _training([train], folder / "distilled", "distilled", SIZE),
        _training([train], folder / "unwrap", "distilled", SIZE, "--capcode", "--unwrap"),
        _training([train], folder / "superword", "superword", SIZE),
        Entry("tokenizers, BPE", call(f"{__name__}:train_tokenizers", train)),
        rounds=1,
        warm_up=False,
    )
    for entry in (
        _training([train], folder / "bpe", "bpe", SIZE),
        _training([train], folder / "distilled 8192", "distilled", 8192),
        _training([train], folder / "capcode", "distilled", f"{SIZE},8192,6144", "--capcode"),
        *(
            _training([train], folder / m, "distilled", SIZE, "--capcode", "--mode", m)
            for m in MODES
        ),
    ):
        bench.measure(entry)
    names = ["bpe", "superword", "distilled", "distilled 8192"]
    names += [f"capcode/{size}" for size in (SIZE, 8192, 6144)]
    names += ["unwrap", *MODES]
    _compression("the prose set", [folder / name for name in names], documents(heldout))


def _corpus(bench: Bench) -> None:
    files, folder = bench.corpus.files(), bench.scratch / "corpus"
    algorithms = ("bpe", "superword", "distilled")
    trainings = [_training(files, folder / name, name, SIZE) for name in algorithms]
    bench.race("Text → a vocabulary of 32,768", *trainings, rounds=1, warm_up=False)
    unseen = bench.corpus.folder / "heldout.jsonl"
    if not unseen.exists():
        print(f"\nCompression and encoding are measured on held-out text, which goes in {unseen}.")
        return
    texts = [json.loads(line)["text"] for line in unseen.read_bytes().splitlines()]
    _compression("the corpus", [folder / name for name in algorithms], texts)
    heldout, distilled = bench.scratch / "heldout.txt", folder / "distilled"
    heldout.write_bytes(SEPARATOR.join(texts).encode())
    ways = {
        "distilled, one batch": ("encode_batch", distilled),
        "distilled, a call for each": ("encode_each", distilled),
        "tiktoken, gpt2": ("encode_tiktoken", peers.gpt2_file()),
    }
    bench.race(
        "The held-out documents → tokens, on one core",
        *(
            Entry(name, call(f"{__name__}:{function}", tokenizer, heldout), times_itself=True)
            for name, (function, tokenizer) in ways.items()
        ),
        warm_up=False,
    )


def _training(files: list[Path], out: Path, algorithm: str, size: object, *more: str) -> Entry:
    options = ["--algorithm", algorithm, "--vocab-size", size, *more]
    command = tokenflow("train", *files, "--separator", SEPARATOR, *options, "-o", out)
    return Entry(" ".join([algorithm, *more]), command)


def _compression(title: str, folders: list[Path], texts: list[str]) -> None:
    """Each vocabulary beside the first. A distilled one is tried with three branches as well."""
    from tokenflow import Tokenizer

    print(f"\n### Compression of held-out text, trained on {title}\n")
    print("| | Size | Encoder | Bytes per token | Fewer tokens than BPE |\n|---|--:|---|--:|--:|")
    size, baseline = sum(len(text.encode()) for text in texts), 0
    for folder in folders:
        saved = Tokenizer.load(folder)
        name = saved.algorithm + ", capcode" * saved.splitting.capcode
        name += f", {folder.name}" * (folder.name in ("unwrap", *MODES))
        for encoder in [saved.encoder, "ungreedy3"][: 1 + (saved.algorithm == "distilled")]:
            tokenizer = replace(saved, encoder=encoder)
            rows = tokenizer.encode_batch(texts)
            if list(map(tokenizer.decode, rows)) != texts:
                raise SystemExit(f"{name} changed a document.")
            tokens = len(rows.flat)
            baseline = baseline or tokens
            figures = f"{size / tokens:.3f} | {1 - tokens / baseline:.1%}"
            print(f"| {name} | {saved.vocab_size:,} | {encoder} | {figures} |", flush=True)


def train_tokenizers(file: str) -> None:
    peers.VOCAB_SIZE = SIZE
    peers.train_tokenizers(file)


def encode_batch(location: str, file: str) -> None:
    from tokenflow import Tokenizer

    tokenizer, texts = Tokenizer.load(location), documents(file)
    print_seconds_per_call(lambda: tokenizer.encode_batch(texts))


def encode_each(location: str, file: str) -> None:
    from tokenflow import Tokenizer

    tokenizer, texts = Tokenizer.load(location), documents(file)
    print_seconds_per_call(lambda: sum(len(tokenizer.encode(text)) for text in texts))


def encode_tiktoken(location: str, file: str) -> None:
    encoding, texts = peers.load_tiktoken(location), documents(file)
    print_seconds_per_call(lambda: sum(len(encoding.encode_ordinary(text)) for text in texts))
