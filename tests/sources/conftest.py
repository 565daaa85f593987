import hashlib
import json
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import xxhash

import tokenflow
from tests.shards.corpus import TOKENIZER
from tokenflow import sources
from tokenflow.settings import Reading
from tokenflow.sources.part import Ledger


@dataclass
class Result:
    corpus: sources.Corpus
    ledger: Ledger = field(default_factory=Ledger)
    texts: list = field(default_factory=list)
    rows: list = field(default_factory=list)
    labels: list = field(default_factory=list)

    @property
    def strings(self):
        return [text.decode() for text in self.texts]


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read inputs as a job does, checking on the way that everything is accounted for."""
    scratch = str(tmp_path_factory.mktemp("scratch"))

    def run(inputs, task_bytes=1 << 25, output=None, **settings):
        corpus = sources.find(inputs, Reading.parse(settings), scratch, output)
        result, progress, before = Result(corpus), [], 0
        columns = [settings["id_column"]] if "id_column" in settings else []
        for part in (part for task in sources.plan(corpus.files, task_bytes) for part in task):
            ledger, before = Ledger(), before if part.start else 0
            for batch in sources.read(part, corpus.reading, ledger, columns, progress.append, True):
                result.texts += batch.texts.to_bytes()
                result.rows += (batch.rows + before).tolist()
                result.labels += [v for name in columns for v in batch.columns[name].to_pylist()]
            result.ledger, before = result.ledger + ledger, before + ledger.records
        ledger = result.ledger
        sources.account(ledger, corpus.reading)
        assert ledger.records == ledger.documents + ledger.skipped.total()
        assert (ledger.documents, ledger.text_bytes) == (
            len(result.texts),
            sum(map(len, result.texts)),
        )
        assert sum(progress) == corpus.size and min(progress, default=0) >= 0
        assert all(result.texts)
        return result

    return run


@pytest.fixture
def encoded(tmp_path_factory):
    """Encode inputs, and return the documents that the shards hold."""

    def run(inputs, output=None, **settings):
        output = output or tmp_path_factory.mktemp("shards")
        tokenflow.encode(inputs, TOKENIZER, output, workers=1, **settings)
        return [bytes(ids[:-1].tolist()).decode() for ids in tokenflow.open_shards(output)]

    return run


@pytest.fixture
def save(tmp_path):
    def write(name, data):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return write


@pytest.fixture
def small_batches(monkeypatch):
    """Make small files cross many batch boundaries."""
    for module in ("helpers.blocks", "helpers.columns", "delimited", "parquet"):
        monkeypatch.setattr(f"tokenflow.sources.formats.{module}.BATCH_BYTES", 300)
    monkeypatch.setattr("tokenflow.sources.memory.BATCH_BYTES", 300)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("tokenflow.storage.faults.RETRY_SECONDS", (0, 0, 0))


class Files(BaseHTTPRequestHandler):
    ranges = True

    def send(self, data, status=200, cut=False, **headers):
        headers.setdefault("ETag", f'"{hashlib.sha1(data).hexdigest()}"')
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


@contextmanager
def serving(handler):
    """Run a loopback server with the given handler, and yield its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda handler: servers.enter_context(serving(handler))


def rewrite_input(folder, **fields):
    """Make a manifest's first input look as an older release wrote it."""
    content = json.loads((path := folder / "manifest.json").read_text())
    content["inputs"][0] |= fields
    del content["checksum"]
    content["checksum"] = xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())
    path.write_text(json.dumps(content))
