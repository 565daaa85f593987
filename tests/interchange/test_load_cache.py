import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.interchange.samples import trained
from tokenflow import Tokenizer, storage
from tokenflow.interchange import formats, load_cache, tokenflow_json

TEXT = "The first word, <one> and <two>."


@pytest.fixture(scope="module")
def original():
    return trained().with_special_tokens(["<one>", "<two>"])


@pytest.fixture
def model(original, tmp_path):
    original.export(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setattr(load_cache, "SMALLEST", 0)
    monkeypatch.setattr(load_cache.machine, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache/tokenizers"


@pytest.fixture
def reads(monkeypatch):
    files, format_of = [], formats.format_of
    monkeypatch.setattr(formats, "format_of", lambda file: files.append(file) or format_of(file))
    return files


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_a_second_load_neither_reads_nor_serializes(original, model, reads, monkeypatch, tmp_path):
    Tokenizer.load(model).save(tmp_path / "saved")
    monkeypatch.delattr(tokenflow_json, "_describe")
    again = Tokenizer.load(model.rename(tmp_path / "moved"))
    assert len(reads) == 1
    assert again.encode(TEXT, "all") == original.encode(TEXT, "all")
    assert again.fingerprint == storage.checksum(tmp_path / "saved/tokenflow.json")


def test_every_file_and_option_counts(model, reads, monkeypatch):
    Tokenizer.load(model)
    edit(model / "tokenizer_config.json", lambda config: config | {"eos_token": "<two>"})
    assert Tokenizer.load(model).eos_token == "<two>"
    storage.write(f"{model}/chat_template.jinja", b"usual")
    assert Tokenizer.load(model).carried["chat_template"] == "usual"
    storage.write(f"{model}/additional_chat_templates/other.jinja", b"other")
    assert len(Tokenizer.load(model).carried["chat_template"]) == 2
    edit(model / "tokenizer.json", lambda file: file | {"normalizer": {"type": "NFC"}})
    assert Tokenizer.load(model).splitting.normalize == "nfc"
    assert "<new>" in Tokenizer.load(model, special_tokens=iter(["<new>"])).special_tokens
    assert "<new>" not in Tokenizer.load(model).special_tokens
    assert len(reads) == 6
    monkeypatch.setattr(load_cache, "_code", lambda: "another release")
    Tokenizer.load(model)
    assert len(reads) == 7


def test_warnings_are_given_again_and_name_the_right_place(model, reads, caplog, tmp_path):
    def misnumbered(file):
        file["added_tokens"].append(file["added_tokens"][-1] | {"content": "<far>", "id": 9999})
        return file

    def warnings(place):
        caplog.clear()
        Tokenizer.load(place)
        return caplog.messages

    edit(model / "tokenizer.json", misnumbered)
    with caplog.at_level(logging.ERROR, "tokenflow"):
        assert not warnings(model)
    first = warnings(model)
    assert "<far>" in first[0]
    assert (warnings(model), len(reads)) == (first, 2)
    moved = model.rename(tmp_path / "moved")
    assert warnings(moved) == [text.replace(str(model), str(moved)) for text in first]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-100], lambda b: b.replace(b"<one>", b"<eno>")]
)
def test_a_damaged_entry_is_made_again(original, model, entries, reads, damage):
    Tokenizer.load(model)
    [entry] = entries.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert Tokenizer.load(model).special_tokens == original.special_tokens
    assert len(reads) == 2


def test_a_cache_that_cannot_be_written_is_done_without(original, model, entries):
    entries.parent.write_text("not a folder")
    assert Tokenizer.load(model).encode(TEXT) == original.encode(TEXT)


def test_many_may_write_at_once(model, entries):
    with ThreadPoolExecutor(8) as threads:
        loaded = list(threads.map(Tokenizer.load, [model] * 16))
    assert len({tokenizer.fingerprint for tokenizer in loaded}) == len([*entries.iterdir()]) == 1


def test_entries_unused_for_longest_make_room(model, entries, reads, monkeypatch):
    Tokenizer.load(model)
    [entry] = entries.iterdir()
    monkeypatch.setattr(load_cache, "MOST_BYTES", 2.5 * entry.stat().st_size)
    for token in "abc":
        Tokenizer.load(model, special_tokens=[f"<{token}>"])
        Tokenizer.load(model)
    assert (len(reads), len([*entries.iterdir()])) == (4, 2)
