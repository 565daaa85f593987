"""Conversations to ids and masks, beside `datasets.map(apply_chat_template)`, which gives no masks.

The chats are made of the corpus's text. $BENCH_CHATS sets their number.
"""

import os
import random
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks import get_tokenizers
from benchmarks.corpus import documents, write_jsonl
from benchmarks.harness import Bench, Entry, call, tokenflow

ROUNDS = 1
USUAL = ("qwen3", "smollm2")  # a template that rewrites history, and the plainest one


def run(bench: Bench) -> None:
    folder, count = (
        bench.tokenizers or get_tokenizers.fetch(),
        int(os.environ.get("BENCH_CHATS", 200_000)),
    )
    whole, quarter = bench.scratch / "chats.jsonl", bench.scratch / "quarter.jsonl"
    write_jsonl(whole, islice(chats(bench.corpus.files()), count))
    write_jsonl(quarter, islice(chats(bench.corpus.files()), count // 4))
    for name in bench.families or USUAL:
        options = "--chat", "-t", folder / name, "-o", bench.out
        bench.race(
            f"{count:,} chats, {whole.stat().st_size / 1e6:.0f} MB → ids and masks, for {name}",
            Entry("tokenflow", tokenflow("encode", whole, *options)),
            Entry("tokenflow, a quarter of them", tokenflow("encode", quarter, *options)),
            Entry(
                "datasets.map",
                call(f"{__name__}:map_chats", quarter, folder / name, bench.out, bench.cores),
                share=1 / 4,
            ),
        )


def chats(files: list[Path]) -> Iterator[dict[str, Any]]:
    """Two to five rounds each. A third of them have a system message."""
    chance = random.Random(0)
    texts = (text for file in cycle(files) for text in documents(file))
    rest = ""

    def message(role: str, least: int, most: int) -> dict[str, str]:
        nonlocal rest
        size = chance.randint(least, most)
        while len(rest) < size:
            rest += next(texts)[:20_000]
        content, rest = rest[:size], rest[size:]
        return {"role": role, "content": content}

    while True:
        messages = [message("system", 40, 200)] if chance.random() < 1 / 3 else []
        for _ in range(chance.randint(2, 5)):
            messages += [message("user", 20, 300), message("assistant", 50, 900)]
        yield {"messages": messages}


def map_chats(file: str, model: str, out: str, cores: str) -> None:
    """In batches, with a process for each core."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    import datasets
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)

    def encode(batch: dict[str, Any]) -> dict[str, Any]:
        return {"input_ids": tokenizer.apply_chat_template(batch["messages"], return_dict=False)}

    rows = datasets.Dataset.from_json(file, cache_dir=out)
    rows.map(encode, batched=True, num_proc=int(cores), remove_columns=rows.column_names)
