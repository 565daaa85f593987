"""Runs that stop, and runs into a folder that is not empty."""

import errno
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

import tokenflow
from tests.conftest import do_each_step_twice
from tests.shards.corpus import TOKENIZER, contents, documents, ids_of, some_texts, write_jsonl
from tokenflow import DataError, Text, TokenflowError, UsageError, storage
from tokenflow.pipelines.runners.base import Runner
from tokenflow.pipelines.verify import verify
from tokenflow.transforms.read import FileRanges

pytestmark = pytest.mark.thorough

DISK_FULL = OSError(errno.ENOSPC, "No space left on device")


def stop_at(patch, step, error):
    """Raise `error` in place of the step-th rename or removal, and of every one after it."""
    count = itertools.count()

    def guard(function):
        def guarded(*args, **options):
            if next(count) >= step:
                raise error
            return function(*args, **options)

        return guarded

    for home in storage, storage.files:
        patch.setattr(home, "creating", guard(home.creating))
    patch.setattr(storage, "move", guard(storage.move))
    patch.setattr(storage, "remove", guard(storage.remove))


@pytest.fixture
def encoded_parts(monkeypatch):
    """Every Part that is really encoded."""
    parts, read = [], FileRanges.read

    def spy(ranges, *arguments, **keywords):
        parts.extend(ranges.parts)
        return read(ranges, *arguments, **keywords)

    monkeypatch.setattr(FileRanges, "read", spy)
    return parts


@pytest.mark.parametrize(
    "how",
    [
        pytest.param("fresh", marks=pytest.mark.slow),
        "append",
        pytest.param("overwrite", marks=pytest.mark.slow),
    ],
)
def test_a_stop_at_any_write_leaves_nothing_half_done_and_resumes(
    encode, corpus, tmp_path, monkeypatch, how
):
    old, new = corpus / "a.jsonl", corpus / "c.jsonl"
    inputs, settings = ([old, new] if how == "append" else new), {how: True}
    if how == "fresh":
        settings = {"shuffle": 1, "format": "megatron"}

    def prepare(out):
        if how != "fresh":
            encode(old, output=out, format="native" if how == "append" else "olmo")
        return contents(out).get("manifest.json")

    before = prepare(tmp_path / "whole")
    encode(inputs, output=tmp_path / "whole", **settings)
    whole = contents(tmp_path / "whole")
    for step in itertools.count():
        out, error = tmp_path / str(step), (DISK_FULL, KeyboardInterrupt())[step % 2]
        prepare(out)
        with monkeypatch.context() as patch:
            stop_at(patch, step, error)
            try:
                encode(inputs, output=out, **settings)
                break
            except type(error):
                pass
        if manifest := contents(out).get("manifest.json"):
            assert manifest in (before, whole["manifest.json"])
            verify(out)
        elif before:  # the old output goes only when all of the new one is written
            assert how == "overwrite"
            assert (out / ".tokenflow-work/publishing.json").exists()
        encode(inputs, output=out, **settings)
        assert contents(out) == whole
    assert step > 10


def stop_before_publishing(encode, monkeypatch, **settings):
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr("tokenflow.shards.plans.Cutting.plan", Mock(side_effect=DISK_FULL))
        encode(**settings)


def test_resuming_repeats_only_what_changed_or_is_damaged(
    encode, corpus, out, texts, monkeypatch, encoded_parts
):
    stop_before_publishing(encode, monkeypatch)
    parts = len(encoded_parts)
    write_jsonl(corpus / "a.jsonl", [texts[0].replace("0", "9"), *texts[1:10]])  # the same size
    os.utime(corpus / "a.jsonl", (1, 1))
    markers = sorted(out.glob(".tokenflow-work/steps/*.json"))
    markers[0].write_text("{")
    sorted(out.glob(".tokenflow-work/steps/*.tokens"))[1].write_bytes(b"")
    encoded_parts.clear()
    encode()
    assert 0 < len(encoded_parts) < parts
    assert documents(out)[0] == ids_of(texts[0].replace("0", "9"))
    verify(out, corpus)


@pytest.mark.parametrize(
    "other",
    [
        {"eos": False},
        {"val_fraction": 0.5},
        {"text_column": "id"},
        {"tokenizer": TOKENIZER.with_special_tokens(["<x>"])},
    ],
)
def test_other_settings_reuse_no_work_and_leave_a_finished_output_alone(
    encode, out, tmp_path, monkeypatch, other
):
    stop_before_publishing(encode, monkeypatch, **other)
    encode()
    encode(output=tmp_path / "clean")
    assert contents(out) == contents(tmp_path / "clean")
    for append in (False, True):
        with pytest.raises(TokenflowError, match=rf"{next(iter(other))}.*--overwrite"):
            encode(append=append, **other)
    assert contents(out) == contents(tmp_path / "clean")


def test_the_same_command_again_does_nothing(encode, out, encoded_parts):
    manifest = encode()
    encoded_parts.clear()
    assert encode() == manifest
    assert not encoded_parts
    (out / manifest.shards[0].data.path).unlink()
    with pytest.raises(DataError, match="is missing"):
        encode()
    encode(overwrite=True)
    verify(out)


def test_changed_inputs_are_noticed(encode, corpus):
    a, b, c = sorted(corpus.iterdir())
    encode([a, b])
    for inputs, message in [(corpus, "without .*c.jsonl"), (a, "b.jsonl too"), ([b, a], "order")]:
        with pytest.raises(TokenflowError, match=message):
            encode(inputs)
    write_jsonl(a, ["other"])
    for append in (False, True):
        with pytest.raises(TokenflowError, match=r"a\.jsonl .*changed"):
            encode([a, b, c], append=append)


def test_a_failed_overwrite_leaves_the_old_output(encode, out, texts):
    encode()
    with pytest.raises(DataError):
        encode(Text(""), overwrite=True)
    assert documents(out) == list(map(ids_of, texts))


def test_overwriting_removes_only_what_tokenflow_wrote(encode, out, tmp_path):
    encode(format="datatrove", shard_tokens=2000, val_fraction=0.2)
    theirs = {"notes.txt": b"1", "train/99999.ds": b"2", "index/mine": b"3"}
    for name, data in theirs.items():
        (out / name).write_bytes(data)
    encode(overwrite=True)
    encode(output=tmp_path / "clean")
    assert contents(out) == contents(tmp_path / "clean") | theirs
    assert not (out / "val").exists()


def test_overwriting_follows_no_link_out_of_the_folder(encode, out, tmp_path):
    encode(format="datatrove")
    (out / "train").rename(tmp_path / "elsewhere")
    (out / "train").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path / "elsewhere")
    encode(overwrite=True)
    assert contents(tmp_path / "elsewhere") == before


@pytest.mark.parametrize("name", ["train.bin", "manifest.json"])
def test_a_file_of_the_users_is_never_replaced(encode, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    with pytest.raises(TokenflowError, match=name):
        encode(format="nanogpt", overwrite=True)
    assert (out / name).read_text() == "{}"


def test_a_tokenizer_that_was_trained_into_the_folder_stays_the_users(encode, out):
    TOKENIZER.save(out / "tokenizer")
    manifest = encode(tokenizer=out / "tokenizer")
    assert not any(file.path == "tokenizer/tokenflow.json" for file in manifest.files())
    verify(out)


@pytest.mark.parametrize("format", ["native", "llmc", "olmo"])
def test_appending_adds_only_new_files(encode, corpus, out, texts, monkeypatch, format):
    first = encode(format=format, append=True)
    before = contents(out)
    write_jsonl(corpus / "0.jsonl", some_texts(5, 9))
    monkeypatch.chdir(corpus)
    manifest = encode("../corpus", format=format, append=True)  # the same files, spelled otherwise
    assert manifest.shards[: len(first.shards)] == first.shards
    assert {name for name, data in before.items() if contents(out)[name] != data} == {
        "manifest.json"
    }
    shards = tokenflow.open_shards(out)
    assert [shards.decode(ids).decode() for ids in shards] == texts + some_texts(5, 9)
    assert shards.origin(404)[:2] == ("../corpus/0.jsonl", 4)
    assert manifest.records == 405
    assert encode(format=format, append=True) == manifest == verify(out, corpus)


@pytest.mark.parametrize("settings", [{"format": "nanogpt"}, {"shuffle": 0}, {"overwrite": True}])
def test_what_cannot_be_appended_to(encode, settings):
    with pytest.raises(UsageError, match="--append"):
        encode(append=True, **settings)


@pytest.mark.parametrize("obstacle", [None, "shuffle", "format", "changed", "fewer"])
def test_appending_is_advised_only_where_it_adds_files(encode, corpus, obstacle):
    settings = {"shuffle": {"shuffle": 1}, "format": {"format": "nanogpt"}}.get(obstacle, {})
    first = encode(**settings)
    if obstacle == "fewer":
        (corpus / "a.jsonl").unlink()
    else:
        write_jsonl(corpus / "0.jsonl", ["new"])
    if obstacle == "changed":
        write_jsonl(corpus / "a.jsonl", ["other"])
    with pytest.raises(TokenflowError, match="--overwrite") as caught:
        encode(**settings)
    assert ("--append" in str(caught.value)) == (not obstacle)
    if not obstacle:
        assert encode(append=True).documents == first.documents + 1


def test_a_second_run_is_turned_away_while_the_first_holds_the_folder(encode, out, monkeypatch):
    inside, go_on, run = threading.Event(), threading.Event(), Runner.run

    def held(*arguments):
        inside.set()
        go_on.wait()
        return run(*arguments)

    monkeypatch.setattr(Runner, "run", held)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(encode)
        inside.wait()
        try:
            with pytest.raises(TokenflowError, match="Another run"):
                encode(Text("other"), overwrite=True)
        finally:
            go_on.set()
    assert first.result() == verify(out)


def test_every_task_may_run_twice_at_once(encode, out, tmp_path, monkeypatch):
    settings = {"shuffle": 0, "sequence_length": 50, "packing": "best-fit", "format": "olmo"}
    encode(output=tmp_path / "once", **settings)

    do_each_step_twice(monkeypatch)
    encode(**settings)
    assert contents(out) == contents(tmp_path / "once")
