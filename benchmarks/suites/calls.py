"""Single calls in a running process, and starting up."""

import time
from typing import Any

from benchmarks import peers
from benchmarks.corpus import documents
from benchmarks.harness import Bench, Entry, call, print_seconds_per_call, tokenflow

LIBRARIES = ("tokenflow", "tiktoken")


def run(bench: Bench) -> None:
    gpt2, file = peers.gpt2_file(), bench.corpus.files()[0]
    for title, function, size in [
        ("`tok.encode` on 100 bytes", "time_encoding", 100),
        ("`tok.encode` on 10 kB", "time_encoding", 10_000),
        ("`tok.decode` on an array of a million ids", "time_decoding", 10**6),
    ]:
        entries = [
            Entry(name, call(f"{__name__}:{function}", name, gpt2, file, size), times_itself=True)
            for name in LIBRARIES
        ]
        bench.race(title, *entries, warm_up=False)
    bench.race(
        "Loading gpt2 and encoding a line",
        *(Entry(name, call(f"{__name__}:encode_a_line", name, gpt2)) for name in LIBRARIES),
    )
    bench.race(
        "Help",
        Entry("tokenflow", tokenflow("--help")),
        Entry("train", tokenflow("train", "--help")),
    )


def load(library: str, gpt2: str) -> tuple[Any, Any]:
    if library == "tiktoken":
        encoding = peers.load_tiktoken(gpt2)
        return encoding.encode_ordinary, lambda ids: encoding.decode(ids.tolist())
    from tokenflow import Tokenizer

    tokenizer = Tokenizer.load(gpt2)
    return tokenizer.encode, tokenizer.decode


def encode_a_line(library: str, gpt2: str) -> None:
    load(library, gpt2)[0]("Hello, world.")


def time_encoding(library: str, gpt2: str, file: str, size: str) -> None:
    """10 MB of text, each piece of it once, from a cold cache."""
    (encode, _), data = load(library, gpt2), "".join(documents(file)).encode()[: 10**7]
    texts = [
        data[at : at + int(size)].decode(errors="ignore") for at in range(0, len(data), int(size))
    ]
    encode("Hello, world.")
    start = time.perf_counter()
    for text in texts:
        encode(text)
    print((time.perf_counter() - start) / len(texts))


def time_decoding(library: str, gpt2: str, file: str, size: str) -> None:
    import numpy as np

    encode, decode = load(library, gpt2)
    ids = np.array(encode("".join(documents(file))[: 6 * int(size)])[: int(size)], np.uint16)
    print_seconds_per_call(lambda: decode(ids), 10)
