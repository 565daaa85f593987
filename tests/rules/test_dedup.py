"""--dedup, and all the rules together, through the commands and the public transforms."""

import random
from collections import Counter
from types import SimpleNamespace

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to

import tokenflow
from tests.rules.tables import query, write
from tests.shards.corpus import TOKENIZER, contents, documents, ids_of, write_jsonl
from tokenflow import DataError, TokenflowError
from tokenflow.pipelines.verify import verify
from tokenflow.ragged import Ragged
from tokenflow.rules import copies
from tokenflow.rules.digests import digests
from tokenflow.transforms import ReadDocuments

_pick = random.Random(0).randrange
DOCS = [{"id": n, "text": f"text {_pick(200)}", "score": _pick(5) or None} for n in range(500)]
LABELS = [{"id": n, "quality": _pick(9)} for n in range(500) if n % 50]
CHOSEN = """
    select text from docs join labels using (id) where score > 1 and quality > 1 and id % 7 > 0
    qualify row_number() over (partition by text order by id) = 1 order by id
"""


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """Inputs, the settings that choose among them, and DuckDB's choice."""
    folder = tmp_path_factory.mktemp("recipe")
    inputs = [write(folder / "a.parquet", DOCS[:100]), write(folder / "b.jsonl", DOCS[100:])]
    (folder / "ids.txt").write_text("\n".join(map(str, range(0, 500, 7))))
    settings = {"join": write(folder / "labels.csv", LABELS), "join_key": "id", "id_column": "id"}
    settings |= {"where": ["score > 1", "quality > 1"], "exclude_ids": folder / "ids.txt"}
    settings |= {"join_missing": "drop", "dedup": True}
    return inputs, settings, query(CHOSEN, docs=DOCS, labels=LABELS)


def test_any_buckets_find_the_same_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "_RUN_ROWS", 100)
    texts, rows = [row["text"].encode() for row in DOCS], np.arange(250).reshape(5, 50)
    hashed = digests(Ragged.from_bytes(texts)).reshape(2, 5, 50, 2)
    tasks = [
        list(copies.write_runs(zip(own, rows, strict=True), f"{tmp_path}/{number}"))
        for number, own in enumerate(hashed)
    ]
    for memory, count in (10**9, 1), (10_000, 8):
        buckets = copies.buckets([*tasks[0], *tasks[1]], memory)
        assert len(buckets) >= count
        found = [copies.find_copies(b, (), tasks, f"{tmp_path}/c{b.start}", int) for b in buckets]
        marks = [bits for task in (0, 1) for bits in copies.marks_of(task, found, [90, 0, 160])]
        sizes = [90, 0, 160] * 2
        bits = [
            np.unpackbits(np.frombuffer(m, np.uint8))[:n] for m, n in zip(marks, sizes, strict=True)
        ]
        assert np.concatenate(bits).tolist() == [t in texts[:n] for n, t in enumerate(texts)]


def test_encode_writes_duckdbs_choice_with_any_workers(recipe, tmp_path, cli):
    inputs, settings, chosen = recipe
    for workers in 1, 3:
        out = tmp_path / str(workers)
        manifest = tokenflow.encode(inputs, TOKENIZER, out, workers=workers, **settings)
    assert documents(out) == list(map(ids_of, chosen))
    assert contents(out) == contents(tmp_path / "1")
    reasons = query(
        """select case when quality is null then 'not_joined'
            when (score > 1 and quality > 1) is null then 'filtered_on_null'
            when not (score > 1 and quality > 1) then 'filtered'
            when id % 7 = 0 then 'excluded' else 'duplicate' end
        from docs left join labels using (id)""",
        docs=DOCS,
        labels=LABELS,
    )
    assert manifest.sources[0].skipped == Counter(reasons) - Counter(duplicate=len(chosen))
    assert verify(out, inputs) == manifest

    flags = ["--where", "score > 1", "--where", "quality > 1", "--join", settings["join"]]
    flags += ["--exclude-ids", settings["exclude_ids"], "--id-column", "id", "--dedup"]
    flags += ["--join-key", "id", "--join-missing", "drop"]
    assert "up to date" in cli("encode", *inputs, "-t", out, "-o", out, *flags).stderr


@pytest.mark.slow
def test_count_train_and_compare_see_the_same_documents(recipe):
    inputs, settings, chosen = recipe
    plain = tokenflow.Text(*chosen)
    assert tokenflow.count(inputs, **settings).to_dict() == tokenflow.count(plain).to_dict()
    own = {"algorithm": "superword", "vocab_size": 290}
    trained = [tokenflow.train(inputs, **settings, **own), tokenflow.train(plain, **own)]
    assert trained[0].fingerprint == trained[1].fingerprint
    figures = tokenflow.compare(inputs, [TOKENIZER], **settings)
    assert figures["documents"] == len(chosen)


@pytest.mark.slow
def test_read_documents_takes_the_rules(recipe):
    inputs, settings, chosen = recipe
    with beam.Pipeline(FnApiRunner()) as pipeline:
        found = pipeline | ReadDocuments(inputs, labels=True, **settings)
        assert_that(found | beam.Map(lambda document: document.text), equal_to(chosen))


def test_appending_knows_every_earlier_text_of_every_source(tmp_path, out):
    inputs = {"a": tmp_path / "a", "b": tmp_path / "b"}
    inputs["all"] = {"inputs": write_jsonl(tmp_path / "all.jsonl", ["x", "x"]), "dedup": False}
    for number, texts in enumerate([("xyx", "yz"), ("zw", "wxv")]):
        for name, own in zip("ab", texts, strict=True):
            write_jsonl(tmp_path / name / f"{number}.jsonl", own)
        manifest = tokenflow.encode(inputs, TOKENIZER, out, dedup=True, append=True)
    for name, kept in {"a": "xyw", "b": "zv", "all": "xx"}.items():
        assert documents(out, source=name) == list(map(ids_of, kept))
    assert [own.skipped.get("duplicate") for own in manifest.sources] == [2, 3, None]
    verify(out, inputs)

    write_jsonl(tmp_path / "a/2.jsonl", ["x"])
    (stored := out / "dedup/00000.hashes").write_bytes(stored.read_bytes()[:-1] + b"?")
    with pytest.raises(DataError, match=r"00000\.hashes is damaged"):
        tokenflow.encode(inputs, TOKENIZER, out, dedup=True, append=True)


@pytest.mark.slow
def test_watching_waits_for_side_files_and_drops_copies(tmp_path, out, monkeypatch):
    def events():
        for name, texts in {"0": "abca", "1": "cbd"}.items():
            write_jsonl(tmp_path / f"inbox/{name}.jsonl", texts)
            yield from range(3)
            marks = [{"good": name + text != "0b"} for text in texts]
            write(tmp_path / f"marks/{name}.jsonl", marks)
            yield from range(2)

    def pause(seconds, script=events()):  # noqa: B008
        if next(script, None) is None:
            raise KeyboardInterrupt

    clock = SimpleNamespace(sleep=pause, monotonic=lambda: 0)
    monkeypatch.setattr("tokenflow.pipelines.watch.time", clock)
    settings = {"join": tmp_path / "marks", "where": "good", "dedup": True}
    manifest = tokenflow.encode(tmp_path / "inbox", TOKENIZER, out, watch=True, **settings)
    assert documents(out) == list(map(ids_of, "acbd"))
    assert manifest.sources[0].skipped == {"duplicate": 2, "filtered": 1}


@pytest.mark.slow
def test_a_changed_side_file_makes_the_output_stale(tmp_path, out, save):
    docs, settings = write(tmp_path / "a.jsonl", DOCS[:9]), {"id_column": "id"}
    tokenflow.encode(docs, TOKENIZER, out, exclude_ids=save("ids.txt", "1"), **settings)
    with pytest.raises(TokenflowError, match=r"side files of .*a\.jsonl changed"):
        tokenflow.encode(docs, TOKENIZER, out, exclude_ids=save("ids.txt", "1\n2"), **settings)


def test_chats_are_copies_whatever_their_shape(tmp_path, out, model, tok):
    def said(question, role="role", content="content", names=("user", "assistant")):
        return [{role: names[0], content: question}, {role: names[1], content: "yes"}]

    first = [{"messages": said(word), "score": n} for n, word in enumerate(["low", "one", "two"])]
    other = [
        {"conversations": said(word, "from", "value", ("human", "gpt")), "score": 9}
        for word in ("two", "low")
    ]
    inputs = [write(tmp_path / "a.parquet", first), write(tmp_path / "b.jsonl", other)]
    manifest = tokenflow.encode(inputs, model, out, chat=True, where="score > 0", dedup=True)
    assert documents(out) == [tok.encode_chat(said(w)).ids.tolist() for w in ("one", "two", "low")]
    assert manifest.sources[0].skipped == {"duplicate": 1, "filtered": 1}
