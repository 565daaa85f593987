"""The package, installed in a new environment far from the checkout, runs the whole job."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tokenflow
from tests import corpora
from tests.conftest import ROOT, unavailable
from tokenflow.interchange.ready_made import NAMES

pytestmark = pytest.mark.slow


def call(*command, **options):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=clean, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_and_a_git_url_both_run_the_job(tmp_path, network):
    if not (ROOT / ".git").exists():
        unavailable("needs a git checkout")
    call("git", "clone", "-q", ROOT, tmp_path / "clone")
    call(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone")
    [wheel] = tmp_path.glob("dist/*.whl")
    texts, venv = corpora.documents(8), tmp_path / "venv"
    corpora.write(tmp_path / "in", texts, "jsonl")
    (tmp_path / "job.yaml").write_text("inputs: in\nvocab_size: 600\n")
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", venv, "--compile-bytecode"]

    for number, source in enumerate([wheel, f"tokenflow @ git+{ROOT.as_uri()}"]):
        call(*install, "--reinstall-package", "tokenflow", source)
        code = "import tokenflow.transforms as t; print(t.__file__)"
        assert venv in Path(call(venv / "bin/python", "-c", code, cwd=tmp_path)).parents
        call(venv / "bin/tokenflow", "run", "job.yaml", "-o", f"out{number}", cwd=tmp_path)
        code = (
            f"from tokenflow import Tokenizer as T; print([T.load(n).fingerprint for n in {NAMES}])"
        )
        offline = f"import socket; socket.socket.connect = socket.getaddrinfo = None; {code}"
        prints = call(venv / "bin/python", "-c", offline, cwd=tmp_path)
        assert prints == f"{[tokenflow.Tokenizer.load(name).fingerprint for name in NAMES]}\n"
        tok = tokenflow.Tokenizer.load(tmp_path / f"out{number}/tokenizer")
        shards = tokenflow.open_shards(tmp_path / f"out{number}/shards")
        assert [tok.decode(ids, skip_special=True) for ids in shards] == texts
