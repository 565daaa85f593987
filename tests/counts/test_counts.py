import json
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenflow import ChunkCounts, DataError, TokenflowError, UsageError
from tokenflow.counts import saved
from tokenflow.counts.histogram import CountHistogram

FIXTURE = Path(__file__).parent.parent / "fixtures" / "counts-v1.parquet"
tables = st.dictionaries(st.text(min_size=1, max_size=30), st.integers(1, 2**40), max_size=20)


@given(tables, tables)
def test_counts_add(first, second):
    total = sum(map(ChunkCounts.from_dict, (first, second)))
    assert total.to_dict() == Counter(first) + Counter(second)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_saved_counts_come_back_in_one_order(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(saved, "ROWS_PER_GROUP", 2)
    counts = {"\r\n": 2, "\n": 3, "\r": 5, ' "a,b': 2**62, "x" * 200_000: 1}
    for name, items in [("a", counts.items()), ("b", reversed(counts.items()))]:
        ChunkCounts.from_dict(dict(items), pattern="gpt2").save(tmp_path / f"{name}.{suffix}")
    assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    loaded = ChunkCounts.load(tmp_path / f"a.{suffix}")
    assert (loaded.to_dict(), loaded.splitting.pattern) == (counts, "gpt2")


def test_version_1_opens():
    counts = ChunkCounts.load(FIXTURE)
    assert counts.to_dict() == {" the": 2**33, "\udcff": 3, "é": 2}
    assert (counts.cutoff, counts.splitting.pattern, counts.splitting.normalize) == (
        2,
        "gpt2",
        "nfc",
    )


def test_a_later_version_is_refused(tmp_path):
    header = json.dumps({"format": "tokenflow.counts", "version": 2})
    table = pq.ParquetFile(FIXTURE).read().replace_schema_metadata({"tokenflow.counts": header})
    pq.write_table(table, tmp_path / "new.parquet")
    with pytest.raises(DataError, match="Upgrade"):
        ChunkCounts.load(tmp_path / "new.parquet")


def test_damage_gives_an_error_or_the_same_counts(tmp_path):
    data, path, right = FIXTURE.read_bytes(), tmp_path / "c.parquet", ChunkCounts.load(FIXTURE)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]):
            path.write_bytes(damaged)
            try:
                loaded = ChunkCounts.load(path)
            except TokenflowError as error:
                assert "c.parquet" in str(error)
            else:
                assert loaded.to_dict() == right.to_dict()
                assert (loaded.splitting, loaded.cutoff) == (right.splitting, right.cutoff)


def test_unlike_or_cut_counts_do_not_add_silently(caplog):
    counts = ChunkCounts.from_dict({"a": 5})
    with pytest.raises(UsageError, match="pattern"):
        counts + ChunkCounts.from_dict({"a": 5}, pattern="gpt2")
    assert (counts + counts.cut(3)).cutoff == 3
    assert "undercounted" in caplog.text


@pytest.mark.parametrize(
    "counts", [{"a": -1}, {"a": 1.5}, {"a": 2**63}, {3: 1}, {"a": 2**62, b"a": 2**62}]
)
def test_impossible_counts_are_refused(counts):
    with pytest.raises(DataError):
        ChunkCounts.from_dict(counts)


@given(st.lists(st.integers(1, 9), min_size=1), st.integers(0, 12))
def test_the_lowest_cutoff_within_a_budget(counts, budget):
    histogram = CountHistogram.of(ChunkCounts.from_dict({str(i): n for i, n in enumerate(counts)}))
    lowest = next(cutoff for cutoff in range(1, 11) if sum(n >= cutoff for n in counts) <= budget)
    assert histogram.lowest_cutoff(budget) == lowest


def test_the_fineweb_counts_load(shared):
    counts = ChunkCounts.load(shared / "data" / "fineweb-edu-1gb-counts.csv")
    assert counts.splitting.pattern == "gpt4" and counts.counts.min() == 10
    assert counts.to_dict()["The"] == 441_409


def test_errors_name_no_temporary_file_and_are_our_own(tmp_path):
    with pytest.raises(UsageError, match=r"^A CSV file cannot hold"):
        ChunkCounts.from_dict({b"\xff": 1}).save(tmp_path / "counts.csv")
    with pytest.raises(DataError, match="no counts file"):
        ChunkCounts.load(tmp_path)
