"""Damaged outputs give a clear error or the right result; and old ones keep opening."""

import json
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests.shards.corpus import documents, ids_of, write_jsonl
from tokenflow import DataError, Manifest, UsageError, storage
from tokenflow.pipelines.verify import verify
from tokenflow.shards.formats import FORMATS
from tokenflow.shards.manifest import _checksum

pytestmark = pytest.mark.thorough


@contextmanager
def damaged(path, draw):
    original = path.read_bytes()
    at = draw(st.integers(0, len(original) - 1))
    flipped = bytes([original[at] ^ draw(st.integers(1, 255))])
    choices = [original[:at], original[:at] + flipped + original[at + 1 :], original + flipped]
    path.write_bytes(draw(st.sampled_from(choices)))
    try:
        yield
    finally:
        path.write_bytes(original)


def edit_manifest(out, change):
    """Change a manifest as a faulty writer might, so that all its checksums are still right."""
    content = json.loads((out / "manifest.json").read_text())
    change(content)
    for shard in content["shards"]:
        for stored in (shard["data"], shard["index"], *shard["extras"]):
            if (path := out / stored["path"]).is_file():
                stored |= {"size": path.stat().st_size, "checksum": storage.checksum(path)}
    del content["checksum"]
    (out / "manifest.json").write_text(json.dumps(content | {"checksum": _checksum(content)}))


@pytest.mark.parametrize(
    "format",
    # The last is Parquet again.
    ["native", *(pytest.param(name, marks=pytest.mark.slow) for name in list(FORMATS)[1:-1])],
)
def test_verify_names_any_damaged_file_and_the_reader_never_crashes(encode, corpus, out, format):
    manifest = encode(corpus / "a.jsonl", format=format)
    right = documents(out)

    @given(st.sampled_from(list(manifest.files())), st.data())
    def check(file, data):
        with damaged(out / file.path, data.draw):
            with pytest.raises(DataError, match=file.path):
                verify(out)
            with suppress(DataError):
                # Only `verify` reads every token.
                assert documents(out) == right or file == manifest.shards[0].data

    check()


def test_a_damaged_manifest_is_refused_or_means_the_same(encode, corpus, out):
    manifest = encode(corpus / "a.jsonl")

    @given(st.data())
    def check(data):
        with damaged(out / "manifest.json", data.draw), suppress(DataError):
            assert Manifest.load(out) == manifest

    check()


@pytest.mark.parametrize("text", ["", "[]", "[" * 10**5, '{"version": 1}', '{"version": "1"}'])
def test_what_is_no_manifest(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(DataError, match="damaged"):
        tokenflow.open_shards(tmp_path)


@pytest.mark.parametrize("path", ["../x", "/x", "a/../../x", "a//b", "", "file://x", "a\\..\\x"])
def test_no_path_leads_out_of_the_folder(encode, corpus, out, path):
    encode(corpus / "a.jsonl")
    edit_manifest(out, lambda content: content["extras"][0].update(path=path))
    for use in (tokenflow.open_shards, verify, lambda out: encode(overwrite=True)):
        with pytest.raises(DataError, match="not a plain path"):
            use(out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content.update(version=3), "newer tokenflow"),
        (lambda content: content["shards"][0].update(documents=9), "do not add up"),
        (lambda content: content["sources"][0].update(records=11), "do not add up"),
        (lambda content: content["ids"].update(vocab_size=200), "beyond its 200"),
        (lambda content: content["ids"].update(after=5), "end marker"),
        (lambda content: content["ids"].update(dtype="uint32"), "header"),
        (lambda content: content.update(tokenizer="0"), "not the tokenizer"),
        (lambda content: content.update(inputs=[]), "does not describe"),
    ],
)
def test_verify_checks_more_than_checksums(encode, corpus, out, change, message):
    encode(corpus / "a.jsonl")
    edit_manifest(out, change)
    with pytest.raises(DataError, match=message):
        verify(out)


@pytest.mark.parametrize("column", ["start", "length"])
@pytest.mark.parametrize("value", [-1, 10**6, 2**63 - 1, None])
def test_an_index_is_checked_before_it_is_used(encode, corpus, out, column, value):
    path = out / encode(corpus / "a.jsonl").shards[0].index.path
    table = pa.ipc.open_file(path.read_bytes()).read_all()
    rows = table.to_pylist()
    rows[3][column] = value
    with pa.ipc.new_file(str(path), table.schema) as file:
        file.write(pa.Table.from_pylist(rows, table.schema))
    edit_manifest(out, lambda content: None)
    with pytest.raises(DataError, match="does not describe"):
        documents(out)


def test_encoding_again_finds_a_wrong_id(encode, corpus, out):
    tokens = np.load(out / encode().shards[2].data.path, mmap_mode="r+")
    tokens[1] ^= 1
    tokens.flush()
    edit_manifest(out, lambda content: None)
    verify(out)
    with pytest.raises(DataError, match=r"b\.jsonl again"):
        verify(out, corpus)


def test_inputs_may_move_but_not_change(encode, corpus, out, texts):
    encode(shuffle=0)
    moved = corpus.rename(corpus.with_name("moved"))
    verify(out, moved)
    with pytest.raises(UsageError, match="made from 3 files"):
        verify(out, moved / "a.jsonl")
    write_jsonl(moved / "c.jsonl", [*texts[390:], ""])
    with pytest.raises(DataError, match="401 records"):
        verify(out, moved)
    write_jsonl(moved / "c.jsonl", texts[390:][::-1])
    with pytest.raises(DataError, match=r"c\.jsonl again"):
        verify(out, moved)


def test_version_1_still_opens():
    folder = Path(__file__).parents[1] / "fixtures" / "shards-1"
    assert documents(folder) == [ids_of("one"), ids_of("två")]
    assert tokenflow.open_shards(folder).origin(1) == ("in.jsonl", 2, "in/2", None)
    verify(folder)
