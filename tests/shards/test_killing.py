import signal
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.shards.corpus import contents, some_texts, write_jsonl


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "job"),
    [
        (12, "encode"),
        (8, "encode --shuffle 1 --format megatron"),
        (4, "count"),
        (4, "encode --dedup --where length(text)>50"),
    ],
)
def test_a_killed_job_resumes_to_the_same_bytes(tmp_path, saved, trials, job):
    texts = some_texts(800, longest=800)
    corpus = write_jsonl(tmp_path / "in.jsonl", texts + texts[::4])
    killer = [sys.executable, "-m", "tests.shards.killer", tmp_path, str(trials)]
    flags = [] if job == "count" else ["-t", saved, "--val-fraction", "0.1"]
    done = subprocess.run(
        [*killer, *job.split(), corpus, *flags],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert "run the same command to resume" in done.stderr
    lines = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("statuses")]
    statuses = [int(status) for line in lines for status in line]
    assert statuses.count(-signal.SIGKILL) >= trials
    assert 130 in statuses
    for trial in range(trials):
        assert contents(tmp_path / str(trial)) == contents(tmp_path / "whole")
