"""Build the prose set, about 32 MB of English, from conda-forge's nltk_data package.

Usage: python -m benchmarks.make_prose DIR [NLTK_DATA]   (needs micromamba without NLTK_DATA)

Writes DIR/prose.train.txt and DIR/prose.heldout.txt (one document in ten), documents joined
by <|endoftext|>. The texts are NLTK's samples of Project Gutenberg, Reuters-21578, ABC news,
US presidential addresses, web text and Europarl. They keep their owners' terms: measure on
them, and commit none of them.
"""

import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus import SEPARATOR, Prose

CORPORA = [
    "gutenberg",
    "reuters",
    "abc",
    "state_union",
    "inaugural",
    "webtext",
    "europarl_raw/english",
]
NOT_TEXT = {"README", "cats.txt", "stopwords"}
DOCUMENT_CHARS = 8000


def decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def documents(nltk_data: Path) -> Iterator[str]:
    """Each file, cut at line ends into documents of about DOCUMENT_CHARS."""
    for corpus in CORPORA:
        for path in sorted((nltk_data / "corpora" / corpus).rglob("*")):
            if not path.is_file() or path.name in NOT_TEXT:
                continue
            text = decode(path.read_bytes()).replace("\r\n", "\n")
            start = 0
            while start < len(text):
                end = text.find("\n", start + DOCUMENT_CHARS) + 1 or len(text)
                yield text[start:end]
                start = end


def main(out: Path, nltk_data: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as work:
        if nltk_data is None:
            prefix = Path(work) / "env"
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "nltk_data"],
                check=True,
            )
            nltk_data = prefix / "lib/nltk_data"
        texts = list(documents(nltk_data))
    random.Random(0).shuffle(texts)
    held = len(texts) // 10
    out.mkdir(parents=True, exist_ok=True)
    prose = Prose.within(out)
    prose.heldout.write_bytes(SEPARATOR.join(texts[:held]).encode())
    prose.train.write_bytes(SEPARATOR.join(texts[held:]).encode())
    print(f"{len(texts)} documents in {out}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
