"""The example of a user's own algorithm in docs/algorithms.md."""

import re
import sys
from pathlib import Path

from tests.algorithms.material import counted, documents, trained
from tokenflow import Tokenizer

PAGE = Path(__file__).parents[2] / "docs" / "algorithms.md"
[EXAMPLE] = re.findall(r"```python\n(# mine.py.*?)```", PAGE.read_text("utf-8"), re.DOTALL)


def assert_compresses(tokenizer):
    text = documents(1)[0]
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == text
    assert len(ids) < len(text) / 2


def test_as_objects():
    names = {}
    exec(EXAMPLE, names)
    for algorithm in names["train"], names["WholeWords"], names["WholeWords"]():
        assert_compresses(trained(counted(), vocab_size=1000, algorithm=algorithm))


def test_from_the_working_folder_and_then_without_the_code(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(EXAMPLE, "utf-8")
    counted().save("counts.csv")
    done = cli("train", "counts.csv", "-o", "tok", "--vocab-size=1000", "--algorithm=mine:train")
    assert done.returncode == 0, done.stderr
    Path("mine.py").unlink()
    del sys.modules["mine"]
    assert_compresses(Tokenizer.load("tok"))
    assert "mine" not in sys.modules
