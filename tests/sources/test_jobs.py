"""Reading as the commands show it."""

import json

import pytest

import tokenflow
from tests.sources.samples import CODECS, FORMATS, SEPARATOR, documents, jsonl

TEXTS = documents()


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenflow.train({"ab": 1}, vocab_size=258, quiet=True).save(folder)
    return folder


def test_a_mixed_folder_is_accounted_for_in_the_manifest(cli, save, tokenizer, tmp_path):
    for name, write in FORMATS.items():
        save(f"corpus/{name}", write(TEXTS))
    odd = rb'{"text":"x\ud900y"}' + b'\n{"text":""}\n{"text":null}\n{"text":"caf\xc3'
    save("corpus/z.jsonl.zst", CODECS["zst"](odd))
    save("corpus/README.md", "Not a document")
    out = tmp_path / "corpus" / "shards"
    options = "-t", tokenizer, "--separator", SEPARATOR, "--max-bad-records", 1
    run = cli("encode", tmp_path / "corpus", "-o", out, *options)
    assert run.returncode == 0, run.stderr
    assert "README.md" in run.stderr and "z.jsonl.zst, line 4" in run.stderr

    decode = tokenflow.Tokenizer.load(tokenizer).decode
    written = [decode(ids).removesuffix(SEPARATOR) for ids in tokenflow.open_shards(out)]
    assert written == [*TEXTS * len(FORMATS), "x\ufffdy"]
    (account,) = json.loads((out / "manifest.json").read_bytes())["sources"]
    assert account["skipped"] == {"null": 1, "empty": 1, "bad": 1}
    assert account["noted"] == {"lone_surrogate": 1}
    assert [bad["place"] for bad in account["bad_records"]] == ["line 4"]

    # The shards now lie within the corpus, and are no part of it.
    counted = tokenflow.count(
        tmp_path / "corpus", separator=SEPARATOR, max_bad_records=1, quiet=True
    )
    assert (
        sum(len(chunk.encode()) * count for chunk, count in counted.to_dict().items())
        == account["text_bytes"]
    )


def test_a_cut_archive_leaves_no_manifest(cli, save, tokenizer, tmp_path):
    data = CODECS["gz"](jsonl(TEXTS))
    path = save("a.jsonl.gz", data[: len(data) * 2 // 3])
    run = cli("encode", path, "-t", tokenizer, "-o", tmp_path / "out", "--max-bad-records", 9)
    assert run.returncode == 1
    assert "a.jsonl.gz is cut short" in run.stderr and "Traceback" not in run.stderr
    assert not (tmp_path / "out" / "manifest.json").exists()
