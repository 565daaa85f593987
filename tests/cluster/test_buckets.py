"""Files, leases and whole jobs in s3:// and gs://, on emulators."""

import json
import os
import threading
import time

import fsspec
import pytest

from tokenflow import TokenflowError, lease, storage
from tokenflow.workspace import workspace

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
    with workspace(f"{bucket}/work"):
        first = storage.read(f"{bucket}/work.lock")
        while storage.read(f"{bucket}/work.lock") == first:
            time.sleep(0.1)
        with pytest.raises(TokenflowError, match="Another run"), workspace(f"{bucket}/work"):
            pass
    assert storage.names_in(bucket) == []


@pytest.mark.parametrize("claim", [{"host": "elsewhere", "until": 0}, {"pid": 2**22 + 1}])
def test_the_lease_of_a_dead_run_is_taken_over(bucket, claim):
    held = f"{bucket}/work.lock"
    with lease.lease(held):
        dead = json.loads(storage.read(held)) | claim
    storage.write(held, json.dumps(dead).encode())
    with lease.lease(held):
        assert json.loads(storage.read(held))["pid"] == os.getpid()


def test_of_two_runs_that_find_no_lease_only_one_gets_it(s3, monkeypatch):
    both_looked, outcomes = threading.Barrier(2, timeout=30), []
    monkeypatch.setattr(lease, "_is_live", lambda holder: both_looked.wait() is None)

    def run(number):
        try:
            with lease.lease(f"{s3}/race.lock"):
                outcomes.append("held")
                both_looked.wait()
        except TokenflowError:
            outcomes.append("refused")
            both_looked.wait()

    storage.each(run, range(2))
    assert sorted(outcomes) == ["held", "refused"]
