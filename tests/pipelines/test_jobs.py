"""Counting and training through their pipelines."""

import random
import re
from collections import Counter

import numpy as np
import pytest

import tokenflow
from tests import corpora
from tests.reference import bpe
from tokenflow import ChunkCounts, Text, TokenflowError, UsageError, sources
from tokenflow.counts import tables
from tokenflow.pipelines import count as counting
from tokenflow.settings import patterns
from tokenflow.transforms import read as reading

TEXTS = corpora.documents(5)
RIGHT = {
    k.decode(): n for k, n in bpe.count(map(str.encode, TEXTS), patterns.NAMED["gpt4"]).items()
}


@pytest.fixture
def small_tasks(monkeypatch):
    """So that files are cut into Parts, and there are several buckets."""
    monkeypatch.setattr(counting, "_LEAST_TASK", 20_000)
    monkeypatch.setattr(counting, "_BYTES_PER_BUCKET", 40_000)
    monkeypatch.setattr(reading, "TASK_BYTES", 20_000)


def run_both(tmp_path, name, form, workers):
    inputs = tmp_path / form
    if not inputs.exists():
        corpora.write(inputs, TEXTS, form)
    settings = {"workers": workers, "separator": corpora.SEPARATOR if form == "txt" else None}
    tok = tokenflow.train(inputs, tmp_path / name / "tok", vocab_size=1000, **settings)
    tokenflow.encode(inputs, tok, tmp_path / name / "shards", **settings)
    return tmp_path / name


def test_bytes_do_not_depend_on_the_workers(tmp_path, small_tasks):
    one, two, five = (corpora.contents(run_both(tmp_path, f"w{n}", "jsonl", n)) for n in (1, 2, 5))
    assert len([name for name in one if name.endswith("tokens.npy")]) > 5
    assert one == two == five


def test_tokens_do_not_depend_on_the_input_format(tmp_path, small_tasks):
    runs = [run_both(tmp_path, f"from-{form}", form, 2) for form in ("txt", "jsonl", "parquet")]
    tok = tokenflow.Tokenizer.load(runs[0] / "tok")
    merges = tok.merges
    right = [
        id for t in TEXTS for id in [*bpe.encode(t.encode(), patterns.NAMED["gpt4"], merges), 999]
    ]
    for run in runs:
        assert corpora.contents(run / "tok") == corpora.contents(runs[0] / "tok")
        shards = [np.load(path, mmap_mode="r") for path in sorted(run.glob("shards/*.tokens.npy"))]
        assert np.concatenate(shards).tolist() == right


def test_the_cutoff_is_for_the_whole_corpus(tmp_path, small_tasks):
    inputs = corpora.write(tmp_path, TEXTS, "parquet")
    counts = tokenflow.count(inputs, freq_cutoff=3)
    assert counts.to_dict() == {chunk: n for chunk, n in RIGHT.items() if n >= 3}
    limited = tokenflow.count(inputs, max_chunks=len(counts) + 1)
    assert (limited.cutoff, limited.to_dict()) == (3, counts.to_dict())


def test_counts_and_text_mix(tmp_path, cli):
    thirds = sorted(corpora.write(tmp_path / "in", TEXTS, "jsonl").iterdir())
    for third, name in zip(thirds, ("a.parquet", "b.csv"), strict=False):
        assert cli("count", third, "-o", tmp_path / name, "--pattern", "gpt2").returncode == 0
    mixed = tokenflow.train([tmp_path / "a.parquet", tmp_path / "b.csv", thirds[2]], vocab_size=800)
    assert mixed.fingerprint == tokenflow.train(thirds, vocab_size=800, pattern="gpt2").fingerprint
    with pytest.raises(UsageError, match=r"gpt2.*a\.parquet.*gpt4"):
        tokenflow.train(tmp_path / "a.parquet", vocab_size=800, pattern="gpt4")


def test_weights_scale_each_input_and_round_once():
    counts = tokenflow.count([Text(" a a b b b b"), {" a": 3, "c": 2}], weights="0.25,1.5")
    assert counts.to_dict() == {" a": 5, " b": 1, "c": 3}
    with pytest.raises(UsageError, match="one weight for each"):
        tokenflow.count([Text("a")], weights=[1, 2])


def test_tables_spill_and_buckets_split_when_memory_is_short(tmp_path, monkeypatch):
    words = [
        " " + "".join(random.Random(n % 150_000).choices("abcdefgh", k=12))
        for n in range(0, 170_000)
    ]
    (tmp_path / "in.txt").write_text("".join(words))
    files = []
    kept = tables.kept
    monkeypatch.setattr(tables, "kept", lambda *args: files.append(args[1]) or kept(*args))
    for name, memory in [("roomy", None), ("tight", "1MB")]:
        files.clear()
        settings = counting.CountSettings(max_memory=memory)
        counting.count_to_file(tmp_path / "in.txt", tmp_path / f"{name}.parquet", settings)
    spilled = Counter("totals" if "/runs/" in folder else "counted" for folder in files)
    assert spilled["counted"] > 1 and spilled["totals"] > 2
    assert (tmp_path / "tight.parquet").read_bytes() == (tmp_path / "roomy.parquet").read_bytes()
    assert ChunkCounts.load(tmp_path / "tight.parquet").to_dict() == Counter(words)


def test_chunks_that_cannot_fit_name_a_cutoff_and_keep_the_counts(tmp_path):
    rng = random.Random(0)
    genes = ["".join(rng.choices("ACGT", k=10**5)) for _ in range(6)]
    with pytest.raises(TokenflowError, match="--freq-cutoff 2 ") as refusal:
        tokenflow.train(Text(*genes, "ab", "ab"), tmp_path, vocab_size=258, max_memory="1MB")
    kept = re.search(r"kept in (\S+):", str(refusal.value))[1]
    assert len(ChunkCounts.load(kept)) == 7
    tok = tokenflow.train(kept, vocab_size=258, freq_cutoff=2, max_memory="1MB")
    assert tok.merges == [(b"a", b"b")]


def test_counting_resumes_and_notices_a_changed_file(tmp_path, small_tasks, monkeypatch, cli):
    first, _, last = sorted(corpora.write(tmp_path / "in", TEXTS, "jsonl").iterdir())
    sound, read_part, read = last.read_bytes(), sources.read, set()
    last.write_bytes(sound[:-9] + b"\xff" * 9)
    command = ("count", tmp_path / "in", "-o", tmp_path / "c.parquet", "--workers", 1)
    assert cli(*command).returncode == 1 and not (tmp_path / "c.parquet").exists()
    last.write_bytes(sound)
    monkeypatch.setattr(
        sources, "read", lambda p, *a, **k: read.add(p.file.path) or read_part(p, *a, **k)
    )
    assert f"{len(TEXTS)} documents" in cli(*command).stdout
    assert str(last) in read and str(first) not in read
    assert ChunkCounts.load(tmp_path / "c.parquet").to_dict() == RIGHT
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.parquet", "in"]


@pytest.mark.parametrize(
    ("job", "output"), [(["count"], "c.csv"), (["train", "--vocab-size=300"], "t")]
)
def test_a_different_result_replaces_the_old_only_on_request(tmp_path, cli, job, output):
    first, second, _ = sorted(corpora.write(tmp_path / "in", TEXTS, "jsonl").iterdir())
    command = (*job, "-o", tmp_path / "out" / output)
    assert cli(*command, first).returncode == cli(*command, first).returncode == 0
    before = corpora.contents(tmp_path / "out")
    refused = cli(*command, second)
    assert refused.returncode and "--overwrite" in refused.stderr
    assert before.items() <= corpora.contents(tmp_path / "out").items()
    assert cli(*command, second, "--overwrite").returncode == 0
    after = corpora.contents(tmp_path / "out")
    assert after.keys() == before.keys() and after != before


def test_document_order_leaves_no_trace():
    orders = [Text("zy", "cd", "ab"), Text("ab", "zy", "cd")]
    first, second = (tokenflow.train(text, vocab_size=259) for text in orders)
    assert first.fingerprint == second.fingerprint and first.merges == [(b"a", b"b"), (b"c", b"d")]


def test_running_out_of_pairs_is_explained(caplog):
    assert tokenflow.train(Text("abab"), vocab_size=1000).vocab_size == 259
    assert "259 tokens, not 1,000" in caplog.text


def test_a_long_document_counts_in_full():
    assert tokenflow.count(Text(*["x y"] * 9, "quartz " * 5000)).to_dict()[" quartz"] == 4999


def test_a_sample_thins_long_documents_to_count_but_never_to_encode(tmp_path):
    books = [f"book {number}\n" * 150_000 for number in range(8)]
    counted = tokenflow.count(Text(*books), sample=0.5).to_dict()
    assert [counted[str(n)] for n in range(8)] == pytest.approx([75_000] * 8, rel=0.02)
    tokenflow.encode(Text(*books), "byte", tmp_path, sample=0.5)
    shards = tokenflow.open_shards(tmp_path)
    assert set() < {shards.decode(ids).decode() for ids in shards} < set(books)
