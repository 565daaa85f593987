"""Each peer doing the job in its fastest reasonable way. Every call is a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.corpus import SEPARATOR, documents

VOCAB_SIZE = 50_304
GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def gpt2_file() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("openai-community/gpt2", "tokenizer.json")


def install_datatrove(scratch: Path) -> Path:
    """Apart, since it would bring its own versions of packages that the others use."""
    if not (packages := scratch / "datatrove").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", packages]
        subprocess.run([*pip, "datatrove==0.10.1", "loguru", "humanize"], check=True)
    return packages


def install_tokenizers_1(scratch: Path) -> Path:
    """A Python that has it. It cannot train, and transformers does not allow it."""
    if not (python := scratch / "venv/bin/python").exists():
        venv = [sys.executable, "-m", "venv", "--without-pip", scratch / "venv"]
        subprocess.run(venv, check=True)
        pip = [sys.executable, "-m", "pip", "--python", str(python), "install", "--quiet"]
        subprocess.run([*pip, "tokenizers==1.0.*"], check=True)
    return python


def train_gigabpe(*files: str) -> None:
    import gigabpe

    gigabpe.train_bpe(list(files), VOCAB_SIZE, special_tokens=[SEPARATOR], pretokenizer="bytelevel")


def train_gigatoken(*files: str) -> None:
    import gigatoken

    gigatoken.train_bpe(gigatoken.TextFileSource(list(files), SEPARATOR), VOCAB_SIZE, [SEPARATOR])


def train_rustbpe(*files: str) -> None:
    import rustbpe

    texts = (text for file in files for text in documents(file))
    rustbpe.Tokenizer().train_from_iterator(texts, VOCAB_SIZE - 1, pattern=GPT2_PATTERN)


def train_tokenizers(*files: str) -> Any:
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=VOCAB_SIZE,
        special_tokens=[SEPARATOR],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((text for file in files for text in documents(file)), trainer)
    return tokenizer


def encode_gigatoken(tokenizer_file: str, out: str, *files: str) -> None:
    """Two files at a time, which bounds its memory. It writes no markers, offsets or checksums."""
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer(tokenizer_file)
    source = {
        ".txt": lambda paths: gigatoken.TextFileSource(paths, SEPARATOR),
        ".jsonl": gigatoken.JsonlFileSource,
        ".zst": gigatoken.JsonlFileSource,
        ".parquet": gigatoken.ParquetFileSource,
    }[Path(files[0]).suffix]
    Path(out).mkdir()
    dtype = "uint16" if tokenizer.vocab_size <= 2**16 else "uint32"
    for first in range(0, len(files), 2):
        tokens = tokenizer.encode_files(source(list(files[first : first + 2])))
        ids = awkward.to_numpy(awkward.flatten(tokens))
        ids.astype(dtype, copy=False).tofile(f"{out}/{first}.bin")


def load_tiktoken(tokenizer_file: str) -> Any:
    import tiktoken

    from tokenflow.vocabulary.alphabet import unspell

    vocab = json.loads(Path(tokenizer_file).read_bytes())["model"]["vocab"]
    special = {SEPARATOR: vocab.pop(SEPARATOR)}
    ranks = {unspell(token): rank for token, rank in vocab.items()}
    # tiktoken's own spelling of the pattern, which it runs faster.
    pattern = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
    return tiktoken.Encoding("gpt2", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special)


def encode_tiktoken(tokenizer_file: str, *files: str) -> None:
    """Writes nothing."""
    encoding, threads = load_tiktoken(tokenizer_file), int(os.environ["RAYON_NUM_THREADS"])
    for file in files:
        encoding.encode_ordinary_batch(documents(file), num_threads=threads)


def encode_tokenizers(tokenizer_file: str, *files: str) -> None:
    """Writes nothing."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_file)
    for texts in map(documents, files):
        for first in range(0, len(texts), 500):
            tokenizer.encode_batch_fast(texts[first : first + 500], add_special_tokens=False)


def load_tokenizers_1(tokenizer_file: str) -> Any:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file).compile()
    tokenizer.encode("Hello world")
    return tokenizer


def encode_tokenizers_1(tokenizer_file: str, share: str, file: str) -> None:
    """Writes nothing. Prints seconds that, scaled up from this share, count its loading once."""
    start = time.perf_counter()
    tokenizer, loaded = load_tokenizers_1(tokenizer_file), time.perf_counter()
    options = {"add_special_tokens": False, "padding": None, "truncation": None}
    tokenizer.encode_batch(documents(file), **options)
    print((loaded - start) * float(share) + time.perf_counter() - loaded)
