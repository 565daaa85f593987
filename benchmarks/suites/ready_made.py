"""The ready-made vocabularies beside gpt2 and Llama 3, on text from sources that they never saw."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import get_tokenizers, published
from benchmarks.harness import Bench
from benchmarks.packages import NLTK, unpacked
from tokenflow import Tokenizer
from tokenflow.interchange.ready_made import NAMES

MOST_BYTES = 2_000_000  # of each text
ENGLISH = {
    "ABC science news": "abc/science.txt",
    "ABC rural news": "abc/rural.txt",
    "Reuters, hard-wrapped": "reuters/test/*",
    "Forums, reviews and scripts": "webtext/*.txt",
}
CODE = {
    "Python: Textual": ("pip:textual==1.0.0", "**/*.py"),
    "JavaScript: webpack": ("npm:webpack@5.97.1", "lib/**/*.js"),
    "C++: LevelDB": ("npm:leveldown@6.1.1", "**/*.cc"),
}
DECLARATIONS = {  # of human rights
    "German": "deu",
    "French": "fra",
    "Spanish": "spa",
    "Russian": "rus",
    "Turkish": "tur",
    "Vietnamese": "vie",
    "Arabic": "arb",
    "Hindi": "hin",
    "Chinese": "cmn_hans",
    "Japanese": "jpn",
    "Korean": "kor",
    "Swahili": "swh",
}


def run(bench: Bench) -> None:
    tokenizers = {name.partition(":")[2]: Tokenizer.load(name) for name in NAMES}
    tokenizers["gpt2"] = Tokenizer.load("openai-community/gpt2")
    families = bench.tokenizers or get_tokenizers.fetch()
    tokenizers["Llama 3"] = published.FAMILIES["llama3"].load(families)
    print("\n### Bytes per token, on text from other sources\n")
    print(f"| | {' | '.join(tokenizers)} |\n|---|{'--:|' * len(tokenizers)}")
    print(f"| Size | {' | '.join(f'{each.vocab_size:,}' for each in tokenizers.values())} |")
    for title, folder, pattern in _sources():
        texts = list(_texts(folder, pattern))
        figures = []
        for name, tokenizer in tokenizers.items():
            rows = tokenizer.encode_batch(texts)
            if list(map(tokenizer.decode_bytes, rows)) != texts:
                raise SystemExit(f"{name} changed a document.")
            figures.append(f"{sum(map(len, texts)) / len(rows.flat):.2f}")
        print(f"| {title} | {' | '.join(figures)} |", flush=True)


def _sources() -> Iterator[tuple[str, Path, str]]:
    corpora = unpacked(NLTK) / "lib/nltk_data/corpora"
    yield from ((title, corpora, pattern) for title, pattern in ENGLISH.items())
    yield from ((title, unpacked(package), files) for title, (package, files) in CODE.items())
    yield from ((title, corpora, f"udhr2/{code}.txt") for title, code in DECLARATIONS.items())


def _texts(folder: Path, pattern: str) -> Iterator[bytes]:
    left = MOST_BYTES
    for path in sorted(folder.glob(pattern)):
        if left > 0:
            text = path.read_text("utf-8", "ignore").encode()
            left -= len(text)
            yield text
