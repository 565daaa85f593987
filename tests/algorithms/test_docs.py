"""The examples in docs/algorithms.md, run in order."""

import re
import shlex
import sys
from pathlib import Path

from tests.algorithms.material import documents
from tokenflow import Tokenizer

PAGE = Path(__file__).parents[2] / "docs" / "algorithms.md"


def test_every_example_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("corpus.txt").write_bytes("".join(documents(0)).encode())
    names = {}
    examples = r"(?:Save this as `(\S+)`:\n\n)?```(sh|python)\n(.*?)```"
    for file, language, code in re.findall(examples, PAGE.read_text("utf-8"), re.DOTALL):
        if file:
            Path(file).write_text(code, "utf-8")
        elif language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                done = cli(*shlex.split(line)[1:])
                assert done.returncode == 0, done.stderr
    assert Tokenizer.load("sizes/32768").algorithm == "wordpiece"
    assert Tokenizer.load("bytes").encode("", add_bos=True, add_eos=True) == [300, 301]

    Path("mine.py").unlink()
    del sys.modules["mine"]
    text = documents(1)[0]
    for tokenizer in Tokenizer.load("cohesive"), names["words"]:
        ids = tokenizer.encode(text)
        assert tokenizer.decode(ids) == text
        assert len(ids) < len(text) / 2
    assert "mine" not in sys.modules
