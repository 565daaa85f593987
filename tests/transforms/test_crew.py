"""Idle workers help with a file that cannot be cut."""

import csv
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tokenflow
from tests.pipelines.runners.conftest import each
from tests.shards.corpus import TOKENIZER, contents, some_texts
from tokenflow.pipelines.count import count_to_file
from tokenflow.settings import CountSettings, Running
from tokenflow.transforms import crew, deal
from tokenflow.transforms.crew import Crew

TEXTS = some_texts(900, longest=200)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(crew, "ALONE_AT_FIRST", 10)
    monkeypatch.setattr(crew, "SMALLEST", 2)


@pytest.fixture
def pair():
    helpers = Crew()
    helpers.add_helper()
    helpers.add_helper()
    yield helpers
    helpers.dismiss()


def test_a_slow_batch_keeps_its_turn_and_holds_reading_back(pair):
    read, ninth = [], threading.Event()

    def batches():
        for number in range(100):
            read.append(number)
            yield number

    def work(number):
        if number == 0:
            assert ninth.wait(60)
        elif number == 8:  # each of three threads may be three ahead
            ninth.set()
        return [number, -number]

    found = []
    for result in pair.flat_map(work, batches(), lambda number: 100):
        assert len(read) - abs(result) <= 9
        found.append(result)
    assert found == [sign * number for number in range(100) for sign in (1, -1)]


def test_the_first_batches_and_the_tiny_and_huge_stay_with_their_worker(pair):
    sizes = [5, 5, 5, 1, 5, crew.LARGEST + 1, 5]
    threads = pair.flat_map(lambda size: [threading.get_ident()], sizes, int)
    kept = [thread == threading.get_ident() for thread in threads]
    assert kept == [True, True, False, True, False, True, False]


def test_tasks_share_the_helpers(pair):
    def task(first):
        return list(pair.flat_map(lambda n: [n], range(first, first + 500), lambda n: 100))

    with ThreadPoolExecutor(3) as workers:
        found = [n for own in workers.map(task, [0, 500, 1000]) for n in own]
    assert found == list(range(1500))


@pytest.mark.parametrize("error", [tokenflow.DataError("bad"), KeyboardInterrupt()])
def test_a_helpers_failure_ends_the_job_and_the_helpers(error, monkeypatch, once_idle):
    def fail(batch):
        assert threading.current_thread().name.startswith("tokenflow-helper")
        raise error

    monkeypatch.setattr(threading, "fail", fail, raising=False)  # Beam would copy a closure
    with pytest.raises(type(error)):
        each(
            Running(workers=2), lambda _, job: [*job.crew.flat_map(threading.fail, [99], int)], [0]
        )
    for thread in threading.enumerate():
        if thread.name.startswith("tokenflow-helper"):
            thread.join(60)
            assert not thread.is_alive()


@pytest.mark.parametrize(
    ("memory", "tasks", "helpers"), [("1GB", 0, 1), ("1GB", 1, 0), ("2GB", 1, 1)]
)
def test_a_worker_with_caches_lends_its_core_only_if_more_fit(memory, tasks, helpers, monkeypatch):
    added = []
    monkeypatch.setattr(Crew, "add_helper", lambda self: added.append(self))
    monkeypatch.setattr(deal, "_tasks", lambda job: range(tasks))
    job = deal.Job(threads=2, max_memory=Running.parse({"max_memory": memory}).max_memory)
    assert (list(deal._take(0, job)), len(added)) == (list(range(tasks)), helpers)


@pytest.fixture
def once_idle(monkeypatch):
    """A task waits for a worker to be idle, as a long one need not. Gives the batches helped."""
    idle, helped = threading.Event(), []
    add_helper, flat_map, listed = Crew.add_helper, Crew.flat_map, crew._listed

    def adding(self):
        add_helper(self)
        idle.set()

    def waiting(self, *arguments):
        assert idle.wait(60)
        idle.clear()
        return flat_map(self, *arguments)

    def noting(work, batch):
        helped.append(batch)
        return listed(work, batch)

    monkeypatch.setattr(Crew, "add_helper", adding)
    monkeypatch.setattr(Crew, "flat_map", waiting)
    monkeypatch.setattr(crew, "_listed", noting)
    return helped


def test_help_changes_no_byte(tmp_path, monkeypatch, request):
    monkeypatch.setattr("tokenflow.transforms.read.TASK_BYTES", 10**7)
    for reader in ("delimited", "helpers.blocks"):
        monkeypatch.setattr(f"tokenflow.sources.formats.{reader}.BATCH_BYTES", 4096)
    rows = [{"id": str(n), "text": text + "<s>" * (n % 50 == 0)} for n, text in enumerate(TEXTS)]
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "a.json").write_text(json.dumps(rows[:300], indent=1))
    lines = "".join(json.dumps(row) + "\n" for row in rows[300:600]) + "broken\n"
    (corpus / "b.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    with (corpus / "c.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "text"], *(row.values() for row in rows[600:])])

    def run(workers):
        out, both = tmp_path / str(workers), {"workers": workers, "max_bad_records": 1}
        settings = {"id_column": "id", "val_fraction": 0.2, "max_tokens": 200}
        manifest = tokenflow.encode(corpus, TOKENIZER, out / "shards", **both, **settings)
        assert manifest.sources[0].skipped.keys() == {"bad", "too_many_tokens"}
        count_to_file(corpus, out / "counts.parquet", CountSettings.parse(both))
        return contents(out)

    alone = run(1)
    helped = request.getfixturevalue("once_idle")
    assert run(2) == alone
    assert {type(batch).__name__ for batch in helped} == {"tuple", "Ragged"}  # encoded, counted
