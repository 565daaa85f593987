"""A job that release 0.1.0 left unfinished is finished by the same command, with the same bytes.

released_jobs.py made fixtures/stopped-work-1.tar.xz with that release. It ran each job twice: once
to the end, noting the digest of every file, and once until `kill -9` at a chosen moment.

The inputs lie in memory, under one name and time, so even manifests are compared byte for byte.
Only the steps of a count name the work folder, and unpacking gives them its new place.
"""

import json
import tarfile
from pathlib import Path

import fsspec
import pytest

from tests.conftest import ROOT
from tests.pipelines.released_jobs import JOBS, MADE_IN, digests, write_inputs


@pytest.fixture
def stopped(name, tmp_path, monkeypatch):
    """The output folder, as the release left it."""
    with tarfile.open(ROOT / "tests/fixtures/stopped-work-1.tar.xz") as archive:
        for entry in archive:
            if entry.isfile() and entry.name.startswith(f"{name}/"):
                (path := tmp_path / entry.name).parent.mkdir(parents=True, exist_ok=True)
                data = archive.extractfile(entry).read()
                path.write_bytes(data.replace(MADE_IN.encode(), bytes(tmp_path)))
    monkeypatch.chdir(tmp_path / name)
    write_inputs()
    yield Path("out")
    fsspec.filesystem("memory").rm("released", recursive=True)


def finish(name, folder):
    expected = json.loads(Path("whole.json").read_text())
    assert any(".tokenflow-work" in path for path in digests(folder))
    JOBS[name][0]()
    found = digests(folder)
    assert found.keys() == expected.keys()
    expected.pop("report.html", None)  # its looks may change
    assert {path: found[path] for path in expected} == expected


@pytest.mark.usefixtures("cli")  # which puts the log back as it was
@pytest.mark.parametrize("name", [name for name in JOBS if name not in ("distilled", "superword")])
def test_the_same_command_finishes_a_stopped_job(name, stopped):
    finish(name, stopped)


@pytest.mark.parametrize("name", ["distilled", "superword"])
def test_training_finishes_without_loading_the_old_pickles(name, stopped):
    pickles = [path for path in stopped.glob(".tokenflow-work/samples/**/*") if path.is_file()]
    assert len(pickles) >= 3
    for path in pickles:  # each still loads, but first calls os.makedirs("loaded", 0o777, True)
        path.write_bytes(b"cos\nmakedirs\n(Vloaded\nI511\nI01\ntR0" + path.read_bytes())
    finish(name, stopped)
    assert not Path("loaded").exists()
