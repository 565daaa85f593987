"""The examples in the README, docs/ and configs/ work.

A page's blocks run in order, in a folder with a small corpus and a tokenizer. One whose first line
is `# NAME.yaml` or `# NAME.py` is saved under that name. One marked `illustrative` needs what only
a user has, so it is only parsed.
"""

import io
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenflow
from tests import corpora
from tests.conftest import ROOT
from tokenflow.cli import main
from tokenflow.settings.config import Config

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_TRL = ROOT / "docs/fine-tuning.md"  # tests/shards/test_trl.py runs it
# That one needs sources of its own, which tests/pipelines/test_recipe.py gives it.
CONFIGS = sorted({*ROOT.glob("configs/*.yaml")} - {ROOT / "configs/four-sources.yaml"})
BLOCK = re.compile(r"^```(\w+)( illustrative)?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("stage"), corpora.documents(9, count=600)
    (folder / "corpus").mkdir()
    for part in range(3):
        rows = range(part, 600, 3)
        columns = {
            "text": [texts[row] for row in rows],
            "id": [f"doc-{row}" for row in rows],
            "language": ["en", "ru"] * 100,
        }
        pq.write_table(pa.table(columns), folder / f"corpus/part-{part}.parquet")
    (folder / "notes.txt").write_text("\n".join(texts[:20]), encoding="utf-8")
    tokenflow.train(folder / "corpus", folder / "tok", vocab_size=1000)
    return folder


@pytest.fixture
def here(stage, tmp_path, monkeypatch):
    shutil.copytree(stage, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    return tmp_path


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words for words in lines if words]


def run_examples(page, here, cli):
    """Return what its Python defined."""
    namespace = {"__name__": "example"}
    for language, illustrative, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if name := re.match(r"# (\w+\.(?:yaml|py))\n", code):
            (here / name[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            compiled = compile(code, page.name, "exec")
            exec("" if illustrative else compiled, namespace)
        elif language == "sh":
            for words in commands(code):
                if words[0] == "tokenflow" and illustrative:
                    main._parse(words[1:])
                elif words[0] == "tokenflow":
                    done = cli(*words[1:])
                    assert done.returncode == 0, (words, done.stderr)
                elif not illustrative:
                    subprocess.run(words, check=True)
    return namespace


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(set(PAGES) - {NEEDS_TRL}), ids=lambda page: page.name)
def test_examples_run(page, here, cli):
    run_examples(page, here, cli)


@pytest.mark.slow
def test_the_readers_example_data_is_shaped_like_ours(stage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "docs/example_data.py")
    for ours in stage.glob("corpus/*"):
        assert pq.read_schema(ours.relative_to(stage)) == pq.read_schema(ours)
    assert (tmp_path / "notes.txt").stat().st_size


@pytest.mark.slow
@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_configs_run(path, here, request):
    """On the small corpus and this machine, whatever inputs and cluster they name."""
    if Config.load(str(path), {}).tokenizer not in (None, "byte"):
        request.getfixturevalue("network")
    local = {"runner": "DirectRunner", "beam_options": ()}
    text = re.sub(r"(?m)(inputs:) .+", r"\1 corpus", path.read_text(encoding="utf-8"))
    text = re.sub(r"(?m)(vocab_size:) .+", r"\1 600", text)
    (here / "config.yaml").write_text(re.sub(r"(?m)(token_budget:) .+", r"\1 50k", text))
    assert tokenflow.run("config.yaml", "out", **local).documents > 0
    tokenflow.verify("out/shards")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", linked.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
