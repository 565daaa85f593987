"""Kills, damaged work files, refused requests and changing inputs: see faults.py.

TOKENFLOW_FAULT_SEEDS=0:900 runs those cases in place of the usual few.
"""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.pipelines.runners.conftest import need


@pytest.mark.parametrize(
    ("place", "usual"),
    [
        pytest.param("disk", "0:6", marks=pytest.mark.slow),
        pytest.param("s3", "2:3", marks=pytest.mark.cloud),
    ],
)
def test_a_job_under_faults_ends_with_the_bytes_of_a_clean_run(tmp_path, place, usual):
    if place == "s3":
        need("s3fs", "moto.server")
    first, stop = os.environ.get("TOKENFLOW_FAULT_SEEDS", usual).split(":")
    script = [sys.executable, "-m", "tests.pipelines.runners.faults", tmp_path, place, first, stop]
    done = subprocess.run(script, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"'cases passed': {int(stop) - int(first)}," in done.stdout
