"""Our exports give our ids in Node and in Go. elsewhere/ holds a small program for each."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.algorithms.material import counted, documents, trained
from tests.conftest import unavailable
from tokenflow import Ragged, Tokenizer, machine
from tokenflow.settings import TrainSettings
from tokenflow.training.train import train_tokenizers

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).with_name("elsewhere")
USERS_CACHE = machine.cache_folder()  # the tests' own is gone after each run
TEXTS = [
    *documents(1, 20),
    *["", " ", "a" * 1000, "It's  HE'LL\r\n\r\n\t x \n", "1234567 ٣٤٥٦ 3.14", "a , b . c n't"],
    *["e\u0301 \u00a0\u2028\u3000 x", "👩‍👩‍👧 𐐀 नमस्ते", "<|endoftext|><|endoftext|> a<|end"],
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def programs(folders, *tools):
    if not all(map(shutil.which, tools)):
        unavailable(f"needs {' and '.join(tools)}")
    return shutil.copytree(PROGRAMS, folders.mktemp("elsewhere"), dirs_exist_ok=True)


@pytest.fixture(scope="module")
def npm(tmp_path_factory, network):
    folder = programs(tmp_path_factory, "npm")
    run("npm", "install", "--no-audit", "--ignore-scripts", cwd=folder)
    return folder


@pytest.fixture
def node(npm):
    return ["node", npm / "node.mjs"]


@pytest.fixture
def browser(npm):
    """The library in pure JavaScript, which Node runs too."""
    return ["node", npm / "browser.mjs"]


@pytest.fixture(scope="module")
def go(tmp_path_factory, network):
    folder = programs(tmp_path_factory, "go", "cargo")
    found = run("go", "mod", "download", "-json", "github.com/daulet/tokenizers", cwd=folder)
    flags = {"CGO_LDFLAGS": f"-L{rust_half(Path(json.loads(found)['Dir']))}"}
    run("go", "build", "-buildvcs=false", cwd=folder, env=os.environ | flags)
    return [folder / "encode"]


def rust_half(module):
    """The folder of the module's libtokenizers.a, which takes a minute or two to build, once."""
    library = USERS_CACHE / module.name / "libtokenizers.a"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as work:
            shutil.copytree(module / "src", Path(work, "src"))
            shutil.copytree(module / "benches", Path(work, "benches"))
            shutil.copyfile(module / "Cargo.lock", Path(work, "Cargo.lock"))
            # It takes tiktoken-rs, which tokenizer.json does not need, from a fork's git branch.
            manifest = (module / "Cargo.toml").read_text()
            released = re.sub("tiktoken-rs = .*", 'tiktoken-rs = "=0.9.1"', manifest)
            Path(work, "Cargo.toml").write_text(released)
            run("cargo", "build", "--config=profile.dev.debug=0", "--target-dir=.", cwd=work)
            Path(work, "debug", library.name).replace(library)
    return library.parent


@pytest.fixture(scope="module", params=["bpe", "superword", "distilled", "tokenflow:code-32k"])
def exported(request, tmp_path_factory):
    if request.param == "bpe":
        tokenizer = trained(counted(), vocab_size=1500)
    elif ":" in request.param:
        tokenizer = Tokenizer.load(request.param)
    else:
        settings = TrainSettings.parse({"algorithm": request.param, "vocab_size": 1500})
        sample = Ragged.from_bytes(map(str.encode, documents(0)))
        [tokenizer] = train_tokenizers([sample], settings)
    file = tmp_path_factory.mktemp("export") / "tokenizer.json"
    tokenizer.export(file, to="hf")
    return tokenizer, file


@pytest.mark.parametrize("library", ["node", "browser", "go"])
def test_the_ids_and_the_decoded_text_are_ours(library, exported, request):
    tokenizer, file = exported
    theirs = json.loads(run(*request.getfixturevalue(library), file, input=json.dumps(TEXTS)))
    assert theirs["ids"] == [tokenizer.encode(text, "all") for text in TEXTS]
    assert theirs["texts"] == TEXTS
