"""The Hugging Face Hub, with its real client and a mock that has commits."""

import hashlib
import io
import json
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenflow
from tests.sources.conftest import Files, rewrite_input, serving
from tests.sources.samples import CODECS, FORMATS, documents, jsonl
from tokenflow import DataError, TokenflowError

pytestmark = pytest.mark.slow

TEXTS = documents()
DATASET = "hf://datasets/owner/name"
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
    """As much of the Hub's protocol as its client needs. It is also the proxy for all hosts."""

    commits = {}  # noqa: RUF012
    asked = []  # noqa: RUF012
    before_download = busy_for = None

    @classmethod
    def commit(cls, changes):
        cls.main = hashlib.sha1(b"%d" % len(cls.commits)).hexdigest()
        cls.commits[cls.main] = REPOSITORY | changes
        return cls.main

    def do_GET(self):
        url = urlsplit(self.path)
        self.asked.append(self.path)
        path = unquote(url.path)
        api, resolve = "/api/datasets/owner/name", "/datasets/owner/name/resolve/"
        if self.path.startswith(Hub.storage):
            commit, _, name = path[1:].partition("/")
            is_valid = "Authorization" not in self.headers and url.query == Hub.signature
            self.send(self.commits[commit][name]) if is_valid else self.send(b"", 403)
        elif url.hostname != "127.0.0.1":
            self.send(b"", 502)
        elif path.startswith(resolve):
            self.download(path.removeprefix(resolve))
        elif path.startswith(api) and Hub.busy_for and Hub.busy_for in path:
            Hub.busy_for = None
            self.send(b"", 429, RateLimit='"api";r=0;t=0')
        elif path.startswith(api):
            kind, _, rest = path.removeprefix(f"{api}/").partition("/")
            self.send(json.dumps(self.describe(kind, *self.locate(rest))).encode())
        else:
            self.send(b"", 404, X_Error_Code="RepoNotFound")

    do_HEAD = do_POST = do_GET

    def locate(self, rest):
        revision, _, name = rest.partition("/")
        return revision if revision in self.commits else self.main, name

    def download(self, rest):
        if rest.endswith(".parquet") and Hub.before_download and Hub.before_download(self):
            return
        commit, name = self.locate(rest)
        if name not in self.commits[commit]:
            self.send(b"", 404, X_Repo_Commit=commit, X_Error_Code="EntryNotFound")
        elif name.endswith(".parquet"):  # large files lie elsewhere, behind a signed address
            stored = f"{Hub.storage}{commit}/{quote(name)}?{Hub.signature}"
            self.send(b"", 302, X_Repo_Commit=commit, Location=stored)
        else:
            self.send(self.commits[commit][name], X_Repo_Commit=commit)

    def describe(self, kind, commit, folder):
        files = self.commits[commit]
        entries = [{"type": "directory", "path": name, "oid": name} for name in ("en", "fr")] + [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in files.items()
        ]
        if kind == "tree":
            deep = "recursive=true" in self.path.lower() and not folder
            return [e for e in entries if deep or e["path"].rpartition("/")[0] == folder]
        if kind == "paths-info":
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            return [entry for entry in entries if entry["path"] in form["paths"]]
        return {"id": "owner/name", "sha": commit, "siblings": [{"rfilename": n} for n in files]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A process of its own, since the Hub's client reads its address when it is imported."""
    with serving(Hub) as address, serving(Hub) as other, pytest.MonkeyPatch.context() as patch:
        Hub.storage = f"{other}/"
        for name, value in {
            "HF_ENDPOINT": address,
            "HF_HOME": str(tmp_path_factory.mktemp("hub")),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0",
            "HF_TOKEN": "hf_dummy",
            **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), address),
            **dict.fromkeys(("no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY"), ""),
        }.items():
            patch.setenv(name, value)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield lambda *call, **settings: process.submit(*call, quiet=True, **settings).result()


@pytest.fixture
def encode(client, tmp_path):
    Hub.commit({})
    Hub.before_download, Hub.signature = None, "Signature=1"
    Hub.asked.clear()

    def run(ending, **settings):
        client(tokenflow.encode, DATASET + ending, "byte", tmp_path, **settings)
        shards = tokenflow.open_shards(tmp_path)
        return [shards.tokenizer.decode(ids, skip_special=True) for ids in shards]

    return run


def test_configs_splits_and_globs(encode, client):
    for ending, texts in {
        "?config=en": TEXTS,
        "?config=en&split=test": ["held out"],
        "@main?config=fr": ["bonjour"],
        "/en/train-*.parquet": TEXTS,
    }.items():
        assert encode(ending, overwrite=True) == texts
    with pytest.raises(DataError, match=r"'en', 'fr'.*\?config="):
        encode("")
    with pytest.raises(DataError, match="it has train, test"):
        encode("?config=en&split=dev")
    for location in "nobody/nothing", "nobody/nothing/a.txt", "nobody/nothing/*.txt":
        with pytest.raises(DataError, match="nobody/nothing"):
            client(tokenflow.count, f"hf://datasets/{location}")
    hosts = {urlsplit(url).hostname for url in Hub.asked}
    assert hosts <= {"127.0.0.1", "datasets-server.127.0.0.1"}


@pytest.mark.parametrize("ending", ["?config=en", "/en/train-*", "@{}/en/train-*"])
def test_a_new_commit_adds_only_new_files(encode, client, tmp_path, ending):
    first = Hub.main
    assert encode(ending.format(first)) == TEXTS
    edited = Hub.commit({"README.md": f"{CARD}Edited.".encode()})
    assert encode(ending.format(edited), append=True) == TEXTS
    assert first not in (tmp_path / "manifest.json").read_text()

    rewrite_input(tmp_path, path=f"{DATASET}@{first}/en/train-0.parquet")
    more = {"en/train-00.parquet": FORMATS["a.parquet"](["more"])}
    ending_now = ending.format(Hub.commit(more))
    assert encode(ending_now, append=True) == [*TEXTS, "more"]
    client(tokenflow.verify, tmp_path, DATASET + ending_now)

    changed = Hub.commit(more | {"en/train-1.parquet": FORMATS["a.parquet"](["other"])})
    with pytest.raises(TokenflowError, match=f"^{DATASET}/en/train-1.parquet has changed"):
        encode(ending.format(changed), append=True)


@pytest.mark.parametrize("ending", ["/en/train-*", "/en/train-0.parquet"])
def test_a_commit_during_the_job_is_not_mixed_in(encode, ending):
    def push(request):
        Hub.commit({"en/train-0.parquet": FORMATS["a.parquet"]([t[::-1] for t in TEXTS[:30]])})

    Hub.before_download = push
    assert encode(ending) == (TEXTS if "*" in ending else TEXTS[:30])


def test_the_rate_limit_is_waited_out_and_an_expired_address_renewed(encode):
    refusals = [{"RateLimit": '"resolvers";r=0;t=0'}]

    def limit(request):
        assert request.headers["Authorization"] == "Bearer hf_dummy"
        if refusals:
            request.send(b"", 429, **refusals.pop())
            return True
        return False

    Hub.before_download = limit
    assert encode("/en/train-*") == TEXTS
    Hub.signature = "Signature=2"
    assert encode("/en/train-*", overwrite=True) == TEXTS


@pytest.mark.parametrize("ending", ["?config=en", "/en/train-*"])
@pytest.mark.parametrize("request_", ["/name", "/tree/"])
def test_a_busy_hub_is_asked_again_for_its_listing(encode, ending, request_):
    Hub.busy_for = request_
    assert encode(ending) == TEXTS and not Hub.busy_for


def test_a_large_file_takes_one_request_of_the_hub_and_few_of_its_storage(encode, client, tmp_path):
    chance, file = random.Random(1), io.BytesIO()
    columns = {name: [chance.randbytes(5000).hex() for _ in range(1200)] for name in ("id", "text")}
    pq.write_table(pa.table(columns), file, 600, compression=None, write_batch_size=16)
    Hub.commit({"en/big.parquet": file.getvalue()})
    assert encode("/en/big.parquet", id_column="id", workers=1) == columns["text"]
    downloads = [url for url in Hub.asked if "big.parquet" in url]
    assert sum("/resolve/" in url for url in downloads) == 1
    assert len(downloads) < 20
