import json
import signal
import subprocess
from http.client import HTTPConnection
from itertools import pairwise
from urllib.request import ProxyHandler, build_opener

import pytest

from tokenflow.report.merges import Merges
from tokenflow.report.playground import MAX_TEXT
from tokenflow.tokenizer import Tokenizer


def ask(server, path, body=None, **headers):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_text_is_cut_by_each_tokenizer(playground, trained, peers):
    text = "Wrap 火 <|endoftext|>"
    ours, lossy = json.loads(ask(playground, "/cut", text.encode())[1])
    assert ours["ids"] == Tokenizer.load(trained).encode(text)
    assert "".join(ours["tokens"]).encode(errors="surrogateescape") == text.encode()
    assert lossy["ids"] == list(peers.values())[1].encode(text).ids
    assert (ours["lossless"], lossy["lossless"]) == (True, False)
    special, _ = json.loads(ask(playground, "/cut?special", text.encode())[1])
    assert special["tokens"][-1] == "<|endoftext|>"


def test_every_token_is_built_by_the_merges_in_its_file(peers):
    path, peer = next(iter(peers.items()))
    listed = json.loads(peer.to_str())["model"]["merges"]
    tokenizer = Tokenizer.load(path)
    merges = Merges(tokenizer)
    for rank, (left, right) in enumerate(listed, 1):
        id = peer.token_to_id(left + right)
        steps = merges.steps(id)
        assert len(steps[0].tokens) == len(left + right)
        assert (steps[-1].merge, steps[-1].joined) == (rank, [0])
        for before, after in pairwise(steps):
            assert before.merge < after.merge
            assert len(before.tokens) - len(after.tokens) == len(after.joined)


def test_only_its_own_page_is_answered(playground):
    address, port = playground.server_address
    assert address == "127.0.0.1"
    assert ask(playground, "/", Host=f"localhost:{port}")[0] == 200
    assert ask(playground, "/cut", b"a", Origin=playground.url[:-1])[0] == 200
    for host in ("elsewhere.invalid", "localhost.elsewhere.invalid", ""):
        assert ask(playground, "/", Host=host)[0] == 403
        assert ask(playground, "/cut", b"a", Host=host)[0] == 403
        assert ask(playground, "/cut", b"a", Origin=f"http://{host}")[0] == 403


def test_bad_requests_are_refused(playground):
    assert ask(playground, "/cut", b"a " * (MAX_TEXT // 2))[0] == 200
    for length, status in ((MAX_TEXT + 1, 413), (10**15, 413), (-1, 411), ("many", 411)):
        assert ask(playground, "/cut", b"", **{"Content-Length": str(length)})[0] == status
    for path in ("/setup.py", "/merges/2/0", "/merges/0/999999", "/merges/0/-1"):
        assert ask(playground, path)[0] == 404


def test_a_port_that_cannot_be_had(cli, playground):
    taken = cli("playground", "-t", "byte", "--port", playground.server_address[1])
    assert taken.returncode == 1
    assert "another --port" in taken.stderr
    assert cli("playground", "-t", "byte", "--port", 2**16).returncode == 2


@pytest.mark.slow
def test_the_command_serves_until_it_is_interrupted(command):
    with subprocess.Popen(
        [*command, "playground", "-t", "byte"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            [url] = [word for word in process.stdout.readline().split() if "://" in word]
            assert b"<textarea" in build_opener(ProxyHandler({})).open(url).read()
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
