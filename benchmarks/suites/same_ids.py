"""No race: each published tokenizer's ids against its own library's, on the held-out documents."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator

from benchmarks.harness import Bench
from benchmarks.suites.interchange import llama_ranks
from tokenflow import Tokenizer
from tokenflow.settings import patterns

MODELS = (
    "gpt2",
    "roberta-base",
    "EleutherAI/pythia-70m",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert-base-uncased",
    "t5-small",
    "xlm-roberta-base",
)
BATCH = 200

Peer = Callable[[list[str]], list[list[int]]]


def run(bench: Bench) -> None:
    heldout = bench.corpus.folder / "heldout.jsonl"
    with (heldout if heldout.exists() else bench.corpus.files("jsonl")[0]).open("rb") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    print(f"\n### Ids against the original library, on {len(texts):,} documents\n")
    print("| | Encoder | Tokens | Documents that differ |\n|---|---|--:|--:|")
    failed = False
    for name, tokenizer, peer in _pairs(bench):
        tokens = differing = 0
        for start in range(0, len(texts), BATCH):
            batch = texts[start : start + BATCH]
            ids = tokenizer.encode_batch(batch, noted=Counter())
            differing += sum(a.tolist() != b for a, b in zip(ids, peer(batch), strict=True))
            tokens += len(ids.flat)
        print(f"| {name} | {tokenizer.encoder} | {tokens:,} | {differing} |", flush=True)
        failed |= differing > 0
    if failed:
        sys.exit("Some ids differ.")


def _pairs(bench: Bench) -> Iterator[tuple[str, Tokenizer, Peer]]:
    import tiktoken
    from tiktoken.load import load_tiktoken_bpe

    for name in MODELS:
        yield name, Tokenizer.load(name), _hugging_face(name)
    path = str(llama_ranks(bench.scratch))
    llama = tiktoken.Encoding(
        "llama3",
        pat_str=patterns.NAMED["gpt4"],
        mergeable_ranks=load_tiktoken_bpe(path),
        special_tokens={},
    )
    yield "Llama 3", Tokenizer.load(path, pattern="llama3"), llama.encode_ordinary_batch


def _hugging_face(name: str) -> Peer:
    import tokenizers
    from huggingface_hub import hf_hub_download

    peer = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    peer.encode_special_tokens = True
    return lambda texts: [e.ids for e in peer.encode_batch_fast(texts, add_special_tokens=False)]
