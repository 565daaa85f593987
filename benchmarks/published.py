"""Today's model tokenizers: where `get_tokenizers` puts each, and what its file does not say."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tokenflow import Tokenizer


class Family(NamedTuple):
    place: str
    pattern: str | None = None
    normalize: str | None = None

    def load(self, folder: Path) -> Tokenizer:
        return Tokenizer.load(folder / self.place, pattern=self.pattern, normalize=self.normalize)

    def flags(self, folder: Path) -> list[object]:
        """The same for `tokenflow encode`, which also needs an end marker for a rank file."""
        flags: list[object] = ["-t", folder / self.place]
        if self.pattern:
            flags += ["--pattern", self.pattern, "--special-token", "<|endoftext|>"]
        return [*flags, "--normalize", self.normalize] if self.normalize else flags


FAMILIES = {
    "llama3": Family("llama3/tokenizer.model", "llama3"),
    "llama4": Family("llama4/tokenizer.model", "o200k"),
    "qwen2": Family("qwen2/qwen.tiktoken", "qwen2", "nfc"),
    "qwen3": Family("qwen3"),
    "qwen3.5": Family("qwen3.5/qwen3_6.tiktoken", "qwen3.5", "nfc"),
    "gpt-oss": Family("gpt-oss"),
    "smollm2": Family("smollm2"),
    "deepseek-v3": Family("deepseek-v3"),
    "deepseek-v4": Family("deepseek-v4"),
    "tekken": Family("tekken/tekken.json"),
    "kimi": Family("llama4/tokenizer.model", "kimi"),  # Kimi K2's pattern, on ranks that are public
    "gemma3": Family("gemma3"),
    "gemma4": Family("gemma4/ggml-vocab-gemma-4.gguf"),
    "mistral-7b": Family("mistral-7b/tokenizer.model"),
    "mistral-7b-v3": Family("mistral-7b-v3/tokenizer.model"),
    "mistral-7b-json": Family("mistral-7b-json"),
    "llama2": Family("llama2/ggml-vocab-llama-spm.gguf"),
    "phi3": Family("phi3/ggml-vocab-phi-3.gguf"),
    "t5": Family("t5"),
    "xlm-r": Family("xlm-r"),
    "bert": Family("bert"),
}


def names(listed: str) -> Collection[str]:
    """The families in a list with commas."""
    if set(chosen := listed.split(",")) - set(FAMILIES):
        raise ValueError(listed)
    return chosen
