import pytest

from tests.chats.material import CHATML
from tokenflow import Tokenizer


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a tokenizer with a token for each byte, and a template."""
    folder = tmp_path_factory.mktemp("model")
    Tokenizer.load("byte").with_special_tokens(["<|im_start|>", "<|im_end|>"]).export(folder)
    (folder / "chat_template.jinja").write_text(CHATML)
    return folder


@pytest.fixture(scope="session")
def tok(model):
    return Tokenizer.load(model)
