"""`encode --watch`. A script of events stands in for the clock, one at each pause."""

from types import SimpleNamespace

import pytest

from tests.shards.corpus import documents, ids_of, write_jsonl
from tokenflow import DataError, Manifest
from tokenflow.pipelines.verify import verify


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox"


@pytest.fixture
def watch(encode, inbox, monkeypatch):
    def run(events, **settings):
        def pause(seconds):
            if next(events, "done") == "done":
                raise KeyboardInterrupt

        clock = SimpleNamespace(sleep=pause, monotonic=lambda: 0)
        monkeypatch.setattr("tokenflow.pipelines.watch.time", clock)
        return encode(inbox, watch=True, **settings)

    return run


def test_files_are_taken_once_they_rest_and_can_be_read_meanwhile(watch, inbox, out, caplog):
    def events():
        yield  # the folder does not exist yet
        write_jsonl(inbox / "b.jsonl", ["one"])
        yield
        assert not (out / "manifest.json").exists()
        for count in range(1, 4):
            write_jsonl(inbox / "a.jsonl", ["growing"] * count)
            yield
            assert documents(out) == [ids_of("one")]
            assert not Manifest.load(out).complete
        write_jsonl(inbox / "b.jsonl", ["changed"])
        yield
        yield

    manifest = watch(events())
    assert documents(out) == [ids_of("one"), *[ids_of("growing")] * 3]
    assert caplog.text.count("b.jsonl changed") == 1
    assert manifest.complete
    assert manifest == verify(out)


def test_a_file_that_is_open_or_named_as_unfinished_waits(watch, inbox, out):
    write_jsonl(inbox / "ready.jsonl", ["ready"])
    write_jsonl(inbox / "download.jsonl.part", ["download"])

    def events():
        yield
        assert documents(out) == [ids_of("ready")]
        with (inbox / "slow.jsonl").open("w") as file:
            print('{"text": "half"}', file=file, flush=True)
            yield from [None] * 3
            assert documents(out) == [ids_of("ready")]
            print('{"text": "rest"}', file=file)
        (inbox / "download.jsonl.part").rename(inbox / "download.jsonl")
        yield from [None] * 2

    watch(events())
    assert documents(out) == list(map(ids_of, ["ready", "download", "half", "rest"]))
    verify(out, inbox)


def test_a_restart_goes_on_where_it_stopped(watch, inbox, out):
    write_jsonl(inbox / "1.jsonl", ["one"])

    def events():
        yield
        (inbox / "2.jsonl").write_text('{"text": "two"}\n{"te\n')
        yield from [None] * 2

    with pytest.raises(DataError, match=r"2\.jsonl"):
        watch(events())
    assert not Manifest.load(out).complete
    (inbox / "1.jsonl").unlink()  # a file that has been taken may go
    manifest = watch(iter([None] * 3), max_bad_records=1)
    assert documents(out) == [ids_of("one"), ids_of("two")]
    assert (manifest.records, manifest.skipped) == (3, 1)


def test_files_that_are_still_waiting_at_the_end_are_named(watch, inbox, caplog):
    write_jsonl(inbox / "early.jsonl", ["one"])

    def events():
        yield
        write_jsonl(inbox / "late.jsonl", ["two"])
        (inbox / "blank.jsonl").touch()
        yield

    assert watch(events()).documents == 1
    assert f"Left 1 file not yet encoded, such as {inbox}/late.jsonl" in caplog.text


def test_a_split_that_is_passed_over_is_named_once(watch, inbox, out, caplog):
    write_jsonl(inbox / "train.jsonl", ["one"]), write_jsonl(inbox / "test.jsonl", ["two"])
    watch(iter(range(3)))
    assert documents(out) == [ids_of("one")]
    assert caplog.text.count("passing over the split test") == 1
