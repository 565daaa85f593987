"""Generated text, and files that hold it."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies as st

SEPARATOR = "<|endoftext|>"
SCRIPTS = [
    "etaoinshrdlu", "abAB", "éèüßøñeas", "оеаинтсрПД", "αεοιτΣ", "的一是不了人我", "のにはをカタ",
    "한국어글", "العربية", "हिन्दीक", "ภาษาไทย", "😀👍🏽🇺🇳", "0123456789", "٣४５½",
]  # fmt: skip
GAPS = [" "] * 12 + [", ", ".\n", "\n\n", "\r\n", "\t", "   ", "'s ", "'LL ", "_", "\xa0", "\n  "]

# Whatever sits on an edge of some pattern. All are assigned in Unicode 16.
EDGES = [
    *"aZ'sSdmtſ1٣½ \t\n\r\x0b\x1c\x85\xa0\u2028\u3000./!é中ǅʰ\u0301😀\0",
    "'ll", "'VE", "'re", "  ", " \n", "\n ", "12345", "hello", " World", "Ж", " " * 70, "x" * 70,
]  # fmt: skip
BROKEN = [b"\xff", b"\x80", b"\xc3", b"\xe4\xb8", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80"]
BROKEN += [b"\xe0\x9f\xbf"]
edgy_bytes = st.lists(st.sampled_from([*map(str.encode, EDGES), *BROKEN]), max_size=80).map(
    b"".join
)


def documents(seed, count=200, words=60, lexicon=1500):
    """Words of many scripts, a few common and most rare."""
    rng = random.Random(seed)
    known = ["".join(rng.choices(rng.choice(SCRIPTS), k=rng.randint(1, 9))) for _ in range(lexicon)]
    weights = [1 / rank for rank in range(1, lexicon + 1)]
    return [
        "".join(
            word + rng.choice(GAPS)
            for word in rng.choices(known, weights, k=rng.randint(1, 2 * words))
        )
        for _ in range(count)
    ]


def write(folder, texts, form, files=3):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        own = texts[len(texts) * number // files : len(texts) * (number + 1) // files]
        path = folder / f"part-{number}.{form}"
        if form == "parquet":
            pq.write_table(pa.table({"text": own}), path, row_group_size=10)
        elif form == "jsonl":
            path.write_text("".join(json.dumps({"text": text}) + "\n" for text in own))
        else:
            path.write_bytes(SEPARATOR.join(own).encode())
    return folder


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
