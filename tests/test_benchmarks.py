import subprocess
import sys
from pathlib import Path

import pytest

FILES = ["prose.train.txt", "prose.heldout.txt"]


@pytest.mark.parametrize(("present", "missing"), [FILES, FILES[::-1]])
def test_half_a_prose_set_is_refused_before_anything_is_measured(tmp_path, present, missing):
    (tmp_path / present).write_text("text")
    command = [sys.executable, "-m", "benchmarks", tmp_path / "corpus", "--prose", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"there is no file {tmp_path / missing}" in done.stderr
