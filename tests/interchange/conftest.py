import functools
import subprocess
import sys

import pytest

from tokenflow.tokenizer import Tokenizer


@pytest.fixture(scope="session")
def from_hub(network):
    return functools.cache(Tokenizer.load)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder that holds one package, apart from the environment."""

    @functools.cache
    def install(requirement):
        folder = tmp_path_factory.mktemp("package")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target", folder, requirement], check=True)
        return folder

    return install
