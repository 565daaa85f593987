"""Build the reference corpus, about 1 GB of real text, from Debian 12's packages.

Usage: python -m benchmarks.make_corpus DIR      (needs apt-get; about two minutes)

The mix: kernel source and documentation, an English dictionary, the Python manual, the Debian
handbook in 26 languages, and manual pages in five. One document in fifty goes to DIR/heldout.jsonl.
"""

import gzip
import html
import random
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus import Corpus, write_jsonl

PACKAGES = [
    "linux-source-6.1", "dict-gcide", "python3.11-doc", "debian-handbook",
    "manpages-de", "manpages-fr", "manpages-ja", "manpages-ru", "manpages-zh",
]  # fmt: skip
GENERATED = "drivers/gpu/drm/amd/include"  # 400 MB of register tables, unlike real text


def unpack(work: Path) -> Path:
    subprocess.run(["apt-get", "update", "-qq"], check=False)  # only root can; old lists may do
    subprocess.run(["apt-get", "download", "-qq", *PACKAGES], cwd=work, check=True)
    for package in work.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, work], check=True)
    return work / "usr"


def raw_documents(usr: Path) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(usr / "src/linux-source-6.1.tar.xz", "r|xz") as archive:
        for member in archive:
            if member.isfile() and GENERATED not in member.name:
                yield "kernel", archive.extractfile(member).read()
    entries = gzip.decompress((usr / "share/dictd/gcide.dict.dz").read_bytes()).split(b"\n\n")
    for start in range(0, len(entries), 40):
        yield "dictionary", b"\n\n".join(entries[start : start + 40])
    for page in sorted(usr.glob("share/doc/python3.11/html/_sources/**/*.txt")):
        yield "python", page.read_bytes()
    for page in sorted(usr.glob("share/doc/debian-handbook/html/*/*.html")):
        text = html.unescape(re.sub(r"<[^>]*>", "", page.read_text(encoding="utf-8")))
        yield "handbook", re.sub(r"\s*\n\s*", "\n", text).encode()
    for page in sorted(usr.glob("share/man/**/*.gz")):
        if not page.is_symlink():
            yield "manual", gzip.decompress(page.read_bytes())


def documents(usr: Path) -> Iterator[dict[str, str]]:
    for source, data in raw_documents(usr):
        if data and b"\0" not in data:
            yield {"source": source, "text": data.decode("utf-8", "replace")}


def main(out: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        rows = list(documents(unpack(Path(work))))
    random.Random(0).shuffle(rows)
    held = len(rows) // 50
    Corpus.write(out, rows[held:])
    write_jsonl(out / "heldout.jsonl", rows[:held])
    print(f"{len(rows)} documents in {out}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
