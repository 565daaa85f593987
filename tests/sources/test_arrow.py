"""Arrow data, in files and in memory."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest

from tests.sources.samples import arrow, documents, parquet, table
from tokenflow import DataError, UsageError, sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger, Part

TEXTS = documents()
TYPES = [
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
    pa.dictionary(pa.int8(), pa.string()),
]


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_every_type_of_text(read, save, small_batches, kind):
    array = pa.array(["cut off", None, "", *TEXTS, None], kind)[1:]
    data = pa.table({"text": array})
    for source in (
        array,
        pa.chunked_array([array[:9], array[9:]]),
        data,
        data.to_batches()[0],
        data.to_reader(),
        save("a.arrow", arrow(data)),
    ):
        result = read(source)
        assert (result.strings, result.ledger.skipped) == (TEXTS, {"null": 2, "empty": 1})


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", None])
def test_nested_columns(read, save, name):
    rows = [{"body": "a", "id": 1, "x": [2]}, None, {"body": None}, {"body": "b"}]
    data = pa.table({"other": [0.5] * 4, "Meta": rows})
    source = save(name, (arrow if name == "a.arrow" else parquet)(data)) if name else data
    result = read(source, text_column="meta.body", id_column="meta.id")
    assert (result.strings, result.labels) == (["a", "b"], ["1", None])
    with pytest.raises(DataError, match=r"such as Meta\.body"):
        read(source, text_column="meta")
    with pytest.raises(DataError, match="holds double"):
        read(source, text_column="other")


def test_what_lies_under_a_null_is_not_a_document(read):
    _, offsets, values = pa.array(["a", "hidden", "b"]).buffers()
    array = pa.Array.from_buffers(pa.string(), 3, [pa.py_buffer(bytes([0b101])), offsets, values])
    assert read(array).strings == ["a", "b"]
    assert read(pa.nulls(2)).ledger.skipped == {"null": 2}
    assert read(pa.DictionaryArray.from_arrays([0, 1], ["a", None])).ledger.skipped == {"null": 1}


def test_any_bytes_are_a_document(read, save):
    data = pa.table({"text": pa.array([b"\xff\x00"]).view(pa.string())})
    assert read(save("a.parquet", parquet(data))).texts == [b"\xff\x00"]


def test_a_footer_damaged_at_any_byte_never_aborts_the_process(read, save, monkeypatch):
    monkeypatch.setattr("tokenflow.sources.estimating._PROBE_BYTES", 0)
    data = parquet(pa.table({"text": ["a", "b"]}), row_group_size=1, store_schema=False)
    for at in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data)):
        for bit in 2, 16:
            path = save("a.parquet", data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :])
            with suppress(DataError):
                assert read(path, sample="1TB").ledger.records == 2


def test_a_stream_cut_between_batches_is_refused(read, save):
    data = arrow(table(TEXTS), pa.ipc.new_stream)
    for damaged in data[:-8], data + data:
        with pytest.raises(DataError, match="end-of-stream"):
            read(save("a.arrow", damaged))


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_batches_stay_small_when_one_text_repeats(save, tmp_path, name):
    column = pa.DictionaryArray.from_arrays(np.zeros(1500, np.int32), ["a" * 20_000])
    data = pa.table({"text": column})
    if name == "a.parquet":
        path = save(name, parquet(data, row_group_size=None, store_schema=False))
    else:
        with pa.ipc.new_file(path := tmp_path / name, data.schema) as writer:
            writer.write_table(data)
    corpus = sources.find(path, Reading(), str(tmp_path))
    batches = sources.read(Part(corpus.files[0], 0, corpus.size), corpus.reading, Ledger())
    sizes = [len(batch.texts.values) for batch in batches]
    assert sum(sizes) == 30_000_000 and max(sizes) < 5_000_000
    assert corpus.text_bytes() == pytest.approx(sum(sizes), rel=0.1)


def test_documents_in_python(read, small_batches):
    assert read(sources.Text("a", b"\xff", "x\ud900")).texts == [b"a", b"\xff", "x\ufffd".encode()]
    assert read(iter([*TEXTS, None])).strings == TEXTS
    assert read(sources.Text()).texts == []
    result = read(({"text": text, "id": i} for i, text in enumerate("ab")), id_column="id")
    assert (result.strings, result.labels) == (["a", "b"], ["0", "1"])


def test_a_data_frame(read):
    import pandas as pd

    frame = pd.DataFrame({"Text": ["a", "b"], "mixed": [1, "x"]})
    assert read(frame).strings == read(frame["Text"]).strings == ["a", "b"]
    with pytest.raises(DataError, match="it has 'Text', 'mixed'"):
        read(frame, text_column="body")


def test_staged_files_are_named_by_their_content(read):
    first, again, other = (read(sources.Text(text)).corpus.files for text in "aab")
    assert first == again
    assert first[0].stamp != other[0].stamp


@pytest.mark.parametrize(
    "kind", [pa.string_view(), pa.dictionary(pa.int32(), pa.string())], ids=str
)
def test_staging_writes_shared_buffers_once(read, monkeypatch, kind):
    monkeypatch.setattr("tokenflow.sources.formats.helpers.columns.BATCH_BYTES", 5000)
    monkeypatch.setattr("tokenflow.sources.memory._FILE_BYTES", 20_000)
    texts = [f"{i:1000}" for i in range(200)]
    result = read(pa.array(texts, kind))
    assert result.strings == texts
    assert len(result.corpus.files) > 1 and result.corpus.size < 2 * result.ledger.text_bytes


def test_what_is_not_text_is_refused(read):
    with pytest.raises(DataError, match="Document 2 in memory is int"):
        read(iter(["a", 1]))
    with pytest.raises(DataError, match=r"Text\(\.\.\.\)"):
        read(["some words that are no file"])
    for wrong in 5, b"bytes", []:
        with pytest.raises(UsageError):
            read(wrong)
    with pytest.raises(UsageError, match=r"Text\(\*texts\)"):
        sources.Text(["a"])
