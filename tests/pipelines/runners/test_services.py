"""What Cloud Storage and S3 do by their manuals, and their emulators do not."""

import gzip
import json
import random
import tracemalloc
from urllib.parse import parse_qs, urlsplit

import pytest
from fsspec.asyn import sync_wrapper

import tokenflow
from tests.pipelines.runners.conftest import need
from tests.sources.conftest import Files, serving
from tokenflow import DataError, storage

pytestmark = pytest.mark.cloud

LINES = [f"line {number}" for number in range(5000)]


def encode(inputs, output):
    tokenflow.encode(inputs, "byte", output, separator="\n", quiet=True)
    shards = tokenflow.open_shards(output)
    return [shards.tokenizer.decode(ids, skip_special=True) for ids in shards]


@pytest.fixture
def google(monkeypatch):
    """The JSON API, for one object with generations and decompressive transcoding."""
    need("gcsfs")

    class Google(Files):
        data, facts, generation, is_replaced_on_download = b"", {}, 1, False

        def do_GET(self):
            url = urlsplit(self.path)
            if url.path.startswith("/download/"):
                return self.download(parse_qs(url.query).get("generation"))
            facts = {"kind": "storage#object", "bucket": "bucket", "name": "a.txt", **self.facts}
            facts |= {"size": str(len(self.data)), "generation": str(self.generation)}
            listing = {"kind": "storage#objects", "items": [facts]}
            self.send(json.dumps(facts if url.path.endswith("a.txt") else listing).encode())

        def download(self, wanted):
            if self.is_replaced_on_download:
                Google.data, Google.generation = self.data.upper(), 2
            if wanted and wanted != [str(self.generation)]:
                self.send(b"", 404)
            elif not self.facts:
                self.send(self.data)
            elif "gzip" in self.headers.get("Accept-Encoding", ""):
                self.send(self.data, Content_Encoding="gzip")
            else:
                self.ranges = False
                self.send(gzip.decompress(self.data))

    with serving(Google) as address:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", address)
        monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
        yield Google


@pytest.mark.parametrize("sends_ranges", [True, False])
def test_an_object_with_content_encoding_is_read_whole(google, tmp_path, sends_ranges):
    google.data = gzip.compress("\n".join(LINES).encode())
    google.facts, google.ranges = {"contentEncoding": "gzip"}, sends_ranges
    assert encode("gs://bucket/a.txt", tmp_path) == LINES


def test_a_generation_that_goes_while_it_is_read_stops_the_job(google, tmp_path):
    google.data, google.is_replaced_on_download = "\n".join(LINES).encode(), True
    with pytest.raises(DataError, match=r"a\.txt has changed"):
        encode("gs://bucket/a.txt", tmp_path)


def test_an_object_replaced_after_it_was_listed_stops_the_job(bucket, tmp_path):
    storage.write(f"{bucket}/a.txt", b"old")

    def later_input():
        storage.write(f"{bucket}/a.txt", b"new")
        yield "text"

    with pytest.raises(DataError, match=r"a\.txt has changed"):
        encode([f"{bucket}/a.txt", later_input()], tmp_path)


def test_cloud_storage_is_reached_without_grpc_which_hangs_after_a_fork(google):
    from gcsfs.core import GCSFileSystem

    assert type(storage.filesystem("gs://bucket")) is GCSFileSystem


@pytest.fixture
def amazon(s3, monkeypatch):
    """In place of requests, which would take minutes: S3's limits, for bytes that go nowhere."""
    calls = []

    async def call(self, method, *_, **arguments):
        calls.append((method, arguments.get("CopySourceRange")))
        if arguments.get("PartNumber", 0) > call.most_parts:
            raise PermissionError("Part number must be an integer between 1 and 10000, inclusive")
        tag = {"ETag": "tag"}
        return {"ContentLength": call.size, "UploadId": "id", "CopyPartResult": tag, **tag}

    monkeypatch.setattr("s3fs.S3FileSystem._call_s3", call)
    monkeypatch.setattr("s3fs.S3FileSystem.call_s3", sync_wrapper(call))
    call.calls, call.most_parts, call.size = calls, 10_000, 0
    return call


def test_a_huge_object_is_moved_within_the_limit_on_parts(amazon):
    amazon.size = size = 1400 * 10**9
    storage.move("s3://bucket/work/piece", "s3://bucket/train.bin")
    spans = sorted(tuple(map(int, span[6:].split("-"))) for _, span in amazon.calls if span)
    assert [first for first, _ in spans] + [size] == [0] + [last + 1 for _, last in spans]


def test_a_failed_move_leaves_no_parts_to_pay_for(amazon):
    amazon.size, amazon.most_parts = 6 * 10**9, 3
    with pytest.raises(OSError, match="Part number"):
        storage.move("s3://bucket/work/piece", "s3://bucket/train.bin")
    methods = [method for method, _ in amazon.calls]
    assert "abort_multipart_upload" in methods and "delete_object" not in methods


def test_a_copy_in_parts_keeps_every_byte(s3, monkeypatch):
    monkeypatch.setattr("tokenflow.storage.buckets._S3_COPY_BYTES", 5 << 20)
    storage.write(f"{s3}/parts/old", data := random.Random(1).randbytes(6 << 20))
    storage.move(f"{s3}/parts/old", f"{s3}/parts/new")
    assert storage.names_in(f"{s3}/parts") == ["new"] and storage.read(f"{s3}/parts/new") == data


def test_an_upload_holds_little_of_its_file(amazon):
    storage.write("s3://bucket/first", b"")
    tracemalloc.start()
    try:
        with storage.creating("s3://bucket/large") as draft, draft.open("wb") as file:
            file.truncate(300 << 20)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()
