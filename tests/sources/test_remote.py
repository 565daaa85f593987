"""URLs, the Hugging Face Hub, and reads that fail for a moment."""

import errno
import hashlib
import io
import json
import os
import subprocess
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from itertools import count
from urllib.parse import unquote, urlsplit

import pytest
import xxhash

import tokenflow
from tests.sources.samples import CODECS, FORMATS, SEPARATOR, documents, jsonl
from tokenflow import DataError, TokenflowError, sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger, Part

TEXTS = documents()


class Files(BaseHTTPRequestHandler):
    ranges = True

    def send(self, data, status=200, cut=False, **headers):
        headers["ETag"] = f'"{hashlib.sha1(data).hexdigest()}"'
        if self.ranges and status == 200 and "Range" in self.headers:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            first, last = int(first), min(int(last or len(data)), len(data) - 1)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            status, data = 206, data[first : last + 1]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(b"" if self.command == "HEAD" else data[: len(data) // (1 + cut)])

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.jsonl.gz", "a.parquet"])
@pytest.mark.parametrize("with_ranges", [True, False])
def test_a_url_is_read_in_spite_of_errors_and_broken_connections(read, serve, name, with_ranges):
    data, requests = FORMATS[name.removesuffix(".gz")](TEXTS), count()
    data = CODECS["gz"](data) if name.endswith("gz") else data

    class Flaky(Files):
        ranges = with_ranges

        def do_GET(self):
            turn = next(requests) % 3
            self.send(b"", 503) if turn == 0 else self.send(data, cut=turn == 1)

    url = f"{serve(Flaky)}/{name}"
    result = read(f"{url}?signature=secret", 5000, separator=SEPARATOR)
    assert result.strings == TEXTS
    assert result.corpus.files[0].name == url


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (403, 1), (500, 4), (429, 10)])
def test_a_lasting_failure_is_reported(read, serve, status, tries):
    requests = count()

    class Failing(Files):
        def do_GET(self):
            next(requests)
            self.send(b"an error page", status)

    with pytest.raises(TokenflowError, match=rf"a\.txt: the server answered {status}") as caught:
        read(f"{serve(Failing)}/a.txt")
    assert isinstance(caught.value, DataError) == (tries == 1)
    assert next(requests) == tries


def test_a_url_that_changes_while_it_is_read_is_refused(read, serve):
    versions = count()

    class Changing(Files):
        def do_GET(self):
            self.send(b"version %d" % next(versions))

    with pytest.raises(DataError, match="has changed"):
        read(f"{serve(Changing)}/a.txt")


@pytest.fixture
def site(serve):
    """A server whose files are named by the start of their query, and its address."""

    class Site(Files):
        pages = {"": b"plain", "1": b"one", "2": b"two"}  # noqa: RUF012

        def do_GET(self):
            self.send(self.pages[urlsplit(self.path).query[:1]])

    return Site, f"{serve(Site)}/a.txt"


def signed(url, query):
    return f"{url.replace('://', '://me:secret@')}?{query}"


def encode(inputs, output, **settings):
    tokenflow.encode(inputs, "byte", output, quiet=True, **settings)
    shards = tokenflow.open_shards(output)
    return [shards.tokenizer.decode(ids, skip_special=True) for ids in shards]


@pytest.mark.parametrize("with_ranges", [True, False])
def test_urls_that_differ_only_in_their_queries(site, tmp_path, caplog, with_ranges):
    server, url = site
    server.ranges = with_ranges
    assert encode(signed(url, "1secret"), tmp_path) == ["one"]
    with pytest.raises(TokenflowError, match=f"made without {url}\\."):
        encode(signed(url, "2secret"), tmp_path)
    both = [signed(url, "1secret-renewed"), signed(url, "2secret")]
    assert encode(both, tmp_path, append=True) == encode(both, tmp_path) == ["one", "two"]
    tokenflow.verify(tmp_path, both[::-1], quiet=True)
    assert "more than once" not in caplog.text
    assert "secret" not in caplog.text + (tmp_path / "manifest.json").read_text()


def test_a_url_without_a_query_is_known_by_its_path(site, tmp_path):
    _, url = site
    assert encode(url.replace("://", "://me:secret@"), tmp_path) == ["plain"]
    assert tokenflow.Manifest.load(tmp_path).inputs[0].path == url


@pytest.mark.parametrize("with_ranges", [True, False])
@pytest.mark.parametrize("query", ["", "?1"])
def test_a_changed_url_is_never_appended(site, tmp_path, query, with_ranges):
    server, url = site
    server.ranges, urls = with_ranges, [url + query, f"{url}?2"]
    encode(urls, tmp_path)
    before = (tmp_path / "manifest.json").read_bytes()
    server.pages[query[1:]] = b"other"
    for inputs in (urls, urls[:1]):
        with pytest.raises(TokenflowError, match="has changed since"):
            encode(inputs, tmp_path, append=True)
    assert (tmp_path / "manifest.json").read_bytes() == before


def test_a_changed_url_does_not_hide_behind_its_twin(site, tmp_path):
    server, url = site
    server.pages["2"], urls = b"one", [f"{url}?1", f"{url}?2"]
    assert encode(urls, tmp_path) == ["one", "one"]
    server.pages["2"] = b"two"
    with pytest.raises(TokenflowError, match="has changed since"):
        encode(urls, tmp_path, append=True)


def test_another_query_is_appended_only_beside_the_old_one(site, tmp_path):
    _, url = site
    encode(f"{url}?1", tmp_path)
    assert encode(f"{url}?1renewed", tmp_path, append=True) == ["one"]
    with pytest.raises(TokenflowError, match=r"has changed since.*name the old URL beside it"):
        encode(f"{url}?2", tmp_path, append=True)
    assert encode([f"{url}?2", f"{url}?1renewed"], tmp_path, append=True) == ["one", "two"]


def test_a_manifest_that_holds_secrets_is_matched_without_them(site, tmp_path):
    _, url = site
    encode(f"{url}?1", tmp_path)
    content = json.loads((path := tmp_path / "manifest.json").read_text())
    content["inputs"][0]["path"] = signed(url, "1secret")
    del content["checksum"]
    content["checksum"] = xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())
    path.write_text(json.dumps(content))
    assert encode(f"{url}?1renewed", tmp_path) == ["one"]
    assert encode([f"{url}?1", f"{url}?2"], tmp_path, append=True) == ["one", "two"]
    assert "secret" not in path.read_text()


def test_counts_behind_a_url(site, tmp_path):
    server, url = site
    server.pages["1"] = b"text_chunk,count\nab,3\ngpt4,0\n"
    url = signed(url.replace(".txt", ".csv"), "1secret")
    assert tokenflow.count(url, quiet=True).to_dict() == {"ab": 3}
    with pytest.raises(TokenflowError, match="holds counts") as caught:
        encode(url, tmp_path)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("mark", "/?#")
def test_a_password_that_breaks_its_url_is_not_repeated(read, mark):
    with pytest.raises(DataError, match="not a valid URL") as caught:
        read(f"http://me:secret{mark}1@127.0.0.1/a.txt")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("name", FORMATS)
def test_a_disk_that_fails_now_and_then(read, save, monkeypatch, name):
    path, reads = save(name, FORMATS[name](TEXTS)), count()

    class Flaky(io.FileIO):
        def readinto(self, buffer):
            size = super().readinto(memoryview(buffer)[:500])
            if next(reads) % 2:
                raise OSError(errno.EIO, "Input/output error")
            return size

        read = io.RawIOBase.read

    monkeypatch.setattr("tokenflow.storage.open_binary", Flaky)
    assert read(path, 4000, separator=SEPARATOR).strings == TEXTS


def test_a_file_that_changes_or_vanishes_is_an_error(save, tmp_path):
    path = save("a.txt", "a\nb\n")
    (file,) = sources.find(path, Reading(), str(tmp_path)).files
    for change, message in (
        (lambda: path.write_text("a\n"), "has changed"),
        (path.unlink, "No such"),
    ):
        change()
        with pytest.raises(DataError, match=message):
            list(sources.read(Part(file, 0, file.size), Reading(), Ledger()))


COMMIT = "c0ffee" + "0" * 34
CARD = """---
configs:
- config_name: en
  data_files:
  - {split: train, path: en/train-*}
  - {split: test, path: en/test-*}
- config_name: fr
  data_files:
  - {split: all, path: fr/*}
---
"""
REPOSITORY = {
    "README.md": CARD.encode(),
    "en/train-0.parquet": FORMATS["a.parquet"](TEXTS[:30]),
    "en/train-1.parquet": FORMATS["a.parquet"](TEXTS[30:]),
    "en/test-0.parquet": FORMATS["a.parquet"](["held out"]),
    "fr/a.jsonl.gz": CODECS["gz"](jsonl(["bonjour"])),
}


class Hub(Files):
    """As much of the Hub's protocol as its client needs to read one dataset."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        api, resolve = "/api/datasets/owner/name", "/datasets/owner/name/resolve/"
        if path.startswith(resolve):
            data = REPOSITORY.get(path.removeprefix(resolve).partition("/")[2])
            error = {} if data else {"X_Error_Code": "EntryNotFound"}
            self.send(data or b"", 200 if data else 404, X_Repo_Commit=COMMIT, **error)
        elif path.startswith(f"{api}/tree/"):
            folder = path.removeprefix(f"{api}/tree/").partition("/")[2]
            deep = "recursive=true" in self.path.lower()
            self.reply(
                entry
                for name, entry in self.entries().items()
                if name.rpartition("/")[0] == folder or (deep and not folder)
            )
        elif path.startswith(f"{api}/paths-info/"):
            asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.reply(e for name, e in self.entries().items() if f"={name}&" in f"{asked}&")
        elif path.startswith(api):
            files = [{"rfilename": name} for name in REPOSITORY]
            self.send(json.dumps({"id": "owner/name", "sha": COMMIT, "siblings": files}).encode())
        else:
            self.send(b"", 404, X_Error_Code="RepoNotFound")

    do_HEAD = do_POST = do_GET

    def entries(self):
        folders = {name: {"type": "directory", "path": name, "oid": name} for name in ("en", "fr")}
        return folders | {
            name: {
                "type": "file",
                "path": name,
                "size": len(data),
                "oid": hashlib.sha1(data).hexdigest(),
            }
            for name, data in REPOSITORY.items()
        }

    def reply(self, entries):
        self.send(json.dumps(list(entries)).encode())


READ_EACH = """
import json, sys
from tokenflow import TokenflowError, sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger

for location in sys.argv[2:]:
    try:
        files = sources.find(location, Reading(), sys.argv[1]).files
        parts = [part for task in sources.plan(files, 9000) for part in task]
        batches = [batch for part in parts for batch in sources.read(part, Reading(), Ledger())]
        print(json.dumps([text.decode() for batch in batches for text in batch.texts.to_bytes()]))
    except TokenflowError as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.slow
def test_the_hub(serve, tmp_path):
    # The Hub's client reads its address once, when it is imported.
    address = serve(Hub)
    environment = os.environ | {
        "HF_ENDPOINT": address,
        "HF_HOME": str(tmp_path),
        "HF_HUB_OFFLINE": "0",
    }
    endings = ["?config=en", "?config=en&split=test", "@main?config=fr", "/en/train-*.parquet"]
    endings += ["", "?config=en&split=dev"]
    locations = [f"hf://datasets/owner/name{ending}" for ending in endings]
    locations.append("hf://datasets/nobody/nothing")
    command = [sys.executable, "-c", READ_EACH, tmp_path, *locations]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    *texts, no_config, no_split, no_dataset = map(json.loads, run.stdout.splitlines())
    assert texts == [TEXTS, ["held out"], ["bonjour"], TEXTS]
    assert "'en', 'fr'" in no_config and "?config=" in no_config
    assert "it has train, test" in no_split
    assert "nobody/nothing" in no_dataset
