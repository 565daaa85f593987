import pytest

import tokenflow
from tests.shards.chats import TEMPLATE
from tests.shards.corpus import TOKENIZER, some_texts, write_jsonl


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Make a few kilobytes take the paths that terabytes take."""
    monkeypatch.setattr("tokenflow.transforms.read.TASK_BYTES", 8000)
    monkeypatch.setattr("tokenflow.shards.pieces._BLOCK", 1000)
    monkeypatch.setattr("tokenflow.shards.formats.rows.GROUP_TOKENS", 700)
    monkeypatch.setattr("tokenflow.shards.packing.BLOCK_TOKENS", 8000)
    monkeypatch.setattr("tokenflow.shards.shuffle.BLOCK_TOKENS", 5000)
    monkeypatch.setattr("tokenflow.shards.shuffle.MAX_PILES", 3)


@pytest.fixture
def texts():
    return some_texts(400)


@pytest.fixture
def corpus(tmp_path, texts):
    """A file that is cut into several Parts, between two small ones."""
    for name, own in {"a": texts[:10], "b": texts[10:390], "c": texts[390:]}.items():
        write_jsonl(tmp_path / "corpus" / f"{name}.jsonl", own)
    return tmp_path / "corpus"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def encode(corpus, out):
    def run(inputs=corpus, tokenizer=TOKENIZER, output=out, **settings):
        return tokenflow.encode(inputs, tokenizer, output, **{"workers": 2} | settings)

    return run


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    TOKENIZER.save(folder)
    return folder


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    (path := tmp_path_factory.mktemp("template") / "plain.jinja").write_text(TEMPLATE)
    return path
