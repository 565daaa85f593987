"""--join and --exclude-ids select what DuckDB's joins select."""

import gzip

import pytest

from tests.rules.tables import query, some_rows, write
from tokenflow import DataError, UsageError, sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger, Part
from tokenflow.sources.shelf import Shelf

DOCS = some_rows(90)
LABELS = [{"id": row["id"], "quality": [1, 5, None, 4][n % 4]} for n, row in enumerate(DOCS)]
WHERE = "quality > 3 and score > 0"
JOINED = f"select text from docs join labels using (id) where {WHERE} order by docs.n"
FORMS = ["parquet", "jsonl", "csv", "arrow"]


@pytest.fixture
def docs(tmp_path):
    return write(tmp_path / "docs.parquet", DOCS)


@pytest.mark.parametrize("form", FORMS)
def test_by_key(form, read, docs, tmp_path, small_batches):
    write(tmp_path / f"labels/a.{form}", LABELS[:40:-1])
    write(tmp_path / f"labels/b.{form}", LABELS[:41])
    for given in docs, DOCS:
        found = read(given, 3000, join=tmp_path / "labels", join_key="id", where=WHERE)
        assert found.strings == query(JOINED, docs=DOCS, labels=LABELS)


@pytest.mark.parametrize(("own", "form"), [*zip(FORMS, FORMS[1:] + FORMS[:1], strict=True)])
def test_row_by_row(own, form, read, tmp_path, small_batches):
    for name, rows in {"en/0": slice(50), "fr/0": slice(50, None)}.items():
        write(tmp_path / f"documents/{name}.{own}", DOCS[rows])
        write(tmp_path / f"attributes/q/{name}.{form}", LABELS[rows])
    found = read(tmp_path / "documents", 1000, join=tmp_path / "attributes/q", where=WHERE)
    assert found.strings == query(JOINED, docs=DOCS, labels=LABELS)


def test_dolmas_attributes_from_two_taggers(read, tmp_path):
    write(tmp_path / "documents/0.jsonl", [{"id": r["id"], "text": r["text"]} for r in DOCS])
    for name in "spans", "safe":
        rows = [{"id": row["id"], "attributes": {name: row[name]}} for row in DOCS]
        plain = write(tmp_path / f"attributes/{name}/0.jsonl", rows)
        plain.with_suffix(".json.gz").write_bytes(gzip.compress(plain.read_bytes()))
        plain.unlink()
    joins = [tmp_path / "attributes/spans", tmp_path / "attributes/safe"]
    where = "attributes.spans[1][3] > 0.5 and attributes.safe"
    expected = query("select text from docs where spans[1][3] > 0.5 and safe order by n", docs=DOCS)
    assert read(tmp_path / "documents", join=joins, where=where).strings == expected
    assert read(tmp_path, join=joins, where=where).strings == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[:-1], "fewer rows than"),
        (LABELS + LABELS[:1], "more rows than"),
        (LABELS[:9] + LABELS[:8:-1], "in row 10 the id 'd89', and not 'd9'"),
    ],
)
def test_rows_that_do_not_mirror_are_refused(labels, message, read, docs, tmp_path):
    with pytest.raises(DataError, match=f"{message}.*--join-key"):
        read(docs, join=write(tmp_path / "labels.jsonl", labels), where=WHERE)


def test_a_file_without_a_mirror_is_refused(read, tmp_path):
    for name in "documents/en/0", "documents/fr/0", "attributes/en/0":
        write(tmp_path / f"{name}.jsonl", LABELS if name[0] == "a" else DOCS)
    with pytest.raises(DataError, match=r"is named like .*fr/0"):
        read(tmp_path / "documents", join=tmp_path / "attributes", where=WHERE)


def test_missing_keys(read, docs, tmp_path):
    settings = {"join": write(tmp_path / "l.csv", LABELS[9:]), "join_key": "id"}
    settings["where"] = where = "quality is null or quality > 4"
    with pytest.raises(DataError, match=r"the id 'd0' is not in .*l\.csv.*--join-missing"):
        read(docs, **settings)
    for choice, kind in ("drop", "inner"), ("keep", "left"):
        sql = f"select text from docs {kind} join labels using (id) where {where} order by docs.n"
        found = read(docs, join_missing=choice, **settings)
        assert found.strings == query(sql, docs=DOCS, labels=LABELS[9:])
        assert found.ledger.skipped["not_joined"] == 9 * (choice == "drop")


def test_repeated_keys(read, docs, tmp_path):
    labels = [*LABELS, {"id": "d1", "quality": 0}, {"id": "d0", "quality": 9}]
    settings = {"join": write(tmp_path / "l.jsonl", labels), "join_key": "id"}
    settings["where"] = "quality > 4"
    with pytest.raises(DataError, match=r"'d1' is twice in .*--join-repeated"):
        read(docs, **settings)
    assert read(docs, join_repeated="first", **settings).rows[:2] == [1, 5]
    assert read(docs, join_repeated="last", **settings).rows[:2] == [0, 5]


@pytest.mark.parametrize("form", [*FORMS, "txt"])
def test_excluded_ids(form, read, save, tmp_path):
    docs = [{"key": n if n % 10 else None, "text": f"text {n}"} for n in range(40)]
    listed = [{"key": n} for n in (3, 17, 3, 99)]
    if form == "txt":
        path = save("ids.txt", "\ufeff3\r\n 17 \r\n\r\n3\r\n99")
    else:
        path = write(tmp_path / f"ids.{form}", listed)
    found = read(write(tmp_path / "a.parquet", docs), id_column="key", exclude_ids=path)
    sql = "select text from docs anti join listed using (key) order by n"
    assert found.strings == query(sql, docs=docs, listed=listed)
    assert found.ledger.skipped == {"excluded": 2}


@pytest.mark.parametrize("content", ['["d0", "d2"]', '"d0"\n"d2"\n'])
def test_a_list_may_be_bare_json(content, read, docs, save):
    assert read(docs, id_column="id", exclude_ids=save("ids.json", content)).rows[:2] == [1, 3]


def test_lists_inside_a_list_are_refused(read, docs, save):
    with pytest.raises(DataError, match="one id"):
        read(docs, id_column="id", exclude_ids=save("ids.json", '{"ids": ["d0", "d2"]}'))


@pytest.mark.parametrize("form", FORMS)
def test_whole_numbers_that_were_saved_as_floats_are_the_same_ids(form, read, save, tmp_path):
    rows = [{"id": id, "text": "a"} for id in (1.0, float("nan"), 2.0)]
    docs = write(tmp_path / f"a.{form}", rows)
    assert read(docs, id_column="id", exclude_ids=save("ids.txt", "2")).rows == [0, 1]


def test_side_files_that_remove_nothing_are_remarked_on(read, docs, save, caplog):
    settings = {"join": save("l.jsonl", '{"quality": 1}'), "id_column": "id"}
    settings["exclude_ids"] = save("ids.txt", "doc-1")
    found = read(docs, **settings)
    sources.account(found.ledger, Reading.parse(settings))
    assert len(found.rows) == len(DOCS)
    assert "--join leaves nothing out" in caplog.text and "lists no document's id" in caplog.text


def test_lists_add_up_and_may_be_empty(read, docs, save):
    lists = [save("none.txt", ""), save("one", "d0\n"), save("two.jsonl", '{"doc": "d2"}\n')]
    assert read(docs, id_column="id", exclude_ids=lists).rows[:2] == [1, 3]


def test_a_table_too_large_for_memory_is_refused(docs, tmp_path):
    settings = {"join": write(tmp_path / "l.jsonl", LABELS), "join_key": "id", "where": WHERE}
    corpus = sources.find(docs, Reading.parse(settings), str(tmp_path))
    part = Part(corpus.files[0], 0, corpus.size)
    with pytest.raises(DataError, match="--max-memory"):
        list(sources.read(part, corpus.reading, Ledger(), shelf=Shelf(2000)))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"exclude_ids": "l.jsonl"}, UsageError, "needs --id-column"),
        ({"exclude_ids": "l.jsonl", "id_column": "url"}, DataError, "no column 'url'"),
        ({"join_key": "id"}, UsageError, "needs --join"),
        ({"join": "l.jsonl", "join_missing": "drop"}, UsageError, "need --join and --join-key"),
        ({"join": "same.jsonl", "keep_column": "score"}, DataError, "two columns named 'score'"),
        ({"join": "l.jsonl", "where": "qualty > 1"}, DataError, "'score'.*'quality'"),
        ({"join": "l.jsonl", "join_key": "score"}, DataError, "l.jsonl: .* for --join-key"),
        ({"join": "same.jsonl", "where": "score > 1"}, DataError, "two columns named 'score'"),
    ],
)
def test_mistakes_show_on_listing(settings, error, message, docs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "l.jsonl", LABELS)
    write(tmp_path / "same.jsonl", DOCS)
    with pytest.raises(error, match=message):
        sources.find(docs, Reading.parse(settings), str(tmp_path))
