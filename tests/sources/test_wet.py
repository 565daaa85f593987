"""Common Crawl's WET files."""

import gzip

import pytest

import tokenflow
from tests.sources.samples import CODECS, documents, warc, wet, wet_records
from tokenflow import DataError

PAGES = ["Première page\nligne", "It quotes\r\n\r\nWARC/1.0\r\nContent-Length: 3\r\n\r\n", "東京"]


def crawled(texts):
    return b"".join(map(gzip.compress, wet_records(texts)))  # a stream for each record


def test_each_page_is_a_document_with_its_uri_as_id(encoded, save, tmp_path):
    path = save("x.warc.wet.gz", crawled(PAGES))
    assert encoded(path, tmp_path / "out") == PAGES
    shards = tokenflow.open_shards(tmp_path / "out")
    assert [shards.origin(i).id for i in range(3)] == [f"https://example.org/{i}" for i in range(3)]
    assert tokenflow.verify(tmp_path / "out", path).records == 3


@pytest.mark.parametrize("name", ["a.wet", "A.WARC.WET", "a.warc", "no-extension", "a.wet.zst"])
def test_any_name_and_any_batch_size(read, save, monkeypatch, name):
    monkeypatch.setattr("tokenflow.sources.formats.wet.BATCH_BYTES", 2000)
    data = wet([*documents(), ""])
    result = read(save(name, CODECS["zst"](data) if "zst" in name else data), 500)
    assert (result.strings, result.ledger.skipped["empty"]) == (documents(), 1)


def test_headers_are_columns(read, save):
    path = save("a.wet", warc("conversion", b"a", Target_URI="<http://a>", Record_ID="<x>\r\n y"))
    assert read(path, id_column="url").labels == ["http://a"]
    assert read(path, id_column="warc-record-id").labels == ["<x> y"]
    with pytest.raises(DataError, match="no column 'title'"):
        read(path, id_column="title")
    with pytest.raises(DataError, match="no column 'body'"):
        read(path, text_column="body")


def test_pages_are_chosen_by_their_headers(encoded, save):
    path = save("a.wet", wet(PAGES))
    assert encoded(path, where="url = 'https://example.org/2'") == PAGES[2:]


def test_a_crawls_folder_is_its_wet_files(read, save, tmp_path):
    page = gzip.compress(warc("response", b"HTTP/1.1 200 OK\r\n\r\n<html>"))
    save("segments/1/wet/x.warc.wet.gz", crawled(PAGES))
    others = [save("segments/1/warc/x.warc.gz", page), save("segments/1/wat/x.warc.wat.gz", page)]
    paths = save("wet.paths.gz", gzip.compress(b"crawl-data/CC-MAIN-2024-10/x.warc.wet.gz\n"))
    assert read(tmp_path).strings == PAGES
    for path in *others, paths:
        with pytest.raises(DataError, match="WET files"):
            read(path)


def test_a_file_cut_within_a_record_is_refused(read, save):
    first, last = wet(["one"]), warc("conversion", b"two")
    for size in range(1, len(last) - 4, 7):
        with pytest.raises(DataError, match=r"a\.wet.*record 3"):
            read(save("a.wet", first + last[:size]))


@pytest.mark.parametrize(("old", "new"), [(b"\nligne", b"\r\nligne"), ("è".encode(), b"\xe8")])
def test_a_file_whose_lengths_no_longer_hold_is_refused(read, save, old, new):
    with pytest.raises(DataError, match="line ends or encoding were changed"):
        read(save("a.wet", wet(PAGES).replace(old, new)))
