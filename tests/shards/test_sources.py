"""Named sources, mixes and moved files, as they are read back, verified and estimated."""

import pytest

import tokenflow
from tests.shards.corpus import documents, write_jsonl
from tokenflow import DataError


def test_verify_takes_the_sources_as_encode_did(encode, corpus, out, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("one\ntwo")
    sources = {"web": corpus, "notes": {"inputs": notes, "separator": "\n"}}
    assert encode(sources) == tokenflow.verify(out, sources)
    notes.write_text("one\nTWO")
    with pytest.raises(DataError, match=r"notes\.txt again"):
        tokenflow.verify(out, sources)


def test_a_source_without_documents_opens_as_empty(encode, corpus, out, tmp_path):
    encode({"web": corpus, "blank": write_jsonl(tmp_path / "blank.jsonl", [""])})
    assert documents(out, source="blank") == []


def test_a_source_that_misses_its_share_of_a_mix_is_named(encode, corpus, out, tmp_path, caplog):
    books = write_jsonl(tmp_path / "books.jsonl", ["long " * 1000])
    encode({"web": {"inputs": corpus, "weight": 9}, "books": {"inputs": books, "weight": 1}})
    assert "Source books has 0 tokens in the mix" in caplog.text
    assert "Source web" not in caplog.text
    assert documents(out, source="books") == []


def test_appending_a_file_that_was_renamed_warns(encode, corpus, caplog):
    encode()
    write_jsonl(corpus / "d.jsonl", ["new"])
    encode(append=True)
    assert "twice" not in caplog.text
    (corpus / "a.jsonl").rename(corpus / "z.jsonl")
    encode(append=True)
    assert f"z.jsonl has the size and time of {corpus}/a.jsonl" in caplog.text


def test_an_estimate_takes_the_options_that_describe_a_tokenizer(cli, corpus, out, saved):
    flags = ["--special-token", "<far>=70000", "--estimate"]
    assert "as uint32" in cli("encode", corpus, "-t", saved, "-o", out, *flags).stdout
