"""What a job plans stays in bounds. Limits are lowered, so that small listings reach them."""

import pickle

import pytest

from benchmarks.rehearsal import rehearse
from tokenflow.settings import Reading
from tokenflow.sources.part import File, Part, Side, Sides
from tokenflow.transforms.read import FileRanges

TB, TASKS, BUCKETS, PILES, BLOCK = 10**12, 20, 4, 4, 25 * 10**9


@pytest.fixture(autouse=True)
def limits(monkeypatch):
    monkeypatch.setattr("tokenflow.transforms.read.MAX_TASKS", TASKS)
    monkeypatch.setattr("tokenflow.pipelines.count._MOST_TASKS", TASKS)
    monkeypatch.setattr("tokenflow.pipelines.count._MOST_BUCKETS", BUCKETS)
    monkeypatch.setattr("tokenflow.shards.shuffle.MAX_PILES", PILES)
    monkeypatch.setattr("tokenflow.shards.shuffle.BLOCK_TOKENS", BLOCK)
    monkeypatch.setattr("tokenflow.shards.pieces._DOCUMENTS_LOADED", BLOCK)


def test_counting_makes_a_request_for_each_task_and_bucket(tmp_path):
    figures = rehearse("count", 2000, 10 * TB, tmp_path)
    assert (figures["steps"], figures["ranges_read"]) == (TASKS, TASKS * BUCKETS)


def test_a_shuffle_grows_with_its_blocks_and_a_manifest_with_its_files(tmp_path):
    files, blocks = 2000, 10 * TB // 4 // BLOCK
    figures = rehearse("encode", files, 10 * TB, tmp_path, shares=2, shuffle=0)
    assert (figures["inputs"], figures["tokens"]) == (files, 10 * TB // 4)
    assert figures["shards"] < 2.5 * blocks
    assert figures["steps"] < TASKS + 5 * blocks
    assert figures["ranges_read"] < 4 * (PILES + 1) * blocks
    assert figures["manifest"] < 200 * files + 500 * figures["shards"]
    # No element names every file, or every span.
    assert figures["largest"] < 300 * files // TASKS

    part = rehearse("encode", files, 10 * TB, tmp_path, shuffle=0, part="1/2", stage=5)
    assert part["steps"] == 0
    assert part["records_read"] <= figures["steps"]


def test_finished_tasks_do_not_each_carry_all_the_side_files():
    beside = tuple(File(f"/side/{n}", f"side/{n}", "jsonl", 1, "1") for n in range(1000))
    sides = Sides("stamp", (Side(beside, "id"),), (Side(beside, "id"),))
    parts = (Part(File("/a", "a", "jsonl", 1, "1", sides=sides), 0, 1),)
    ranges = FileRanges(parts, Reading(), None, ("", 0), 1, 0, copies=(bytes(10_000),))
    assert ranges.once_read().parts == parts
    assert len(pickle.dumps(ranges.once_read())) < 2000
