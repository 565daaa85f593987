"""Parity-aware BPE, beside Hugging Face's trainer."""

import json
from collections import defaultdict
from pathlib import Path

from benchmarks.corpus import SEPARATOR, documents
from benchmarks.harness import Bench, Entry, call, tokenflow

ROUNDS = 1
MERGES = 32_000
_MOST_BYTES = 50_000_000  # of each language
_LEAST_BYTES = 500_000


def run(bench: Bench) -> None:
    from tokenflow import Tokenizer
    from tokenflow.vocabulary.alphabet import spell

    files, ours, theirs = _by_script(bench), bench.scratch / "parity", bench.scratch / "merges.json"
    options = ["--algorithm", "parity", "--pattern", "gpt2", "--vocab-size", 257 + MERGES]
    train = tokenflow("train", *files, "--separator", SEPARATOR, *options, "-o")
    size = sum(file.stat().st_size for file in files)
    bench.measure(Entry("tokenflow", [*train, ours]))
    bench.race(
        f"{size / 1e6:.0f} MB in {len(files)} scripts → parity, {MERGES:,} merges",
        Entry("tokenflow", [*train, bench.out]),
        Entry("tokenizers", call(f"{__name__}:train_tokenizers", theirs, *files)),
        warm_up=False,
    )
    vocabulary = Tokenizer.load(ours).vocabulary
    merges = [[spell(vocabulary.tokens[id]) for id in row[:2]] for row in vocabulary.merges]
    verdict = "equal" if merges == json.loads(theirs.read_text()) else "NOT equal"
    print(f"\nThe merges are {verdict}.")


def _by_script(bench: Bench) -> list[Path]:
    """The corpus has no labels, so each script stands for a language."""
    from tokenflow import Ragged
    from tokenflow.report.census import SCRIPTS, census

    kept: dict[str, bytearray] = defaultdict(bytearray)
    for file in bench.corpus.files():
        texts = [text.encode() for text in documents(file)]
        for text, script in zip(texts, census(Ragged.from_bytes(texts))[1], strict=True):
            if len(own := kept[SCRIPTS[script]]) < _MOST_BYTES:
                own += text + SEPARATOR.encode()
    files = {bench.scratch / f"{n}.txt": own for n, own in kept.items() if len(own) > _LEAST_BYTES}
    for file, text in files.items():
        file.write_bytes(text)
    return sorted(files)


def train_tokenizers(out: str, *files: str) -> None:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    split = tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.ParityBpeTrainer(
        num_merges=MERGES, initial_alphabet=split.alphabet(), show_progress=False
    )
    trainer.train_from_iterator(tokenizer, list(map(documents, files)), ratio=[1] * len(files))
    Path(out).write_text(json.dumps(json.loads(tokenizer.to_str())["model"]["merges"]))
