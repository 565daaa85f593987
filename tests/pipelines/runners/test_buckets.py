"""Files, leases and whole jobs in s3:// and gs://, on emulators."""

import json
import multiprocessing
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenflow
from tests.conftest import do_each_step_twice
from tests.pipelines.runners.conftest import contents
from tests.shards import chats
from tests.shards.corpus import TOKENIZER
from tokenflow import TokenflowError, sources, storage
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger, Part
from tokenflow.storage import lease
from tokenflow.storage.work import holding

pytestmark = pytest.mark.cloud


def test_files_are_written_listed_moved_and_removed(bucket):
    assert (storage.exists(bucket), storage.names_in(bucket)) == (False, [])
    for name in ("work/a", "work/deep/b", "work.lock", "w[o]rk/a"):
        storage.write(f"{bucket}/{name}", name.encode())
    assert storage.names_in(f"{bucket}/work") == ["a", "deep"]
    assert storage.is_folder(f"{bucket}/work")
    assert not storage.is_folder(f"{bucket}/work/a")

    storage.move(f"{bucket}/work/a", f"{bucket}/work/deep/b")
    assert storage.read(f"{bucket}/work/deep/b") == b"work/a"
    assert not storage.exists(f"{bucket}/work/a")

    storage.remove(f"{bucket}/w[o]rk")
    assert storage.names_in(bucket) == ["work", "work.lock"]
    storage.remove(f"{bucket}/work")
    assert storage.names_in(bucket) == ["work.lock"]


def test_what_another_machine_writes_is_seen_at_once(bucket):
    storage.write(f"{bucket}/first", b"1")
    assert storage.names_in(bucket) == ["first"]
    anonymous = {"token": "anon"} if bucket.startswith("gs") else {}
    other = fsspec.filesystem(bucket[:2], skip_instance_cache=True, **anonymous)
    other.pipe_file(f"{bucket}/second", b"2")
    other.pipe_file(f"{bucket}/first", b"longer")
    assert storage.names_in(bucket) == ["first", "second"]
    with storage.open_binary(f"{bucket}/first") as file:
        assert file.read() == b"longer"


def test_a_write_that_fails_leaves_nothing(bucket):
    with pytest.raises(ZeroDivisionError), storage.creating(f"{bucket}/file") as draft:
        draft.write_bytes(b"half")
        raise ZeroDivisionError
    assert not storage.exists(f"{bucket}/file")


def test_errors_name_the_place(bucket):
    with pytest.raises(FileNotFoundError) as caught:
        storage.read(f"{bucket}/missing")
    assert caught.value.filename == f"{bucket}/missing"


def test_a_second_run_is_refused_while_the_first_renews_its_lease(bucket, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 3)
    with holding(f"{bucket}/work"):
        first = storage.read(f"{bucket}/work.lock")
        while storage.read(f"{bucket}/work.lock") == first:
            time.sleep(0.1)
        with pytest.raises(TokenflowError, match="Another run"), holding(f"{bucket}/work"):
            pass
    assert storage.names_in(bucket) == []


@pytest.mark.parametrize("claim", [{"host": "elsewhere", "until": 0}, {"pid": 2**22 + 1}])
def test_the_lease_of_a_dead_run_is_taken_over(bucket, claim):
    held = f"{bucket}/work.lock"
    with lease.lease(held, "first"):
        dead = json.loads(storage.read(held)) | claim
    storage.write(held, json.dumps(dead).encode())
    with lease.lease(held, "second"):
        assert json.loads(storage.read(held))["pid"] == os.getpid()


@pytest.mark.parametrize("expired", [False, True])
def test_of_two_runs_that_find_no_live_lease_only_one_gets_in(s3, monkeypatch, expired):
    output, read = f"{s3}/race-{expired}", storage.read
    held = f"{output}/.tokenflow-work.lock"
    if expired:
        dead = {"version": 1, "id": "dead", "host": "elsewhere", "pid": 1, "until": 0}
        storage.write(held, json.dumps(dead).encode())
    looked, inside, second = threading.Event(), threading.Event(), threading.get_ident()

    def slow_read(location):
        """The second run acts on what it saw before the first got in."""
        try:
            return read(location)
        finally:
            if location == held and threading.get_ident() == second and not looked.is_set():
                looked.set()
                assert inside.wait(60)

    def documents():
        inside.set()
        assert ended.wait(60)
        yield "first"

    ended = threading.Event()
    monkeypatch.setattr(storage, "read", slow_read)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(
            lambda: looked.wait(60) and tokenflow.encode(documents(), "byte", output, eos=False)
        )
        try:
            with pytest.raises(TokenflowError, match="Another run"):
                tokenflow.encode(tokenflow.Text("second"), "byte", output, eos=False)
        finally:
            ended.set()
    assert first.result() == tokenflow.verify(output)
    assert not any("tokenflow-work" in name for name in contents(output))


def test_a_run_that_has_lost_its_lease_neither_publishes_nor_deletes(s3):
    work = f"{s3}/lost/.tokenflow-work"

    def documents():
        claim = json.loads(storage.read(f"{work}.lock")) | {"id": "successor"}
        storage.write(f"{work}.lock", json.dumps(claim).encode())
        storage.write(f"{work}/steps/theirs", b"1")
        yield "text"

    with pytest.raises(TokenflowError, match="taken over"):
        tokenflow.encode(documents(), "byte", f"{s3}/lost", eos=False)
    assert storage.exists(f"{work}/steps/theirs")
    assert not storage.exists(f"{s3}/lost/manifest.json")


@pytest.fixture
def stored_corpus(bucket, corpus):
    for file in corpus.iterdir():
        storage.write(f"{bucket}/corpus/{file.name}", file.read_bytes())
    return f"{bucket}/corpus"


def test_every_command_works_in_a_bucket(
    bucket, stored_corpus, cli, tokenizer, documents, tmp_path, small_tasks
):
    encode = ["encode", stored_corpus, "--shuffle", 3, "--shard-tokens", "50k"]
    for command in (
        ["count", f"{stored_corpus}/*.jsonl", "-o", f"{bucket}/counts.parquet"],
        ["train", f"{bucket}/counts.parquet", "--vocab-size", 600, "-o", f"{bucket}/tokenizer"],
        [*encode, "-t", f"{bucket}/tokenizer", "-o", f"{bucket}/shards"],
        [*encode, "-t", tokenizer, "-o", tmp_path],
        ["verify", f"{bucket}/shards"],
    ):
        result = cli(*command)
        assert result.returncode == 0, result.stderr
    assert contents(f"{bucket}/tokenizer") == contents(tokenizer)
    assert contents(f"{bucket}/shards") == contents(tmp_path)
    assert storage.names_in(bucket) == ["corpus", "counts.parquet", "shards", "tokenizer"]
    assert cli("decode", f"{bucket}/shards", "--document", 5).stdout.strip() + "\n" in documents


@pytest.mark.parametrize("format", ["parquet", "hf"])
def test_tables_of_chats_are_added_to_and_read_in_a_bucket(s3, tmp_path, format):
    out, conversations = f"{s3}/tables-{format}", chats.some_chats(20)
    (template := tmp_path / "plain.jinja").write_text(chats.TEMPLATE)
    for start in (0, 10):
        path = chats.write_chats(tmp_path / f"{start}.jsonl", conversations[start : start + 10])
        tokenflow.encode(
            path, TOKENIZER, out, chat=True, chat_template=template, format=format, append=True
        )
    shards = tokenflow.open_shards(out)
    found = [(ids.tolist(), shards.mask(number).tolist()) for number, ids in enumerate(shards)]
    assert found == list(map(chats.marked, conversations))
    tokenflow.verify(out)
    [batch] = tokenflow.Loader(out, 256, global_batch_size=20, seed=None)
    trained = [id for chat in conversations for id in chats.labelled(chat)[1] if id >= 0]
    assert batch["labels"][batch["labels"] >= 0].tolist() == trained


def test_a_listing_of_several_pages_misses_nothing(bucket, tmp_path):
    names = [f"{number:04d}.txt" for number in range(1010 if bucket.startswith("s3") else 250)]
    with ThreadPoolExecutor(4) as threads:  # the emulators take few connections at once
        list(threads.map(lambda name: storage.write(f"{bucket}/{name}", b"text"), names))
    assert storage.names_in(bucket) == names
    for location in bucket, f"{bucket}/*.txt":
        found = sources.find(location, Reading(), str(tmp_path))
        assert [file.path for file in found.files] == [f"{bucket}/{name}" for name in names]


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_a_part_fetches_only_its_own_range(bucket, tmp_path, monkeypatch, form):
    chance = random.Random(1)
    texts = [chance.randbytes(20_000).hex() for _ in range(1200)]
    with storage.creating(f"{bucket}/big.{form}") as draft:
        if form == "parquet":
            pq.write_table(pa.table({"text": texts}), draft, row_group_size=20, compression=None)
        else:
            draft.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    (file,) = sources.find(f"{bucket}/big.{form}", Reading(), str(tmp_path)).files

    import aiohttp

    fetched, read = [], aiohttp.StreamReader.feed_data
    monkeypatch.setattr(
        aiohttp.StreamReader,
        "feed_data",
        lambda self, data, *rest: (fetched.append(len(data)), read(self, data, *rest))[1],
    )
    part = Part(file, file.size // 2, file.size // 2 + file.size // 20)
    got = [
        t.decode()
        for batch in sources.read(part, Reading(), Ledger())
        for t in batch.texts.to_bytes()
    ]
    first = texts.index(got[0])
    assert 580 <= first <= 620
    assert got == texts[first : first + len(got)]
    assert part.size / 2 < sum(fetched) < file.size / 3


def test_tasks_that_run_twice_at_once_change_no_byte(
    bucket, stored_corpus, tokenizer, tmp_path, monkeypatch, small_tasks
):
    def run(folder):
        tokenflow.train(stored_corpus, f"{folder}/tokenizer", vocab_size=600, quiet=True)
        tokenflow.encode(stored_corpus, tokenizer, f"{folder}/shards", shuffle=1, quiet=True)
        return contents(folder)

    expected = run(tmp_path)
    do_each_step_twice(monkeypatch)
    assert run(f"{bucket}/out") == expected


def test_dying_between_a_copy_and_its_delete_is_mended_by_running_again(
    bucket, stored_corpus, tokenizer, tmp_path, monkeypatch, small_tasks
):
    tokenflow.encode(stored_corpus, tokenizer, tmp_path, quiet=True)
    move = storage.move

    def copy_and_die(source, target):
        if ".tokenflow-work" in target:
            return move(source, target)
        storage.write(target, storage.read(source))
        raise ConnectionError

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(storage, "move", copy_and_die)
        tokenflow.encode(stored_corpus, tokenizer, f"{bucket}/shards", quiet=True)
    assert not storage.exists(f"{bucket}/shards/manifest.json")
    tokenflow.encode(stored_corpus, tokenizer, f"{bucket}/shards", quiet=True)
    assert contents(f"{bucket}/shards") == contents(tmp_path)


def encode_and_read(output):
    tokenflow.encode(tokenflow.Text("ab"), "byte", output, eos=False)
    return tokenflow.open_shards(output)[0].tolist()


def test_a_forked_child_reaches_the_bucket_that_its_parent_used(bucket):
    expected = encode_and_read(f"{bucket}/parent")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(encode_and_read, [f"{bucket}/child"]).get(120) == expected
    assert encode_and_read(f"{bucket}/again") == expected == list(b"ab")


def test_a_reader_is_told_that_its_shards_were_replaced(s3):
    """Not on Google's emulator, which sends the newest generation whichever is asked for."""
    bucket = f"{s3}/replaced"
    tokenflow.encode(tokenflow.Text("old text"), "byte", bucket)
    windows = tokenflow.open_shards(bucket).windows(3)
    assert bytes(windows[0].tolist()) == b"old"
    tokenflow.encode(tokenflow.Text("new text"), "byte", bucket, overwrite=True)
    with pytest.raises(tokenflow.DataError, match="changed since they were opened"):
        windows[0]


def test_workers_processes_read_and_write_a_bucket(bucket, tmp_path, caplog):
    storage.write(f"{bucket}/a.txt", b"one two three")
    for output, apart in (tmp_path, False), (f"{bucket}/out", True):
        tokenflow.encode(f"{bucket}/a.txt", "byte", output, workers=1, processes=apart)
    assert contents(f"{bucket}/out") == contents(tmp_path)
    assert "process failed" not in caplog.text
