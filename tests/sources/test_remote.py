"""URLs, and reads that fail for a moment."""

import errno
import io
import os
import time
from email.utils import formatdate
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import tokenflow
from tests.sources.conftest import Files, rewrite_input
from tests.sources.samples import CODECS, FORMATS, SEPARATOR, documents
from tokenflow import DataError, TokenflowError, sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger, Part

pytestmark = pytest.mark.thorough

TEXTS = documents()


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
    with pytest.raises(TokenflowError, match=f"made before {url} changed"):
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


@pytest.mark.parametrize("path", ["1secret", None])
def test_an_older_manifest_is_matched_without_secrets(site, tmp_path, path):
    _, url = site
    encode(f"{url}?1", tmp_path)
    rewrite_input(tmp_path, path=path and signed(url, path))
    assert encode(f"{url}?1renewed", tmp_path) == ["one"]
    assert encode([f"{url}?1", f"{url}?2"], tmp_path, append=True) == ["one", "two"]
    assert "secret" not in (tmp_path / "manifest.json").read_text()
    tokenflow.verify(tmp_path, [f"{url}?2", f"{url}?1renewed"], quiet=True)


@pytest.fixture
def export(serve):
    """Files of one size and one date, which only `part` tells apart."""

    class Export(Files):
        def do_GET(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            self.send(f"part {query.get('part') or query['n']}".encode(), ETag='"same"')

    return f"{serve(Export)}/a.txt"


SIGNATURES = [
    "X-Amz-Date=2026010{0}T000000Z&X-Amz-Credential=hush&X-Amz-Signature=hush{0}",
    "sv=2024-11-04&se=2026-01-0{0}&sp=r&sig=hush{0}",
    "ex=65d903d{0}&request_id={0}&hm=hush0123456789abcdef{0}",
]


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_query_names_a_file_whatever_signs_it(export, tmp_path, caplog, signature):
    first, again = (f"{export}?part=1&{signature.format(day)}" for day in (1, 2))
    assert encode(first, tmp_path) == encode(again, tmp_path, append=True) == ["part 1"]
    second = f"{export}?{signature.format(3)}&part=2"
    assert encode(second, tmp_path, append=True) == ["part 1", "part 2"]
    assert "hush" not in caplog.text + (tmp_path / "manifest.json").read_text()


def test_any_plain_query_names_a_file(export, tmp_path, caplog):
    encode(f"{export}?n=1&x=y", tmp_path)
    assert encode(f"{export}?x=y&n=1", tmp_path, append=True) == ["part 1"]
    assert encode(f"{export}?n=2&x=y", tmp_path, append=True) == ["part 1", "part 2"]
    assert "If both queries name one file" in caplog.text


class Guarded(MemoryFileSystem):
    """Like FTP, it takes its password from the URL."""

    protocol = "guarded"

    def __init__(self, password=None, **options):
        if password != "hush":
            raise PermissionError("wrong password")
        super().__init__(**options)

    @classmethod
    def _strip_protocol(cls, path):
        return urlsplit(path).path.rstrip("/")

    @staticmethod
    def _get_kwargs_from_urls(path):
        return {"password": urlsplit(path).password}


@pytest.fixture
def guarded(tmp_path):
    fsspec.register_implementation("guarded", Guarded, clobber=True)
    for name in ("a.txt", "README.md"):
        Guarded("hush").pipe_file(f"/{tmp_path.name}/{name}", b"text")
    yield f"guarded://me:hush@host/{tmp_path.name}"
    Guarded("hush").rm(f"/{tmp_path.name}", recursive=True)


def test_no_scheme_s_password_is_repeated(guarded, cli, tmp_path):
    def printed(status, *inputs):
        result = cli("encode", *inputs, "-t", "byte", "-o", tmp_path)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    seen = printed(0, guarded) + printed(1, f"{guarded}/none") + printed(1, f"{guarded}/*.none")
    assert "hush" not in seen + (tmp_path / "manifest.json").read_text()
    rewrite_input(tmp_path, name=f"{guarded}/a.txt", path=f"{guarded}/a.txt")
    Guarded("hush").pipe_file(f"/{tmp_path.name}/b.txt", b"more")
    assert "hush" not in printed(0, guarded, "--append") + (tmp_path / "manifest.json").read_text()
    assert tokenflow.verify(tmp_path, guarded, quiet=True).documents == 2


@pytest.mark.parametrize("command", [["encode", "-t", "byte"], ["count"]])
def test_an_untested_scheme_is_refused_as_an_output(cli, save, command):
    class Other(MemoryFileSystem):
        protocol = "other"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("other://"))

    fsspec.register_implementation("other", Other, clobber=True)
    result = cli(*command, save("a.txt", "text"), "-o", f"other://{command[0]}/out.parquet")
    assert result.returncode == 2
    assert "Cannot write safely to other://" in result.stderr
    assert not [path for path in Other.store if "out.parquet" in path]


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, lambda: {"Retry_After": 1}),
        (503, lambda: {"Retry_After": formatdate(time.time() + 2, usegmt=True)}),
        (429, lambda: {"RateLimit": '"resolvers";r=0;t=0'}),
    ],
)
def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(serve, status, headers):
    times = []

    class Busy(Files):
        def do_GET(self):
            times.append(time.monotonic())
            self.send(b"", status, **headers()) if len(times) == 1 else self.send(b"ab")

    assert tokenflow.count(f"{serve(Busy)}/a.txt", quiet=True).to_dict() == {"ab": 1}
    assert times[1] - times[0] >= 1


def test_a_wait_of_hours_is_left_to_the_user_and_is_no_fault_of_the_data(serve):
    class Closed(Files):
        def do_GET(self):
            self.send(b"", 429, Retry_After=7200)

    with pytest.raises(TokenflowError, match=r"429.*later to resume") as caught:
        tokenflow.count(f"{serve(Closed)}/a.txt", quiet=True)
    assert not isinstance(caught.value, DataError)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_local_file_replaced_at_the_same_size_stops_the_job(save, tmp_path, in_place):
    path = save("a.txt", "old")
    os.utime(path, (0, 0))

    def later_input():
        """It is staged after the file is listed, and before that is read."""
        path.write_text("new") if in_place else save("draft", "new").replace(path)
        yield "text"

    with pytest.raises(DataError, match=r"a\.txt has changed"):
        encode([path, later_input()], tmp_path / "out")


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
