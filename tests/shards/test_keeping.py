"""Limits on a document's tokens, and columns that go with it."""

import json
from functools import partial

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import tokenflow
from tests.shards.corpus import TOKENIZER, documents, ids_of, write_jsonl
from tokenflow import DataError, TokenflowError, UsageError, sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger, Part
from tokenflow.transforms import Document, ReadDocuments, WriteShards


def kept(folder, **options):
    shards = tokenflow.open_shards(folder, **options)
    return {shards.decode(ids).decode(): shards.columns(n) for n, ids in enumerate(shards)}


def test_limits_hold_at_their_edges_and_a_source_may_have_its_own(encode, corpus, texts, out):
    named = {"all": corpus, "own": {"inputs": corpus, "max_tokens": 30}}
    manifest = encode(named, min_tokens=20, max_tokens=60, bos_token="<s>")
    sizes = [len(text.encode()) for text in texts]
    assert {19, 20, 30, 31, 60, 61} <= {*sizes}
    for account, most in zip(manifest.sources, (60, 30), strict=True):
        within = [text for text, size in zip(texts, sizes, strict=True) if 20 <= size <= most]
        assert [ids[1:] for ids in documents(out, source=account.name)] == [*map(ids_of, within)]
        assert account.text_bytes == len("".join(within).encode())
        assert account.skipped == {
            "too_few_tokens": sum(size < 20 for size in sizes),
            "too_many_tokens": sum(size > most for size in sizes),
        }
    tokenflow.verify(out, named)
    assert encode(named, min_tokens=20, max_tokens=60, bos_token="<s>") == manifest
    with pytest.raises(TokenflowError, match="made with"):
        encode(named | {"own": corpus}, min_tokens=20, max_tokens=60, bos_token="<s>")
    with pytest.raises(UsageError, match="Source own: --min-tokens cannot be more"):
        encode(named, min_tokens=31)


def test_a_pair_goes_if_either_half_does(encode, out, tmp_path):
    (template := tmp_path / "t.jinja").write_text(
        "{% for m in messages %}{{ m.role[0] + ':' + m.content }}<pad>{% endfor %}"
        "{% if add_generation_prompt %}a:{% endif %}"
    )
    rows = [
        {"prompt": "q", "chosen": "x" * a, "rejected": "y" * b} for a, b in ((1, 9), (2, 3), (9, 1))
    ]
    rows = [row | {"n": n} for n, row in enumerate(rows)]
    settings = {"chat": True, "chat_template": template, "format": "parquet", "keep_column": "n"}
    [account] = encode(rows, max_tokens=10, **settings).sources
    assert (account.documents, account.skipped) == (1, {"too_many_tokens": 2})
    shards = tokenflow.open_shards(out)
    assert [bytes(shards[n][shards.mask(n) == 1][:-1].tolist()) for n in (0, 1)] == [b"xx", b"yyy"]
    assert pq.read_table(out / "train")["n"].to_pylist() == ["1"]


@pytest.mark.parametrize("settings", [{"format": "parquet"}, {"sequence_length": 64}])
def test_columns_follow_their_documents(encode, texts, out, tmp_path, cli, monkeypatch, settings):
    monkeypatch.setattr("tokenflow.shards.formats.rows.GROUP_TOKENS", 1000)
    rows = [
        {"text": text, "id": n, "meta": {"url": f"é/{n}" if n % 3 else None}}
        for n, text in enumerate(texts)
    ]
    pq.write_table(pa.Table.from_pylist(rows), file := tmp_path / "a.parquet")
    pq.write_table(pa.table({"id": range(400), "score": range(400, 0, -1)}), tmp_path / "s.parquet")
    joined = {"join": tmp_path / "s.parquet", "join_key": "id"}
    encode(file, keep_column=["id", "meta.url", "score"], shuffle=1, **joined, **settings)
    assert kept(out) == {
        row["text"]: {"id": str(n), "meta.url": row["meta"]["url"], "score": str(400 - n)}
        for n, row in enumerate(rows)
    }
    shown = json.loads(cli("decode", out, "--document", 0, "--json").stdout)
    assert shown["columns"] == kept(out)[shown["text"]]
    if "format" in settings:
        for row in pq.read_table(out / "train").to_pylist():
            assert row["input_ids"] == ids_of(texts[int(row["kept_id"])])


def test_a_value_is_kept_as_json_spells_it_in_every_format(tmp_path):
    row = {"text": "a", "safe": True, "score": 0.1, "meta": {"tags": ["é"], "n": 1, "no": None}}
    table = pa.Table.from_pylist([row])
    table = table.set_column(2, "score", table["score"].cast(pa.float32()))
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    (tmp_path / "a.txt").write_text("a")
    for given in table, [row], tmp_path / "a.jsonl", tmp_path / "a.txt":
        names = [] if given == tmp_path / "a.txt" else [*row]
        corpus = sources.find(given, Reading(keep_column=["text", *names]), str(tmp_path))
        part, reading = Part(corpus.files[0], 0, corpus.size), corpus.reading
        [batch] = sources.read(part, reading, Ledger(), reading.labels)
        found = {name: column[0].as_py() for name, column in batch.columns.items()}
        assert found.pop("text") == "a"
        assert {name: json.loads(text) for name, text in found.items()} == {
            name: row[name] for name in names[1:]
        }


def test_only_jobs_that_write_documents_keep_columns(corpus):
    for job in tokenflow.count, tokenflow.train, partial(tokenflow.compare, tokenizers=["byte"]):
        with pytest.raises(UsageError, match="keep_column"):
            job(corpus, keep_column="id")


def test_if_nothing_is_left_the_error_says_what_removed_it(encode):
    with pytest.raises(DataError, match="1 as too few tokens"):
        encode(tokenflow.Text("a"), min_tokens=2)


def test_an_estimate_says_what_it_does_not_apply(cli, corpus):
    shown = cli("encode", corpus, "-t", "byte", "--estimate", "--dedup", "--min-tokens", 9).stdout
    assert shown.count("not in these figures") == 2


def test_a_column_that_is_not_there_is_refused_before_any_work(encode, out):
    with pytest.raises(DataError, match=r"no column 'ulr' for --keep-column.* 'text', 'id'"):
        encode(keep_column="ulr")


@pytest.mark.slow
def test_columns_pass_through_a_pipeline(out, tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", ["one", "two", "3"])
    with beam.Pipeline(FnApiRunner()) as p:
        read = p | ReadDocuments({"a": file}, labels=True, keep_column="id")
        made = p | beam.Create([Document("four", "mine", "b", {"n": 4})])
        write = WriteShards(out, TOKENIZER, source_limits={"a": {"min_tokens": 2}})
        _ = (read, made) | beam.Flatten() | write
    assert kept(out) == {
        "one": {"id": "a/0", "n": None},
        "two": {"id": "a/1", "n": None},
        "four": {"id": None, "n": "4"},
    }
