"""Native shards, the manifest and the reader."""

import json
import pickle
from itertools import chain, pairwise
from pathlib import Path

import fsspec
import numpy as np
import pytest

import tokenflow
from tests.shards.corpus import (
    BOS,
    EOS,
    TOKENIZER,
    contents,
    documents,
    ids_of,
    write_jsonl,
)
from tokenflow import DataError, Ragged, UsageError, storage
from tokenflow.settings import Sharding
from tokenflow.shards.layout import choose_ids
from tokenflow.shards.pieces import PieceStore
from tokenflow.storage import checked
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES


def test_native_shards_open_with_numpy_alone(encode, out, texts):
    manifest = encode()
    found = []
    for path in sorted(out.glob("train-*.tokens.npy")):
        tokens = np.load(path, mmap_mode="r")
        offsets = np.load(str(path).replace(".tokens.", ".offsets."))
        assert tokens.dtype == np.uint16
        found += [tokens[a:b].tolist() for a, b in pairwise(offsets)]
    assert found == list(map(ids_of, texts)) == documents(out)
    assert len(manifest.shards) > 3
    assert manifest == tokenflow.Manifest.load(out)
    assert set(contents(out)) == {"manifest.json", *(file.path for file in manifest.files())}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"shuffle": 1, "val_fraction": 0.2, "format": "olmo"}, marks=pytest.mark.slow),
    ],
)
def test_any_number_of_workers_writes_the_same_bytes(encode, tmp_path, settings):
    for workers in (1, 2, 5):
        encode(output=tmp_path / str(workers), workers=workers, **settings)
    assert contents(tmp_path / "1") == contents(tmp_path / "2") == contents(tmp_path / "5")


def test_every_record_is_accounted_for(encode, tmp_path, out):
    path = tmp_path / "mixed.jsonl"
    path.write_text('{"text": ""}\n{"text": "a"}\n{"text": null}\n{"text\n{"text": ""}\n')
    with pytest.raises(DataError, match="line 4"):
        encode(path)
    assert not (out / "manifest.json").exists()
    encode(path, max_bad_records=1)
    written = json.loads((out / "manifest.json").read_text())
    [source] = written["sources"]
    assert (written["records"], written["documents"], written["skipped"]) == (5, 1, 4)
    assert source["skipped"] == {"bad": 1, "empty": 2, "null": 1}
    assert source["bad_records"][0]["place"] == "line 4"
    assert tokenflow.open_shards(out).origin(0).row == 1


def test_bytes_that_the_tokenizer_drops_are_counted_and_warned_of(encode, caplog):
    lacking = tokenflow.Tokenizer(Vocabulary((*BYTES[:4], b"", *BYTES[5:])))
    manifest = encode(tokenflow.Text("a\x04b", "\x04"), lacking, eos=False)
    [source] = manifest.sources
    assert (source.documents, source.skipped) == (1, {"no_tokens": 1})
    assert list(source.noted.values()) == [2]
    assert "has no token for: 2" in caplog.text


def test_file_names_need_not_be_utf8(encode, tmp_path):
    out = tmp_path / "out \udce9"
    try:
        path = write_jsonl(tmp_path / "a.jsonl", ["a"]).rename(tmp_path / "caf\udce9 [1].jsonl")
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    encode(path, output=out, format="olmo")
    assert tokenflow.open_shards(out).origin(0).file == str(path)


def test_inputs_without_documents_are_refused(encode):
    with pytest.raises(DataError, match="no documents"):
        encode(tokenflow.Text("", ""))


def test_a_file_given_twice_is_written_twice(encode, corpus, out, texts):
    encode([corpus / "b.jsonl", corpus / "b.jsonl"])
    assert documents(out) == list(map(ids_of, texts[10:390])) * 2


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"eos": False}, [97]),
        ({"bos_token": "<s>"}, [BOS, 97, EOS]),
        ({"eos_token": "<s>"}, [97, BOS]),
        ({"format": "llmc"}, [EOS, 97]),
        ({"format": "llmc", "bos_token": "<s>"}, [BOS, 97]),
    ],
)
def test_markers(encode, out, settings, expected):
    encode(tokenflow.Text("a"), **settings)
    shards = tokenflow.open_shards(out)
    assert shards[0].tolist() == expected
    assert shards.decode(shards[0]) == b"a"


def test_text_that_spells_a_marker_is_text_and_any_bytes_come_back(encode, out):
    given = [b"a<|endoftext|>b", bytes(range(256))]
    encode(tokenflow.Text(*given))
    assert documents(out) == [[*text, EOS] for text in given]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "--eos-token, or pass --no-eos"),
        ({"eos": False, "bos": True}, "--bos-token"),
        ({"eos_token": "<end>"}, "no token '<end>'"),
        ({"eos": False, "sequence_length": 8}, "--pad-token"),
    ],
)
def test_a_missing_marker_stops_the_job_before_it_reads(encode, out, settings, message):
    with pytest.raises(UsageError, match=message):
        encode("no such input", tokenflow.Tokenizer(Vocabulary(BYTES)), **settings)
    assert not out.exists()


@pytest.mark.parametrize("settings", [{}, {"shuffle": 3}, {"format": "llmc", "shard_tokens": 999}])
def test_documents_are_traced_to_file_row_and_id(encode, out, texts, settings):
    encode(id_column="id", **settings)
    shards = tokenflow.open_shards(out)
    for number, ids in enumerate(shards):
        origin = shards.origin(number)
        record = json.loads(Path(origin.file).read_text().splitlines()[origin.row])
        assert (record["text"], record["id"]) == (shards.decode(ids).decode(), origin.id)
    assert len(shards) == len(texts)


@pytest.mark.parametrize("files", [20, 21, 70])
def test_documents_of_many_small_files_are_all_traced(encode, out, tmp_path, monkeypatch, files):
    monkeypatch.setattr("tokenflow.transforms.read.TASK_BYTES", 10**7)  # one piece for them all
    monkeypatch.setattr("tokenflow.shards.pieces._WAITING", 60)
    (folder := tmp_path / "small").mkdir()
    expected = []
    for number in range(files):
        file = folder / f"{number:03}.jsonl"
        records = [{"id": f"{number}/{row}", "text": f"Text {number * row}."} for row in range(3)]
        file.write_text("".join(json.dumps(record) + "\n" for record in records))
        expected += [(str(file), row, r["id"], r["text"]) for row, r in enumerate(records)]
    assert len(encode(folder, id_column="id").shards) == 1
    shards = tokenflow.open_shards(out)
    found = [(shards.origin(n), shards.decode(ids).decode()) for n, ids in enumerate(shards)]
    assert [(origin.file, origin.row, origin.id, text) for origin, text in found] == expected


def test_many_documents_never_wait_in_memory_for_the_index(tmp_path):
    store, rows = PieceStore(str(tmp_path), choose_ids(TOKENIZER, Sharding())), np.arange(5000)
    with store.writing("piece") as writer:
        writer.add_encoded(Ragged(np.ones(5000, np.uint16), np.arange(5001)), 0, rows)
        assert writer.documents == 5000


def test_the_reader_is_a_sequence(encode, out, texts):
    encode()
    shards = pickle.loads(pickle.dumps(tokenflow.open_shards(out, tokenizer=TOKENIZER)))
    assert [shards[n].tolist() for n in range(-400, 400)] == list(map(ids_of, texts)) * 2
    assert [ids.tolist() for ids in shards[5:50:7]] == list(map(ids_of, texts[5:50:7]))
    assert not shards[0].flags.owndata
    with pytest.raises(IndexError):
        shards[400]


def test_the_reader_refuses_what_is_not_there(encode, out, tmp_path):
    encode()
    with pytest.raises(UsageError, match="no split 'val'"):
        tokenflow.open_shards(out, "val")
    with pytest.raises(DataError, match="Another tokenizer"):
        tokenflow.open_shards(out, tokenizer=TOKENIZER.with_special_tokens(["<x>"]))
    with pytest.raises(DataError, match="no such folder"):
        tokenflow.open_shards(tmp_path / "nothing")
    (out / "manifest.json").unlink()
    with pytest.raises(DataError, match="no finished shards"):
        tokenflow.open_shards(out)


@pytest.mark.parametrize("stride", [None, 64])
def test_windows_run_across_shards(encode, out, texts, stride):
    encode()
    stream = list(chain(*map(ids_of, texts)))
    windows = pickle.loads(pickle.dumps(tokenflow.open_shards(out).windows(65, stride)))
    expected = [stream[start : start + 65] for start in range(0, len(stream) - 64, stride or 65)]
    assert [window.tolist() for window in windows] == expected
    assert len(windows) == len(expected)
    assert windows[0].dtype == np.int64
    assert windows[0].flags.writeable


def test_the_commands(cli, saved, tmp_path, out):
    path = write_jsonl(tmp_path / "in.jsonl", ["one", "", "två\x1b"])
    done = cli("encode", path, "-t", saved, "-o", out)
    assert done.returncode == 0
    assert "2 documents and 10 tokens" in done.stdout
    assert "1 skipped as empty" in done.stdout
    assert cli("decode", out).stdout == "one\ntvå\x1b\n"
    line = json.loads(cli("decode", out, "--document", 1, "--json").stdout)
    assert line == {"document": 1, "file": str(path), "row": 2, "text": "två\x1b"}
    assert cli("decode", out, "--document", 2).returncode == 2
    assert "is intact" in cli("verify", out).stdout
    assert "same ids" in cli("verify", out, path).stdout


def test_a_store_that_is_not_a_disk_gets_the_same_bytes(encode, corpus, out, tmp_path):
    settings = {"format": "llmc", "shard_tokens": 3000, "shuffle": 0}
    remote = f"memory://{tmp_path.name}"
    encode(output=remote, format="datatrove")
    assert encode(output=remote, overwrite=True, **settings) == encode(**settings)
    stored = fsspec.filesystem("memory").cat(f"/{tmp_path.name}", recursive=True, on_error="omit")
    assert {path.split("/", 2)[2]: data for path, data in stored.items()} == contents(out)
    assert documents(remote) == documents(out)
    assert tokenflow.open_shards(remote)[77].tolist() == documents(out)[77]
    tokenflow.verify(remote, corpus)


def test_results_describe_themselves_in_one_line(encode, out):
    manifest = encode(tokenflow.Text("a" * 1999, "b" * 999))
    shards = tokenflow.open_shards(out)
    assert repr(manifest) == "<Manifest: 2 documents, 3,000 uint16 tokens, 1 native shard>"
    assert repr(shards) == "<Shards: 2 train documents, 3,000 tokens>"
    assert repr(shards.windows(1000, 500)) == "<Windows: 5 of 1,000 train tokens, one every 500>"


@pytest.mark.parametrize("settings", [{}, {"shard_tokens": 5000}, {"shuffle": 1, "format": "llmc"}])
def test_only_finished_shards_leave_the_system_s_cache(encode, out, settings, monkeypatch):
    retired, retire = [], checked.retire

    def noting(path):
        retired.append(storage.checksum(path))
        retire(path)

    monkeypatch.setattr(checked, "BLOCK", 1024)
    monkeypatch.setattr(checked, "retire", noting)
    manifest = encode(**settings)
    shards = {shard.data.checksum for shard in manifest.shards if shard.data.size > 1024}
    assert set() < shards <= set(retired) <= {file.checksum for file in manifest.files()}
