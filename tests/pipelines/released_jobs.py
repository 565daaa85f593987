"""Tiny jobs, and the script that stopped each of them in release 0.1.0.

With that release installed, `python released_jobs.py ARCHIVE` makes the archive again.
"""

import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
from datetime import datetime, timezone
from fnmatch import fnmatch
from pathlib import Path

import fsspec

import tokenflow
from tokenflow.cli.main import main

MADE_IN = "/tmp/fixture"
A, B = "memory://released/a.jsonl", "memory://released/b.jsonl"
WORDS = "the a cat dog sat ran on under mat tree and then slept über 日本"


def write_inputs():
    """In memory, since a manifest and a step's name both depend on a file's path and time."""
    generator, system = random.Random(0), fsspec.filesystem("memory")
    for location in (A, B):
        texts = (" ".join(generator.choices(WORDS.split(), k=12)) + "." for _ in range(30))
        system.pipe(location, "".join(json.dumps({"text": t}) + "\n" for t in texts).encode())
        system.open(location).created = datetime(2025, 1, 1, tzinfo=timezone.utc)


def count():
    assert main(["count", A, B, "-o", "out/counts.csv", "--workers", "1"]) == 0


def train(algorithm):
    return lambda: tokenflow.train([A, B], "out", algorithm=algorithm, vocab_size=300, workers=1)


def encode(**settings):
    sources = {"a": A, "b": B}  # a task for each
    return lambda: tokenflow.encode(sources, "byte", "out", val_fraction=0.2, workers=1, **settings)


def append():
    if not Path("out/manifest.json").exists():
        tokenflow.encode(A, "byte", "out", workers=1)
    tokenflow.encode([A, B], "byte", "out", append=True, workers=1)


def run():
    Path("run.yaml").write_text(f"inputs: ['{A}', '{B}']\noutput: out\nvocab_size: 300\n")
    tokenflow.run("run.yaml", workers=1)


# Each job was killed just before it put in place the nth file that matches a pattern.
JOBS = {
    "count": (count, "*/out/counts.csv", 1),
    "bpe": (train("bpe"), "*/out/tokenflow.json", 1),
    "distilled": (train("distilled"), "*/selection-2", 1),
    "superword": (train("superword"), "*/tokenizer-0/*", 1),
    "encoding": (encode(), "*/pieces/*.tokens", 3),
    "shuffling": (encode(shuffle=1, format="megatron"), "*/pieces/*.json", 5),
    "publishing": (encode(shuffle=1, format="llmc"), "*/out/[ab]/*", 4),
    "appending": (append, "*/publishing.json", 2),
    "publishing-an-append": (append, "*/out/index/train-00001.arrow", 1),
    "run": (run, "*/shards/*/pieces/*.json", 1),
}


def digests(folder):
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {str(p.relative_to(folder)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def do(name, how):
    job, pattern, nth = JOBS[name]
    seen = []

    def kill(event, arguments):
        if event == "os.rename" and fnmatch(str(arguments[1]), pattern):
            seen.append(arguments[1])
            if len(seen) == nth:
                os.kill(os.getpid(), signal.SIGKILL)

    if how == "stopped":
        sys.addaudithook(kill)
    write_inputs()
    job()


def make(target):
    with tarfile.open(target, "w:xz") as archive:
        for name in JOBS:
            folder = Path(MADE_IN, name)
            folder.mkdir(parents=True)
            script = [sys.executable, Path(__file__).absolute(), name]
            subprocess.run([*script, "whole"], cwd=folder, check=True)
            (folder / "whole.json").write_text(json.dumps(digests(folder / "out")))
            shutil.rmtree(folder / "out")
            assert subprocess.run([*script, "stopped"], cwd=folder).returncode == -signal.SIGKILL
            archive.add(folder, name)


if __name__ == "__main__":
    (make if len(sys.argv) == 2 else do)(*sys.argv[1:])
