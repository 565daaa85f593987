import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.samples import delimited
from tokenflow import DataError, UsageError
from tokenflow.counts import csv as counts_csv
from tokenflow.ragged import Ragged
from tokenflow.settings import patterns

AWKWARD = st.text('a,;"\r\n\t é', min_size=1)


@given(st.lists(AWKWARD, min_size=1), st.sampled_from(",;\t|"), st.sampled_from([0, 1]))
def test_what_the_standard_library_writes_is_read(read, tmp_path_factory, texts, mark, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(delimited(texts, delimiter=mark, quoting=quoting))
    assert read(path).strings == texts


@pytest.mark.parametrize(
    "data",
    [
        "id,text\n1,a\n\n  \n2,b",
        "id,text\r1,a\r2,b\r",
        "id; Text ;\n1;a;\n2;b;\n;;\n",
        "id,text,,\n1,a\n2,b,,,\n",
        "sep=;\nid;text\n1;a\n2;b\n",
        "My corpus,\nExported today,\n,\nid,text\n1,a\n2,b\n",
        "My corpus\n\ntext\na\nb\n",
        'id, text\n1, a\n2, "b"\n',
        b"note,text\ncaf\xe9,a\n,b\n",
    ],
)
def test_as_spreadsheets_and_people_save_it(read, save, data):
    assert read(save("a.csv", data)).strings == ["a", "b"]


def test_a_row_of_data_is_never_taken_for_the_header(read, save):
    with pytest.raises(DataError, match="it has 'type', 'body'"):
        read(save("a.csv", "type,body\nimage,a\ntext,b\nimage,c\n"))


def test_two_text_columns_are_ambiguous(read, save):
    with pytest.raises(DataError, match="two columns"):
        read(save("a.csv", "text,text\na,b\n"))


def test_tsv_without_quoting(read, save):
    texts = ['"Hello," he said.', 'a 5" nail']
    assert read(save("a.tsv", "text\n" + "\n".join(texts))).strings == texts


def test_bad_rows_give_their_true_lines(read, save, small_batches):
    good = '1,"two\nlines"\n' * 100
    path = save("a.csv", f'id,text\n{good}1,a,b\n{good}\n1\n1,"a"b\n1,"cut')
    result = read(path, max_bad_records=4)
    assert [bad.place for bad in result.ledger.bad_records] == [
        f"line {number}" for number in (202, 404, 405, 406)
    ]
    assert result.strings == ["two\nlines"] * 200


def test_an_open_quote_never_swallows_rows_as_one_bad_record(read, save):
    with pytest.raises(DataError, match="line 2: a quote opens"):
        read(save("a.csv", 'id,text\n1,"a\n2,b\n3,c\n'), max_bad_records=9)


def counts_in(path, **options):
    chunks, counts, pattern = counts_csv.read(str(path), **options)
    return dict(zip(chunks.to_bytes(), counts.tolist(), strict=True)), pattern


@given(st.dictionaries(AWKWARD, st.integers(1, 2**63 - 1)))
def test_counts_are_written_as_batchbpe_writes_them(tmp_path_factory, counts):
    counts |= {"\r\n": 2, "\n": 3, "\r": 5, "x" * 140_000: 1}
    path = tmp_path_factory.getbasetemp() / "counts.csv"
    chunks = Ragged.from_bytes(chunk.encode() for chunk in counts)
    counts_csv.write(path, [(chunks, np.array(list(counts.values())))], "gpt4")
    rows = [("text_chunk", "count"), *counts.items(), (patterns.BATCHBPE_GPT4, 0)]
    csv.writer(expected := io.StringIO(newline="")).writerows(rows)
    assert path.read_bytes() == expected.getvalue().encode()
    assert counts_in(path) == ({chunk.encode(): n for chunk, n in counts.items()}, "gpt4")


def test_chunks_that_are_not_utf8_need_parquet(tmp_path):
    with pytest.raises(UsageError, match=r"\.parquet"):
        counts_csv.write(
            tmp_path / "a.csv", [(Ragged.from_bytes([b"\xff"]), np.array([1]))], "gpt2"
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "data",
    [
        "str,int\n é,1200\nb,3\n\\w+,0\n",
        "\ufeffText Chunk;Count\r\n é;1 200\r\n;\r\nb;3.0\r\n\\w+;0",
        'Counts\n\n,count,text_chunk\n0,0,\\w+\n1,"1,200", é\n2, 3,b\n3,0,unseen\n',
        "text_chunk\tcount\n é\t1200\nb\t3\n\\w+\t0\n".encode("utf-16"),
    ],
)
def test_counts_as_people_save_them(read, save, data):
    path = save("counts.csv", data)
    assert counts_in(path) == ({" é".encode(): 1200, b"b": 3}, r"\w+")
    assert read(path).corpus.counts == [str(path)]


@pytest.mark.parametrize(
    "row",
    [
        b"b,-1",
        b"b,1.5",
        b"b,1.000",
        b"b,",
        b"b",
        b"b,1,2",
        b",1",
        b'"b,1',
        b"\xe9,1",
        b"b," + b"9" * 20,
    ],
)
def test_a_bad_row_of_counts_is_located(save, row):
    with pytest.raises(DataError, match=r"counts\.csv, line 3"):
        counts_in(save("counts.csv", b"str,int\na,1\n" + row))


def test_a_spreadsheets_total_is_not_a_chunk(save):
    with pytest.raises(DataError, match="is a total"):
        counts_in(save("a.csv", "str,int\na,1\nb,2\n\\w+,0\nTotal,3\n"))


def test_the_pattern_row_may_be_missing_but_not_in_conflict(save, caplog):
    assert counts_in(save("a.csv", "str,int\na,1\n")) == ({b"a": 1}, None)
    assert "cut short" in caplog.text
    with pytest.raises(DataError, match="more than one pattern"):
        counts_in(save("a.csv", "str,int\na,1\n\\w+,0\n\\S+,0\n"))


@given(st.integers(0, 60), st.integers(0, 3), st.binary(max_size=3))
def test_damaged_counts_never_crash(tmp_path_factory, at, size, junk):
    data = b'text_chunk,count\r\n a,12\r\n",\n",3\r\n"\\p{L}{1,3}|[^a]+",0\r\nz,7\r\n'
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(data[:at] + junk + data[at + size :])
    try:
        counts, _ = counts_in(path)
    except DataError as error:
        assert "damaged.csv" in str(error)
    else:
        assert counts.items() & {(b" a", 12), (b",\n", 3), (b"z", 7)}


def test_batchbpes_own_file(shared):
    path = shared / "data" / "fineweb-edu-1gb-counts.csv"
    with path.open(newline="", encoding="utf-8") as file:
        _, *rows, _ = csv.reader(file)
    assert counts_in(path) == ({chunk.encode(): int(count) for chunk, count in rows}, "gpt4")
