"""Published tokenizers: Llama 3 beside gpt2."""

import subprocess
import sys
from pathlib import Path

from benchmarks import peers
from benchmarks.harness import Bench, Entry, tokenflow

LLAMA_END = "<|end_of_text|>"


def run(bench: Bench) -> None:
    text = [*bench.corpus.files("parquet"), "-o", bench.out]
    llama = ["-t", llama_ranks(bench.scratch), "--pattern", "llama3"]
    special = ["--special-token", f"{LLAMA_END}=128001"]
    bench.race(
        "Parquet → tokens on disk",
        Entry("gpt2", tokenflow("encode", *text, "-t", peers.gpt2_file())),
        Entry("Llama 3", tokenflow("encode", *text, *llama, *special)),
    )


def llama_ranks(scratch: Path) -> Path:
    """Meta publishes the file in a wheel, which is unpacked here and not imported."""
    folder = scratch / "llama"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", str(folder), "llama-models==0.3.0"], check=True)
    return folder / "llama_models/llama3/tokenizer.model"
