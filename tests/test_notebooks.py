"""Jobs under a real IPython. `make test-notebook` runs them in a Jupyter kernel too."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.thorough

BEAM = """
import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
"""
OURS = """
import tokenflow.transforms
"""
JOBS = """
with beam.Pipeline(FnApiRunner()) as pipeline:
    texts = pipeline | beam.Create(["aaabdaaabac"])
    counts = texts | tokenflow.transforms.CountChunks()
    trained = counts | tokenflow.transforms.TrainTokenizer(vocab_size=259)
    trained | beam.Map(lambda tokenizer: tokenizer.save("saved"))
print(tokenflow.Tokenizer.load("saved").vocab_size)
print(tokenflow.train(tokenflow.Text("aaabdaaabac"), vocab_size=259).vocab_size)
"""
# Beam's interactive part cannot be imported with pandas 3, so a module stands in for it.
INTERACTIVE = """
import pathlib, apache_beam.runners.interactive as package
pathlib.Path("interactive_environment.py").write_text('''
import __main__, types
def current_env():
    tracked = [__main__.pipeline]
    return types.SimpleNamespace(track_user_pipelines=lambda: 0, tracked_user_pipelines=tracked)
''')
package.__path__.insert(0, str(pathlib.Path.cwd()))
tokenflow.count(tokenflow.Text("a b"))
print(hasattr(package, "interactive_environment"))
pipeline = beam.Pipeline(FnApiRunner())
print((pipeline | "Start" >> beam.Impulse()).producer.full_label)
"""


def ipython(code, folder):
    (folder / "tmp").mkdir()
    places = {"PYTHONPATH": ROOT, "IPYTHONDIR": folder / "profile", "TMPDIR": folder / "tmp"}
    command = [sys.executable, "-m", "IPython", "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | places, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("imports", [BEAM + OURS, OURS + BEAM], ids=["beam first", "ours first"])
def test_jobs_and_a_users_pipeline_run(imports, tmp_path):
    done = ipython(imports + JOBS, tmp_path)
    assert done.stdout.split() == ["259", "259"]
    # With pandas 2, Beam's interactive part loads for the user's pipeline, and is as it always is.
    if not version("pandas").startswith("2."):
        assert "interactive" not in done.stderr.lower()
        assert not list(tmp_path.glob("tmp/beam*"))


def test_where_it_loads_beam_still_numbers_a_users_steps_by_their_cell(tmp_path):
    loaded_by_a_job, label = ipython(OURS + BEAM + INTERACTIVE, tmp_path).stdout.splitlines()
    assert (loaded_by_a_job, label) == ("False", "[1]: Start")


def test_a_job_elsewhere_does_not_import_ipython():
    code = "import sys, tokenflow as t; t.count(t.Text('a')); sys.exit('IPython' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
