"""Finding a tokenizer, and the formats other than tokenizer.json."""

import argparse
import base64
import hashlib
import json
import random
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from tests.interchange.samples import (
    EOT,
    by_hand,
    ours,
    sentencepiece_model,
    texts,
    tiktoken_of,
    trained,
    written,
)
from tokenflow.chunks.split import split
from tokenflow.cli.tokenizers import add_tokenizer_options, load_tokenizers
from tokenflow.errors import DataError, UsageError
from tokenflow.interchange import hub, loading
from tokenflow.ragged import Ragged
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary.tokens import BYTES

FIXTURES = Path(__file__).parent.parent / "fixtures"


def write_ranks(path, tokens):
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
    path.write_bytes(b"".join(lines))
    return path


@pytest.mark.parametrize("seed", range(30))
def test_any_ranks_encode_as_in_tiktoken(seed, tmp_path):
    """Even those that no trainer would make: a token may rank before its parts, or have none."""
    rng = random.Random(seed)

    def words(count, longest):
        return ["".join(rng.choices("aabc", k=rng.randint(2, longest))) for _ in range(count)]

    tokens = [*BYTES, *dict.fromkeys(map(str.encode, words(60, 5)))]
    rng.shuffle(tokens)
    path = write_ranks(tmp_path / "tokenizer.model", tokens)
    peer, documents = tiktoken_of(path, pat_str=".+", special_tokens={}), words(300, 14)
    tokenizer = Tokenizer.load(path, pattern="none")
    assert ours(tokenizer, documents) == list(map(peer.encode, documents))


def test_ranks_need_a_pattern_which_other_tokenizers_refuse(tmp_path):
    path = write_ranks(tmp_path / "r.tiktoken", BYTES)
    with pytest.raises(UsageError, match="--pattern"):
        Tokenizer.load(path)
    trained().save(tmp_path)
    with pytest.raises(UsageError, match="pattern of its own"):
        Tokenizer.load(tmp_path, pattern="o200k")

    parser = argparse.ArgumentParser()
    add_tokenizer_options(parser)
    args = parser.parse_args(["--pattern", "o200k", "--special-token", "<a>"])
    ranks, own = load_tokenizers([str(path), str(tmp_path)], args)
    assert (ranks.splitting.pattern, ranks.eos_id) == ("o200k", 256)
    assert own.fingerprint == trained().fingerprint


def test_minbpe_without_a_pattern_does_not_split(tmp_path):
    path = tmp_path / "basic.model"
    path.write_bytes(b"minbpe v1\r\n\r\n1\r\n<|endoftext|> 300\r\n97 32\r\n256 98\r\n")
    assert Tokenizer.load(path).encode("a b", add_eos=True) == [257, 300]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("0\n300 97\n", "line 4: id 300 is not defined"),
        ("1\n<a> 256\n97 98\n", "line 5: the merge makes id 256"),
        ("0\n97 98\n97 98\n", "line 5: the merge is listed twice"),
        ("0\n97 -1\n", "line 4: an id must be"),
        ("2\n<a> 300\n", "line 5: the file ends"),
        ("0\n97 97\n" + "".join(f"{id} {id}\n" for id in range(256, 300)), "more than"),
    ],
    ids=range(6),
)
def test_a_model_file_that_cannot_be_right(body, message, tmp_path):
    (tmp_path / "t.model").write_text("BatchBPE v1\n\n" + body)
    with pytest.raises(DataError, match=message):
        Tokenizer.load(tmp_path / "t.model")


@pytest.mark.parametrize("header", ["#version: 0.2\n", "", "\ufeff#version: 0.2\r\n"])
def test_a_merge_of_hashes_is_no_comment(header, tmp_path):
    by_hand((b"#", b"#")).export(tmp_path, "gpt2", force=True)
    (tmp_path / "merges.txt").write_bytes(f"{header}# #\n".encode())
    assert Tokenizer.load(tmp_path).encode("##") == [256]


def test_merges_that_are_cut_short_are_noticed(tmp_path, caplog):
    trained("gpt2").export(tmp_path, "gpt2")
    Tokenizer.load(tmp_path)
    assert not caplog.text
    merges = tmp_path / "merges.txt"
    merges.write_bytes(b"".join(merges.read_bytes().splitlines(keepends=True)[:-1]))
    Tokenizer.load(tmp_path)
    assert "cut short" in caplog.text


def test_which_formats_are_known_by_name(tmp_path):
    tokenizer = trained("gpt2")
    for to, name in [("hf", "tokenizer.json"), ("tiktoken", "tokenizer.tiktoken")]:
        tokenizer.export(tmp_path / to, to)
        renamed = Tokenizer.load((tmp_path / to / name).rename(tmp_path / "any"), pattern="gpt2")
        assert renamed.merges == tokenizer.merges
    tokenizer.export(tmp_path, "gpt2")
    for name in ("vocab.json", "merges.txt"):
        (tmp_path / name).rename(tmp_path / f"my-{name}")
    assert Tokenizer.load(tmp_path / "my-vocab.json").merges == tokenizer.merges
    with pytest.raises(DataError, match="not a tokenizer"):
        Tokenizer.load((tmp_path / "my-vocab.json").replace(tmp_path / "any"))


def test_another_tokenizers_config_is_not_applied(tmp_path):
    trained().export(tmp_path / "mine.json")
    extra = {"added_tokens_decoder": {"500": {"content": "<a>"}}}
    written(tmp_path / "tokenizer_config.json", extra)
    assert Tokenizer.load(tmp_path / "mine.json").vocab_size == trained().vocab_size


def test_a_model_with_only_a_sentencepiece_file_is_warned_of(tmp_path, caplog):
    (tmp_path / "spiece.model").write_bytes(sentencepiece_model(model_type="bpe"))
    Tokenizer.load(tmp_path / "spiece.model")
    assert "shifts" not in caplog.text
    Tokenizer.load(tmp_path)
    assert "shifts" in caplog.text


def test_a_file_too_large_for_a_tokenizer(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MOST_BYTES", 100)
    with pytest.raises(DataError, match="too large"):
        Tokenizer.load(write_ranks(tmp_path / "r", BYTES), pattern="gpt2")


@pytest.mark.parametrize(
    ("pattern", "text", "chunks"),
    [
        ("llama3", "a\n  ", ["a", "\n", "  "]),
        ("cl100k", "a\n  ", ["a", "\n  "]),
        ("llama3", "a\u0558b", ["a", "\u0558b"]),
        ("[a-z]+", "a b", ["a", " ", "b"]),
    ],
)
def test_where_patterns_cut(pattern, text, chunks):
    [found] = split(Ragged.from_bytes([text.encode()]), Splitting(pattern=pattern))
    assert [chunk.decode() for chunk in found.to_bytes()] == chunks


@pytest.mark.parametrize("name", ["native", "delegated"])
def test_the_first_saved_format_still_loads_and_is_still_written(name, tmp_path):
    path = FIXTURES / f"tokenizer-1-{name}.json"
    tokenizer = Tokenizer.load(path)
    expected = {"native": [256, 257, 258, 109, 300], "delegated": [1, 2, 3]}
    assert tokenizer.encode(" the them", add_eos=True) == expected[name]
    tokenizer.save(tmp_path)
    assert (tmp_path / "tokenflow.json").read_bytes() == path.read_bytes()
    with pytest.raises(DataError, match="Upgrade"):
        Tokenizer.load(written(tmp_path / "t.json", json.loads(path.read_bytes()) | {"version": 2}))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A Hub on loopback, with an empty cache. It serves `folder` as org/model."""
    folder, asked = tmp_path / "served", []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            known, file = self.path.startswith("/org/model/"), folder / Path(self.path).name
            found = known and file.exists()
            self.body = file.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            if not found:
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", f'"{hashlib.sha1(self.body).hexdigest()}"')
            self.send_header("Content-Length", str(len(self.body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(self.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Before version 1, the client keeps a copy.
        copy = "huggingface_hub.file_download.HUGGINGFACE_CO_URL_TEMPLATE"
        monkeypatch.setattr(copy, template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.chdir(tmp_path)
        yield folder, asked
        server.shutdown()


@pytest.mark.parametrize("to", ["hf", "gpt2"])
def test_a_model_is_asked_for_only_once(served, to):
    folder, asked = served
    tokenizer = replace(trained("gpt2"), eos_token=EOT)
    tokenizer.export(folder, to)
    assert ours(Tokenizer.load("org/model"), texts(20)) == ours(tokenizer, texts(20))
    asked.clear()
    assert Tokenizer.load("hf://org/model").eos_id == tokenizer.eos_id
    assert not asked
    Tokenizer.load("org/model@v2")
    assert "/org/model/resolve/v2/tokenizer.json" in asked


def test_an_unknown_model(served):
    with pytest.raises(DataError, match="no file or folder org/other, nor such a model"):
        Tokenizer.load("org/other")


@pytest.mark.parametrize("name", ["out/tok", "./tok", "tok.json", "a/b/c", "../x", "out"])
def test_a_mistyped_path_is_not_looked_up(served, name):
    Path("out").mkdir()
    with pytest.raises(DataError, match=r"no tokenizer|holds no"):
        Tokenizer.load(name)
    with pytest.raises(UsageError, match="name is empty"):
        Tokenizer.load("")
    assert not served[1]


def test_a_name_cannot_lead_out_of_the_cache():
    assert not any(map(hub.is_name, ["a/..", "a@../b", "a@b/../../c", "/a", "a@/b"]))
