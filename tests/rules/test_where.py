"""--where selects what DuckDB selects, from every format."""

import datetime
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.rules.tables import query, some_rows, write
from tokenflow import DataError, UsageError, sources
from tokenflow.settings import Reading
from tokenflow.sources.formats import parquet

ROWS = some_rows()
TESTS = [
    *("score >= 3", "score = 0.1", "score < -1e-4", "2.5 < score", "score between 0.1 and 3"),
    *("stars != 3", "stars > 2.5", "stars = 9007199254740993", "stars = 9007199254740992"),
    *("stars not in (0, 3)", "score in (3, 2.5)", "language in ('en', 'de')", "language < 'e'"),
    *("language = 'it''s'", "language <> '日本'", "lower(language) == 'en'", "language is null"),
    *("language like '_n'", "language NOT ILIKE 'e%'", '"score" is not null', "safe", "not safe"),
    *("safe = false", "meta.rank > 3", "meta.rank is null", "length(text) > 12", "SCORE > 1"),
    *("spans[1][3] > 0.5", "spans[2][1] is null", "text like '%1 %'", "id = 'none'"),
    *("safe is true", "safe is not false", "meta['rank'] = 1", "people[1].role = 'user'"),
]


def combined(pick, depth):
    if not depth:
        return pick(TESTS)
    shape = pick(["{} and {}", "{} or {}", "not ({}) and {}", "({} or {})", "not ({} and {})"])
    return shape.format(combined(pick, depth - 1), combined(pick, pick(range(depth))))


@pytest.fixture(scope="module")
def answers():
    pick = random.Random(1).choice
    conditions = TESTS + [combined(pick, 2) for _ in range(10)]
    columns = ", ".join(f"({condition})" for condition in conditions)
    rows = query(f"select [{columns}] from docs order by n", docs=ROWS)
    return dict(zip(conditions, zip(*rows, strict=True), strict=True))


@pytest.mark.parametrize("form", ["parquet", "arrow", "jsonl", "csv", "table", "dicts"])
def test_every_format_gives_duckdbs_rows(form, answers, read, tmp_path):
    given = {"table": pa.Table.from_pylist(ROWS), "dicts": ROWS}.get(form)
    given = given or write(tmp_path / f"docs.{form}", ROWS)
    for condition, truths in answers.items():
        if form == "csv" and ("meta[" in condition or "people" in condition):
            continue  # it has no objects
        found = read(given, where=condition, id_column="id")
        kept = [number for number, truth in enumerate(truths) if truth]
        assert (found.rows, found.labels) == (kept, [ROWS[n]["id"] for n in kept]), condition
        assert found.strings == [ROWS[n]["text"] for n in kept]
        removed = Counter(filtered=truths.count(False), filtered_on_null=truths.count(None))
        assert found.ledger.skipped == removed, condition


def test_repeated_conditions_all_hold_in_every_part(read, tmp_path, small_batches):
    found = read(write(tmp_path / "a.jsonl", ROWS), 3000, where=["score > 1 or safe", "stars > 0"])
    sql = "select text from docs where (score > 1 or safe) and stars > 0 order by n"
    assert found.strings == query(sql, docs=ROWS)


@pytest.mark.slow
def test_datasets_and_data_frames_keep_the_columns_that_are_tested(read, tmp_path):
    import datasets

    table = pa.Table.from_pylist(ROWS).drop_columns("stars")
    datasets.Dataset(table).save_to_disk(tmp_path / "saved")
    expected = query(
        "select text from docs where score > 1 and meta.rank = 1 order by n", docs=ROWS
    )
    for given in table.to_pandas(), datasets.load_from_disk(tmp_path / "saved"):
        assert read(given, where="score > 1 and meta.rank = 1").strings == expected


@pytest.mark.parametrize(
    ("column", "condition", "kept"),
    [
        (pa.array([0.1, 0.2], pa.float32()), "x = 0.1", [0]),
        (pa.array([float("nan"), 1.0]), "not x < 0", [1]),
        (pa.array([2**64 - 1, 1], pa.uint64()), "x > 1", [0]),
        (pa.array(["a", "b"]).dictionary_encode(), "x = 'b'", [1]),
        (pa.array([datetime.date(2020, 1, 1), datetime.date(2024, 1, 1)]), "x > '2021-06-01'", [1]),
        (pa.array([0, 10**9], pa.timestamp("s", "UTC")), "x < '2001-01-01 12:00:00'", [0]),
        (pa.nulls(2), "x > 1", []),
        (pa.array([{"a": 1}, {"b": 1}], pa.map_(pa.string(), pa.int8())), "x['b'] = 1", [1]),
        (pa.array(['{"a": {"b": 4}}', "{}"]), "x['a'].b > 3", [0]),
    ],
)
def test_other_types(column, condition, kept, read, tmp_path):
    pq.write_table(pa.table({"text": ["a", "b"], "x": column}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", where=condition).rows == kept


def test_the_text_of_a_row_group_without_a_match_is_not_read(read, tmp_path):
    rows = [{"text": f"text {n}", "year": None if n == 3 else 2000.0 + n} for n in range(14)]
    path = write(tmp_path / "a.parquet", rows, group=7)
    chunk, data = pq.read_metadata(path).row_group(0).column(0), bytearray(path.read_bytes())
    data[4 : 4 + chunk.total_compressed_size] = bytes(chunk.total_compressed_size)
    path.write_bytes(data)
    found = read(path, where="year >= 2012")
    assert found.rows == [12, 13]
    assert found.ledger.skipped == {"filtered": 11, "filtered_on_null": 1}
    with pytest.raises(DataError, match="damaged"):
        read(path, where="year >= 2006")


def test_statistics_rule_out_row_groups_and_change_no_count(read, tmp_path, monkeypatch):
    pick, day = random.Random(2).choice, datetime.datetime(2020, 1, 1)
    rows = [
        {"text": "a", "n": pick([n, n, None]) if n % 20 < 10 else n, "f": pick([n, float("nan")])}
        | {"big": 2**63 - 20 + n, "word": f"{n * 3}", "flag": n > 24 if n > 4 else None}
        | {"at": day + datetime.timedelta(n), "on": day.date() + datetime.timedelta(n)}
        | {"meta": {"k": n // 10} if n % 7 else None}
        for n in range(40)
    ]
    kinds = [pa.string(), pa.int8(), pa.float64(), pa.uint64(), pa.string(), pa.bool_()]
    kinds += [pa.timestamp("s"), pa.date32(), pa.struct({"k": pa.int32()})]
    table = pa.Table.from_pylist(rows, pa.schema(zip(rows[0], kinds, strict=True)))
    pq.write_table(table, path := tmp_path / "a.parquet", 5)
    proven = ["n >= 30", "n = 12", "n in (2, 38)", "not n < 33", "n is null", "word = '33'", "flag"]
    proven += ["big > 9223372036854775807", "at < '2020-01-08'", "on > '2020-02-01'", "meta.k != 1"]
    proven += ["n > 25 and meta.k < 3", "n < 3 or meta.k = 3", "length(text) = 1 and big < 0"]
    others = ["f > 50", "word > 99", "n > 30 or f > 1", "word like '1%'", "n > 30 and f > 1"]
    read_groups = []
    monkeypatch.setattr(parquet, "_none_can_match", lambda *given: read_groups.append(given[1]))
    for condition in proven + others:
        read_groups.clear()
        found, plain = read(path, where=condition), read(table, where=condition)
        assert (found.rows, found.ledger) == (plain.rows, plain.ledger), condition
        assert len(read_groups) < 8 or condition in others, condition


def test_a_record_counts_for_one_reason(read, save):
    lines = '{"text": "", "x": 0}\n{"text": null}\n{"te\n\n{"text": "a"}\n{"text": "b", "x": 1}\n'
    found = read(save("a.jsonl", lines), where="x = 1", max_bad_records=1)
    assert found.ledger.skipped == {"empty": 1, "null": 1, "bad": 1, "filtered_on_null": 1}


def test_a_key_that_few_records_have_is_found(read, tmp_path, small_batches):
    path = write(tmp_path / "a.jsonl", [{"text": "a"}] * 300 + [{"text": "b", "flag": True}])
    assert read(path, where="flag").strings == ["b"]


def test_plain_text_has_only_its_text(read, save):
    path = save("a.txt", "one\nthree\n")
    assert read(path, separator="\n", where="length(Text) > 3").strings == ["three"]
    with pytest.raises(DataError, match=r"no column 'score' .* are 'text'"):
        read(path, where="score > 3")


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
@pytest.mark.parametrize("condition", ["scor > 3", "meta.x = 1", "score = 'high'", "spans = 'a'"])
def test_mistakes_show_on_listing_with_the_columns(form, condition, tmp_path):
    path = write(tmp_path / f"a.{form}", ROWS)
    with pytest.raises(DataError, match=rf"a\.{form}: .*'language'.*'meta\.rank'"):
        sources.find(path, Reading.parse({"where": condition}), str(tmp_path))


def test_a_field_that_no_item_has_is_refused_with_those_that_they_have(read, tmp_path):
    with pytest.raises(DataError, match=r"'people' holds .*role.* compares its \[1\]\['rol'\]"):
        read(write(tmp_path / "a.parquet", ROWS), where="people[1].rol = 'user'")


@pytest.mark.parametrize("form", ["parquet", "jsonl", "csv"])
def test_words_are_not_compared_with_numbers(form, read, tmp_path):
    path = write(tmp_path / f"a.{form}", ROWS)
    with pytest.raises(DataError, match=r"'language' holds '.*', but --where compares it with 3"):
        read(path, where="language > 3")


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("", "needs a column at its end"),
        ("language = en", "Text goes in straight quotes"),
        ("score >= 3 && safe", "`and`, `or`"),
        ("score = null", "is null"),
        ("spans[0] > 1", r"the first is \[1\]"),
        ("open('x') = 1", "no function 'open'"),
        ("(" * 999 + "a", "nested more than"),
    ],
)
def test_bad_conditions_are_explained(condition, message):
    with pytest.raises(UsageError, match=message):
        Reading.parse({"where": condition})


def test_a_missing_column_of_data_in_memory_lists_the_others(read):
    table = pa.Table.from_pylist(ROWS)
    for given in ROWS, table, table.to_pandas():
        with pytest.raises(DataError, match=r"'scor'.*'language'"):
            read(given, where="scor > 1")


def test_a_sample_of_a_size_is_of_what_is_kept(read, tmp_path):
    rows = [{"text": f"document {n:05}", "x": n % 4} for n in range(4000)]
    found = read(write(tmp_path / "a.jsonl", rows), where="x = 0", sample="7kB")
    assert found.ledger.text_bytes == pytest.approx(7000, rel=0.1)
