"""Plans, mostly of sources too large to read whole. Each byte is a token."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.shards.corpus import TOKENIZER


@pytest.fixture(scope="module")
def rows():
    """80 MB, in which documents grow longer, and ever more of them pass."""
    chance, count = np.random.default_rng(0), 60_000
    place = np.linspace(0, 1, count)
    lengths = (chance.exponential(size=count) * (1000 + 700 * place)).astype(int) + 1
    scores = (chance.random(count) < 0.5 + 0.3 * place).astype(int)
    noise = chance.bytes(1 << 22).hex()
    starts = chance.integers(len(noise) - lengths.max(), size=count)
    texts = [noise[start : start + length] for start, length in zip(starts, lengths, strict=True)]
    return pa.table({"text": texts, "score": scores})


def write(rows, folder, shape):
    folder.mkdir()
    if shape.endswith("row groups"):
        pq.write_table(rows, folder / "a.parquet", len(rows) // int(shape.split()[0]))
        return
    lines = [json.dumps(row).encode() + b"\n" for row in rows.to_pylist()]
    files = {"one file": 1, "small files": 200, "compressed files": 4}[shape]
    for number in range(files):
        data = b"".join(lines[len(lines) * number // files : len(lines) * (number + 1) // files])
        if shape == "compressed files":
            (folder / f"{number:03}.jsonl.gz").write_bytes(gzip.compress(data, 1))
        else:
            (folder / f"{number:03}.jsonl").write_bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape", ["one file", "small files", "compressed files", "5 row groups", "300 row groups"]
)
def test_a_plan_from_part_of_a_source_is_near(rows, shape, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("tokenflow.pipelines.plan.READ_BYTES", 50_000_000)
    monkeypatch.chdir(tmp_path)
    write(rows, tmp_path / "data", shape)
    TOKENIZER.save("tok")
    (tmp_path / "a.yaml").write_text(
        "{inputs: data, output: out, tokenizer: tok, where: score = 1}"
    )
    planned = json.loads(cli("plan", "a.yaml", "--json").stdout)
    [source], [note] = planned["sources"], planned["notes"]
    kept = [len(row["text"]) + 1 for row in rows.to_pylist() if row["score"]]
    assert "% of it" in note
    found = source["records"], source["documents"], source["tokens"]
    assert found == pytest.approx((len(rows), len(kept), sum(kept)), rel=0.05)


def test_a_plan_prints_tables_and_finds_copies_across_sources(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("tokenflow.pipelines.stretches._TABLE_ROOM", 1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("one two one")
    (tmp_path / "b.txt").write_text("three two")
    (tmp_path / "a.yaml").write_text(
        "{inputs: {a: a.txt, b: b.txt}, algorithm: byte, separator: ' ', dedup: true}"
    )
    words = " ".join(cli("plan", "a.yaml").stdout.split())
    assert "duplicate a 3 2 1 b 2 1 1 Total 5 3 2" in words
    assert "a 2 8 57.1% b 1 6 42.9%" in words and "Time: about" in words


@pytest.mark.parametrize(
    ("flags", "workers"),
    [
        ("--max-memory=1GB", 2),
        ("--max-memory=2GB --workers=64", 5),
        ("--max-memory=2GB --processes", 2),
        ("--runner=slurm --jobs=16 --workers=32", 512),
    ],
)
def test_a_plan_counts_the_workers_that_would_run(flags, workers, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("tokenflow.machine.cores", lambda: 64)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("one two")
    (tmp_path / "a.yaml").write_text("{inputs: a.txt, algorithm: byte}")
    assert f"with {workers} of these cores" in cli("plan", "a.yaml", *flags.split()).stdout


def test_a_plan_of_a_folder_asks_for_a_config(tmp_path, cli):
    assert "YAML file" in cli("plan", tmp_path).stderr


def test_a_source_with_a_tiny_share_still_gives_the_stand_in_text(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("tokenflow.pipelines.plan.LEARNED_BYTES", 100)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("some words " * 100)
    (tmp_path / "a.yaml").write_text(
        "inputs: {a: {inputs: a.txt, weight: 1}, b: {inputs: a.txt, weight: 0.01}}\n"
        "output: out\nvocab_size: 260\nchat_template: t.jinja"
    )
    (tmp_path / "t.jinja").write_text("{{ messages }}")  # for the tokenizer alone
    assert "trained on 100 B" in cli("plan", "a.yaml").stdout
