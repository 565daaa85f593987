import pytest

from tests.conftest import ROOT
from tokenflow import Tokenizer
from tokenflow.errors import UsageError
from tokenflow.interchange import ready_made

# Users' shards and models depend on these. A better vocabulary needs a new name.
RELEASED = {
    "tokenflow:english-32k": (32_768, "54ce1968e0763fe823cc3cb623997781"),
    "tokenflow:code-32k": (32_768, "97e6bf46549908ac9dfefccba6779291"),
    "tokenflow:multilingual-64k": (65_536, "a7328173dd72058bfb48b817ffcf4861"),
}


@pytest.mark.parametrize("name", ready_made.NAMES)
def test_each_keeps_its_ids_and_loses_nothing(name):
    tokenizer = Tokenizer.load(name)
    assert (tokenizer.vocab_size, tokenizer.fingerprint) == RELEASED[name]
    text = "Grüße, 世界! def f(x):\r\n\treturn 🙂".encode() + bytes(range(256))
    assert tokenizer.decode_bytes(tokenizer.encode(text)) == text
    assert tokenizer.eos_id == tokenizer.special_tokens["<|endoftext|>"]


def test_all_have_a_config_and_fit_in_three_megabytes():
    files = list(ready_made.FOLDER.glob("*.json"))
    assert sum(file.stat().st_size for file in files) < 3_000_000
    assert {file.stem for file in files} == {c.stem for c in ROOT.glob("configs/ready-made/*")}


def test_a_wrong_name_gets_the_right_ones():
    with pytest.raises(UsageError, match=r"no ready-made vocabulary.*tokenflow:code-32k"):
        Tokenizer.load("tokenflow:code")
