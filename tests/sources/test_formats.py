"""What holds for every format and codec."""

import random
import re
from contextlib import suppress

import pytest

from tests.sources.samples import CODECS, FORMATS, SEPARATOR, TEXTUAL, documents
from tokenflow import DataError

TEXTS = documents()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("task_bytes", [211, 3000, 1 << 20])
def test_each_document_is_read_once_in_order(read, save, small_batches, name, task_bytes):
    texts = [*TEXTS, "long " * 2000, "last"]
    path = save(name, FORMATS[name](texts))
    result = read(path, task_bytes, separator=SEPARATOR, id_column="id")
    assert result.strings == texts
    assert result.rows == list(range(len(texts)))
    assert result.labels == [None if name == "a.txt" else str(row) for row in result.rows]


@pytest.mark.parametrize("name", FORMATS)
def test_empty_documents_are_counted(read, save, name):
    result = read(
        save(name, FORMATS[name](["", "a", "", "b"])), separator=SEPARATOR, id_column="id"
    )
    assert (result.strings, result.rows) == (["a", "b"], [1, 3])
    assert result.ledger.skipped == {"empty": 2}
    assert result.labels in (["1", "3"], [None, None])


@pytest.mark.parametrize("name", [name for name in FORMATS if name[-3:] not in "txt csv tsv"])
def test_null_documents_are_counted(read, save, name):
    result = read(save(name, FORMATS[name]([None, "a", "", None])))
    assert (result.strings, result.ledger.skipped) == (["a"], {"null": 2, "empty": 1})


@pytest.mark.parametrize("name", FORMATS)
def test_unusual_characters_are_unchanged(read, save, name):
    texts = ["a\u2028b\u2029c\x85d\x0b\x0c\x1c\x1e", "\ufeff \r", " "]
    assert read(save(name, FORMATS[name](texts)), separator=SEPARATOR).strings == texts


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("codec", CODECS)
def test_compressed_files_are_read_whole_or_refused(read, save, name, codec):
    data = CODECS[codec](FORMATS[name](TEXTS))
    assert read(save(f"{name}.{codec}".upper(), data), 500, separator=SEPARATOR).strings == TEXTS
    for size in (0, 5, len(data) * 2 // 3, len(data) - 1):
        with pytest.raises(DataError, match=re.escape(f"cut.{name}.{codec}")):
            read(save(f"cut.{name}.{codec}", data[:size]), max_bad_records=99)


@pytest.mark.parametrize("codec", CODECS)
def test_every_stream_of_a_joined_archive_is_read(read, save, codec):
    first, second = CODECS[codec](b"one\n"), CODECS[codec](b"two\n")
    joined = first + CODECS[codec](b"") + second + bytes(8)
    assert read(save(f"a.{codec}", joined), separator="\n").strings == ["one", "two"]
    with pytest.raises(DataError, match=r"damaged|cut short"):
        read(save(f"a.{codec}", first + b"!" + second[1:]))


@pytest.mark.parametrize("codec", CODECS)
def test_a_misleading_name_never_gives_part_of_a_file(read, save, codec):
    plain = FORMATS["a.jsonl"](TEXTS)
    for name in ("a.jsonl", "a.jsonl.gz"):
        assert read(save(name, CODECS[codec](plain)), 200).strings == TEXTS
    with pytest.raises(DataError, match="not compressed"):
        read(save(f"a.jsonl.{codec}", plain))


@pytest.mark.parametrize("name", ["a.parquet", "file.arrow", "stream.arrow"])
def test_a_table_without_an_extension_is_not_taken_for_text(read, save, name):
    assert read(save("part-00000", FORMATS[name](TEXTS)), 900).strings == TEXTS


@pytest.mark.parametrize("name", TEXTUAL)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_tells_the_encoding(read, save, name, encoding):
    data = ("\ufeff" + TEXTUAL[name](TEXTS).decode()).encode(encoding)
    for path in save(name, data), save(f"{name}.gz", CODECS["gz"](data)):
        assert read(path, 2000, separator=SEPARATOR, encoding="cp1252").strings == TEXTS
    if encoding != "utf-8":
        with pytest.raises(DataError, match=r"line \d+"):
            read(save(name, data[:-1]))


@pytest.mark.parametrize("name", ["raw.ndjson", "array.json", "a.csv"])
@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16-le", "utf-16-be"])
def test_other_encodings_are_read_when_named_and_else_refused(read, save, name, encoding):
    path = save(name, TEXTUAL[name](["café €", "b"]).decode().encode(encoding))
    assert read(path, 20, encoding=encoding).strings == ["café €", "b"]
    with pytest.raises(DataError, match="--encoding"):
        read(path)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "a.txt"])
def test_a_wrong_column_lists_those_present(read, save, name):
    path = save(name, FORMATS[name](TEXTS))
    assert read(path, text_column="TEXT").strings == TEXTS
    with pytest.raises(DataError, match=r"'body'; it has 'id', 'text'.*--text-column"):
        read(path, text_column="body")


@pytest.mark.parametrize("name", FORMATS)
def test_a_record_over_the_limit_is_refused(read, save, small_batches, name):
    path = save(name, FORMATS[name](["a", "b" * 20_000, "c"]))
    assert len(read(path, separator=SEPARATOR, max_record_size="21kB").texts) == 3
    with pytest.raises(DataError, match="--max-record-size"):
        read(path, separator=SEPARATOR, max_record_size="10kB")


@pytest.mark.parametrize("codec", CODECS)
def test_a_decompression_bomb_is_refused(read, save, monkeypatch, codec):
    monkeypatch.setattr("tokenflow.sources.formats.helpers.compression.UNCHECKED_BYTES", 1 << 20)
    monkeypatch.setattr("tokenflow.sources.formats.helpers.compression.MAX_RATIO", 200)
    with pytest.raises(DataError, match="bomb"):
        read(save(f"a.txt.{codec}", CODECS[codec](bytes(2 << 20))))


def damaged(data, rng):
    at, size = rng.randrange(len(data)), rng.choice([1, 1, 4, 30])
    return rng.choice(
        [
            data[:at],
            data[:at] + data[at + size :],
            data[:at] + rng.randbytes(size) + data[at:],
            data[:at] + rng.randbytes(size) + data[at + size :],
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + b"\xff\xff\xff\x7f" + data[at + 4 :],
        ]
    )


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("copies", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_damage_gives_a_clear_error_or_harms_only_what_it_touches(read, save, name, copies):
    texts, rng = documents(20, longest=12), random.Random(name)
    data = FORMATS[name](texts)
    for _ in range(copies):
        copy = damaged(data, rng)
        with suppress(DataError):
            found = read(save(name, copy), 1500, separator=SEPARATOR, id_column="id").texts
            if name in TEXTUAL and data.startswith(copy):  # nothing tells a cut between records
                assert found[:-1] == [text.encode() for text in texts[: max(0, len(found) - 1)]]
            else:
                assert len(set(found) & {text.encode() for text in texts}) >= len(texts) - 7


@pytest.mark.parametrize("codec", ["gz", "bz2", "xz"])
def test_damage_under_a_checksum_never_passes(read, save, codec):
    data, rng = CODECS[codec](FORMATS["a.txt"](TEXTS)), random.Random(codec)
    for _ in range(100):
        with suppress(DataError):
            assert (
                read(save(f"a.{codec}", damaged(data, rng)), separator=SEPARATOR).strings == TEXTS
            )
