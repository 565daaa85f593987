"""A folder or file, as its maker leaves it, gives the documents that its maker means."""

import gzip
import hashlib
import json
import shutil

import pytest

import tokenflow
from tests.conftest import ROOT
from tests.sources.samples import CODECS, FORMATS, documents, jsonl, wet
from tokenflow import DataError, UsageError

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"
CARD = """---
license: mit
configs:
- config_name: default
  data_files:
  - {split: train, path: data/train-*}
  - {split: test, path: data/test-*}
- config_name: sample
  data_files: sample/*
---
# A dataset
"""
CARDED = ["data/train-0.parquet", "data/train-1.parquet", "data/test-0.parquet", "sample/0.parquet"]


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


@pytest.fixture
def folder(save, tmp_path):
    """Make a folder whose files each hold one document: their own name."""

    def make(names, card=None):
        for name in names:
            plain = name.removesuffix(".gz")
            kind = plain.rpartition(".")[2]
            data = FORMATS.get(f"a.{kind}", FORMATS["a.txt"])([name])
            if kind in ("json", "jsonl"):  # without the mixed list that datasets 4 cannot read
                data = json.dumps({"id": 0, "text": name}).encode() + b"\n"
            save(f"in/{name}", data if plain == name else gzip.compress(data))
        if card:
            save("in/README.md", card)
        return tmp_path / "in"

    return make


def test_json_lines_are_known_under_any_name(encoded, save, tmp_path):
    rows = "".join(json.dumps({"id": i, "body": text}) + "\n" for i, text in enumerate("abc"))
    path = save("RC_2020-01.zst", CODECS["zst"](rows.encode()))
    assert encoded(path, tmp_path / "out", text_column="body") == ["a", "b", "c"]
    assert tokenflow.verify(tmp_path / "out", path).records == 3
    with pytest.raises(DataError, match="--text-column"):
        encoded(path)


@pytest.mark.parametrize(
    ("name", "format", "settings"),
    [
        ("part-00000", "a.jsonl", {}),
        ("rows.jsonlines", "a.jsonl", {}),
        ("c4.00017", "array.json", {}),
        ("dump.txt", "a.jsonl", {"id_column": "id"}),
        ("export.dat", "a.tsv", {"id_column": "id"}),
    ],
)
def test_a_table_is_known_by_its_content(read, save, name, format, settings):
    assert read(save(name, FORMATS[format](documents())), **settings).strings == documents()


def test_a_column_is_never_ignored_silently(encoded, save, caplog):
    assert encoded(save("a.txt", "plain"), text_column="body") == ["plain"]
    assert "--text-column has no effect" in caplog.text and "a.txt" in caplog.text


def test_json_lines_may_end_in_carriage_returns(encoded, read, save):
    path = save("a.jsonl", jsonl(documents()).replace(b"\n", b"\r"))
    assert encoded(path) == read(path, 500).strings == documents()
    with pytest.raises(DataError, match="ends in CR alone"):  # too late to tell
        read(save("b.jsonl", jsonl(["long " * 2000, "short"]).replace(b"\n", b"\r")))


def test_text_that_was_hardly_meant_as_one_document_gets_a_warning(read, save, caplog):
    read([save("a.txt", "one\rtwo\r"), save("b", b"// rows\n" + jsonl("ab"))], separator="\n")
    assert "end in CR alone: 1 file" in caplog.text and "Like JSON Lines" in caplog.text


def test_a_card_tells_what_is_training_text(encoded, folder, caplog):
    root = folder(CARDED, CARD)
    assert encoded(root) == CARDED[:2]
    assert f"'{root}?split=test' or '{root}?config=sample'" in caplog.text
    assert encoded(f"{root}?split=test") == [CARDED[2]]


def test_other_splits_are_asked_for_by_name(read, folder):
    root = folder([*CARDED, "notes/a.txt"], CARD)
    assert read(f"{root}?config=sample").strings == [CARDED[3]]
    assert read(f"{root}/data/*").strings == sorted(CARDED[:3])
    assert read(root.parent).strings == CARDED[:2]
    with pytest.raises(DataError, match="split 'tst'; it has train, test"):
        read(f"{root}?split=tst")
    with pytest.raises(UsageError, match="no configs or splits"):
        read(f"{root}/notes?split=test")


@pytest.mark.parametrize(
    ("names", "card"),
    [
        (CARDED, CARD),
        (CARDED, CARD.replace("\n", "\r\n")),
        (["train.jsonl", "test.jsonl", "valid.jsonl", "extra.jsonl"], None),
        (["train/a.csv", "train/b.csv", "dev/a.csv"], None),
        (["wiki.train.txt", "wiki.test.txt"], None),
        (["data/train-00000-of-00001.parquet", "data/held-00000-of-00001.parquet"], None),
        (["en/c4-train.0.json.gz", "en/c4-validation.0.json.gz"], "---\nlicense: mit\n---\n"),
        (["a.parquet", "b.parquet", "a.csv"], "---\nlicense: mit\n---\n"),
        (
            ["en/train.csv", "en/test.csv", "fr/train.csv"],
            "---\nconfigs:\n- {config_name: fr, data_dir: fr}\n"
            "- {config_name: en, data_dir: en, default: true}\n---\n",
        ),
    ],
)
def test_a_folder_gives_what_load_dataset_calls_train(read, folder, datasets, names, card):
    root = folder(names, card)
    rows = datasets.load_dataset(str(root), split="train", streaming=True)
    assert read(root).strings == sorted(row["text"] for row in rows)


@pytest.mark.parametrize(
    "names",
    [
        ["essay.txt", "test-pilot.txt", "training-notes.txt"],
        ["src/train.py", "test/test_train.py"],
        ["latest.jsonl", "restrained.jsonl"],
        ["level-b1.jsonl", "level-b2.json"],
    ],
)
def test_names_that_only_look_like_splits_or_sums(read, folder, names):
    assert read(folder(names)).strings == names


def test_ids_are_excluded_whatever_their_split(read, save, tmp_path):
    save("seen/train.txt", "0\n"), save("seen/test.txt", "1\n")
    path = save("a.jsonl", jsonl("abc"))
    assert read(path, id_column="id", exclude_ids=[str(tmp_path / "seen")]).strings == ["c"]


def test_several_configs_without_a_default_are_all_read(read, folder, caplog):
    root = folder(CARDED, CARD.replace("name: default", "name: no"))
    assert read(root).strings == [name for name in CARDED if "test" not in name]
    assert "configs no, sample, which may overlap" in caplog.text and "?config=no" in caplog.text
    assert read(f"{root}?config=sample").strings == ["sample/0.parquet"]


def test_splits_by_subject_are_all_read_but_for_held_out_ones(read, folder):
    names = ["code", "math", "test_math"]
    listed = ", ".join(f"{{split: {name}, path: {name}.jsonl}}" for name in names)
    card = f"---\nconfigs:\n- config_name: default\n  data_files: [{listed}]\n---\n"
    root = folder([f"{name}.jsonl" for name in names], card)
    assert read(root).strings == ["code.jsonl", "math.jsonl"]


def test_splits_may_be_files_beside_a_train_folder(read, folder):
    root = folder(["test.jsonl", "train/00.jsonl", "val.jsonl"])
    assert read(root).strings == ["train/00.jsonl"]
    assert read(f"{root}?split=validation").strings == ["val.jsonl"]


@pytest.mark.parametrize(
    "names",
    [
        ["arts-crafts.jsonl", "cooking.jsonl", "dev-ops.jsonl", "law.jsonl", "training.jsonl"],
        ["wiki.test.raw", "wiki.train.raw"],
    ],
)
def test_doubtful_splits_are_read_with_a_warning(read, folder, caplog, names):
    root = folder(names)
    assert read(root).strings == names
    assert "suggest held-out splits" in caplog.text
    assert read(f"{root}?split=train").strings == names[-1:]


def test_one_name_does_not_make_a_card_held_out(read, folder):
    names = ["cooking.jsonl", "history.jsonl", "web-dev.jsonl"]
    assert read(folder(names, "---\nlicense: mit\n---\n")).strings == names


@pytest.mark.parametrize("many_are_rows", [True, False])
def test_the_largest_file_does_not_speak_for_unlike_ones(read, save, tmp_path, many_are_rows):
    for number in range(40):
        save(f"in/part-{number}", jsonl("a") if many_are_rows else "a")
    save("in/z", "z" * 99 if many_are_rows else jsonl(["z" * 99]))
    assert read(tmp_path / "in").strings == ["a"] * 40 + ["z" * 99]


def test_a_file_beside_its_archive_gets_a_warning(read, folder, caplog):
    read(folder(["a.jsonl", "a.jsonl.gz"]))
    assert "perhaps twice" in caplog.text


def test_the_cache_of_datasets_gives_each_row_once(encoded, folder, datasets, tmp_path):
    loaded = datasets.load_dataset(str(folder(["train.jsonl", "test.jsonl"])))
    loaded.map(lambda row: {"text": row["text"].upper()})
    assert encoded(tmp_path / "cache") == ["train.jsonl"]


def test_a_saved_dict_gives_every_split_and_says_so(encoded, datasets, tmp_path, caplog):
    splits = {name: datasets.Dataset.from_dict({"text": [name]}) for name in ("train", "test")}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "saved")
    assert encoded(tmp_path / "saved") == ["test", "train"]
    assert "every split" in caplog.text


def test_the_hubs_cache_gives_one_snapshot(read, save, tmp_path):
    for commit in "ab":
        blob = save(f"datasets--x--y/blobs/{commit * 64}", jsonl([commit]))
        link = blob.parent.parent / "snapshots" / (commit * 40) / "data.jsonl"
        link.parent.mkdir(parents=True)
        link.symlink_to(blob)
    with pytest.raises(DataError, match="several snapshots"):
        read(tmp_path)
    save("datasets--x--y/refs/main", "b" * 40)
    assert read(tmp_path).strings == ["b"]


def test_dolmas_attributes_are_not_documents(read, folder):
    names = ["v1/documents/a.json.gz", "v1/attributes/quality/a.json.gz"]
    assert read(folder(names)).strings == names[:1]


def test_side_files_are_passed_over_and_listed(encoded, folder, save, caplog):
    root = folder(["a.jsonl", "b.txt"])
    line = f"{hashlib.sha512().hexdigest()}  a.jsonl\n"
    sides = ["checksums.txt", "a.jsonl.sha512", "hashes.txt", "SHA256SUMS.asc"]
    for name in sides:
        save(f"in/{name}", line)
    assert encoded(root) == ["a.jsonl", "b.txt"]
    assert all(name in caplog.text for name in sides)


@pytest.mark.parametrize("name", ["b.txt", "b.parquet", "b.zst"])
def test_a_git_lfs_pointer_is_not_data(encoded, folder, save, name):
    root, pointer = folder(["a.parquet"]), save(f"in/{name}", POINTER)
    for location in root, pointer:
        with pytest.raises(DataError, match=rf"{name} is a Git LFS pointer.*git lfs pull"):
            encoded(location)


def test_only_the_output_is_left_out(cli, save, tmp_path):
    save("de/a.txt", "eins"), save("en/a.txt", "one")
    for _ in range(2):
        assert cli("count", tmp_path, "-o", tmp_path / "en/counts.parquet").returncode == 0
        assert tokenflow.count(tmp_path / "en/counts.parquet").to_dict() == {"eins": 1, "one": 1}


def test_each_real_folder_is_visited_once(encoded, save, tmp_path):
    for depth in range(25):
        save(f"{depth}/a.txt", str(depth))
    for depth in range(24):
        for name in "xy":
            (tmp_path / f"{depth}/{name}").symlink_to(f"../{depth + 1}")
    for location in tmp_path / "0", f"{tmp_path}/0/**/*.txt":
        assert encoded(location) == list(map(str, range(25)))


def test_shards_of_an_earlier_release_verify_as_their_files_were_read(folder, tmp_path):
    """The fixture is this folder, as release 0.1.0 encoded it: all of it, and mostly as text."""
    root = folder(["train.txt", "test.txt"], "---\nconfigs: [{config_name: a}]\n---\n")
    (root / "a.warc.wet").write_bytes(wet(["one", "two"]))
    (root / "part-0").write_bytes(jsonl(["one", "two"]))
    (root / "checksums.txt").write_text("0")
    (root / "pointer.txt").write_text(POINTER)
    shutil.unpack_archive(ROOT / "tests/fixtures/whole-folder-1.tar.xz", tmp_path)
    assert tokenflow.verify(tmp_path / "whole-folder", root).documents == 6


def test_a_split_that_was_written_again_is_not_appended(folder, tmp_path):
    root, out = folder(["train-00000-of-00001.jsonl"]), tmp_path / "out"
    tokenflow.encode(root, tokenizer="byte", output=out, workers=1)
    (root / "train-00000-of-00001.jsonl").unlink()
    folder(["train-00000-of-00002.jsonl", "train-00001-of-00002.jsonl"])
    with pytest.raises(tokenflow.TokenflowError, match="has changed"):
        tokenflow.encode(root, tokenizer="byte", output=out, workers=1, append=True)
