import io
import random
import re
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenflow import DataError
from tokenflow.kernels.records import PADDING
from tokenflow.ragged import offsets_of
from tokenflow.sources.formats.helpers.unicode import invalid_utf8


@pytest.mark.parametrize("separator", ["\n", "\n\n", "aa", "aba", "a\nb", "\r\n", "\r", "a" * 9])
def test_parts_split_as_a_regex_splits_the_whole(read, save, small_batches, separator):
    rng = random.Random(separator)
    pieces = ["a", "b", "\n", "\r", "\r\n", separator, "x" * 5000, separator * 700]
    for size in (3, 30, 300):
        text = "".join(rng.choices(pieces, [20, 10, 20, 5, 10, 20, 1, 1], k=size))
        regex = re.sub("(?<!\r)\n", "\r?\n", separator)
        expected = re.split(regex, text)
        expected = expected if expected[-1] else expected[:-1]
        for task_bytes in (len(text) // 23 + 1, len(text) // 2 + 1, 1 << 20):
            result = read(save("a.txt", text), task_bytes, separator=separator)
            assert result.strings == list(filter(None, expected))
            assert result.ledger.records == len(expected)


def test_more_records_in_a_batch_than_one_search_holds(read, save):
    lines = [str(i) for i in range(40_000)]
    assert read(save("a.txt", "\r\n".join(lines)), separator=r"\n").strings == lines


def test_without_a_separator_a_file_is_one_document(read, save, small_batches):
    text = "a\r\n\r\nb\n" * 3000
    assert read(save("a.txt", text), 1000).strings == [text]
    assert read(save("a.txt", "")).ledger.skipped == {"empty": 1}


def test_a_separator_may_be_a_word_with_a_backslash(read, save):
    assert read(save("a.tex", "a\\newpage b"), separator=r"\newpage").strings == ["a", " b"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_text_in_another_encoding_is_kept_as_bytes_with_a_warning(read, save, caplog, encoding):
    path = save("a.txt", "plain café".encode(encoding))
    result = read(path)
    assert result.texts == [path.read_bytes()]
    assert result.ledger.noted["invalid_utf8"] == 1
    assert "--encoding" in caplog.text
    assert read(path, encoding=encoding).strings == ["plain café"]


@pytest.mark.parametrize(
    ("data", "warning"),
    [("plain".encode("utf-16-le"), "UTF-16"), ('{"text": "a"}', ".jsonl"), ("ab" * 10**6, "--sep")],
    ids=range(3),
)
def test_likely_mistakes_are_pointed_out(read, save, caplog, data, warning):
    path = save("a.txt", data)
    assert read(path, 500_000, separator="|").texts == [path.read_bytes()]
    assert warning in caplog.text


@pytest.mark.parametrize("start", [b"\xff\xfe", b"\xef\xbb\xbf", b"\x1f\x8b\x08", b"PK\x03\x04"])
def test_binary_files_are_taken_as_stored(read, save, start):
    result = read(save("a.dat", start + b"\0\xff"), encoding="binary")
    assert (result.texts, result.ledger.noted) == ([start + b"\0\xff"], {})


def test_archives_are_not_taken_for_text(read, save):
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "text")
    with tarfile.open(fileobj=(tarred := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    for path in save("a.zip", zipped.getvalue()), save("a.tar.gz", tarred.getvalue()):
        with pytest.raises(DataError, match="Unpack it"):
            read(path)


EDGES = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"


@given(st.randoms(use_true_random=True), st.text(max_size=40))
def test_utf8_is_judged_as_python_judges_it(rng, text):
    rows = [
        (b"a" * rng.randrange(55, 66) if rng.random() < 0.5 else text.encode())
        + bytes(rng.choices(EDGES, k=1) + rng.choices(EDGES[:8], k=rng.randrange(4)))
        for _ in range(200)
    ]
    data = np.frombuffer(b"".join(rows) + b"\x80" * PADDING, np.uint8)
    invalid = invalid_utf8(data, offsets_of(list(map(len, rows))))
    assert invalid.tolist() == [row.decode(errors="ignore").encode() != row for row in rows]


@pytest.mark.parametrize("start", [b"+/v8", b"\x84\x31\x95\x33"])
def test_the_marks_of_other_encodings_are_text(read, save, start):
    assert read(save("a.txt", start + b" a")).texts == [start + b" a"]


def test_a_fault_in_an_encoding_is_located(read, save):
    data = ("line\r\n" * 100_000).encode("utf-16") + b"\0\xd8a\0"
    with pytest.raises(DataError, match="line 100001: this is not utf-16"):
        read(save("a.txt", data))


def test_a_forgotten_separator_is_remarked_on(read, save, caplog):
    path = save("stories.txt", "a<|endoftext|>b<|endoftext|>")
    assert read(path, separator="<|endoftext|>").strings == ["a", "b"] and not caplog.text
    assert len(read(path).strings) == 1 and "use --separator" in caplog.text
