import ast
import io
import re

import pytest

import tokenflow
from tests.report.conftest import HOSTILE
from tokenflow.settings import Splitting
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

COLOUR = re.compile(r"\x1b\[[\d;]+m")


def test_piped_tokens_stand_between_bars(cli, peers):
    path, peer = next(iter(peers.items()))
    text = "the wrapped text of 12 lines"
    tokens = [peer.decode([id]) for id in peer.encode(text).ids]
    done = cli("show", "-t", path, text)
    assert done.stdout == "│".join(tokens) + "\n"
    assert done.stderr.endswith(f"{len(tokens)} tokens, {len(text)} bytes\n")


def test_ids_come_one_to_a_line(cli, peers):
    path, peer = next(iter(peers.items()))
    text = "wrap\nthe\ttext 火"
    lines = cli("show", "-t", path, "--ids", text).stdout.splitlines()
    assert [int(line.split("\t")[0]) for line in lines] == peer.encode(text).ids


def test_standard_input_is_read_as_bytes(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("é\r\n".encode() + b"\xff")))
    assert cli("show", "-t", "byte").stdout == "\\xc3│\\xa9│\\r│\\n\n│\\xff\n"


def test_each_token_has_a_colour_that_ends_with_its_line(cli):
    shown = cli("show", "-t", "byte", "--color", "always", "ab\nc").stdout
    assert COLOUR.sub("", shown) == "ab\\n\nc\n"
    assert len(set(COLOUR.findall(shown))) == 4 + 1
    assert all(line.endswith("\x1b[0m") for line in shown.splitlines())


@pytest.mark.parametrize("flags", [[], ["--ids"], ["--color", "always"]])
def test_no_token_can_drive_the_terminal(cli, tmp_path, flags):
    text = HOSTILE.removesuffix("<|endoftext|>") + "│"
    whole = tokenflow.train({text: 9}, vocab_size=500, pattern="none", quiet=True)
    assert len(whole.encode(text)) == 1
    whole.save(tmp_path / "a\x1b[2Jb")
    shown = cli("show", "-t", tmp_path / "a\x1b[2Jb", "-t", tmp_path / "a\x1b[2Jb", *flags, text)
    assert re.sub("[\t\n]", "", COLOUR.sub("", shown.stdout)).isprintable()
    assert r"\x1b[2J" in shown.stdout
    assert "│" not in shown.stdout


def test_special_tokens_are_text_unless_allowed(cli, trained):
    assert "│" in cli("show", "-t", trained, "<|endoftext|>").stdout
    assert (
        cli("show", "-t", trained, "--allow-special", "<|endoftext|>").stdout == "<|endoftext|>\n"
    )


def test_a_loss_is_mentioned(cli, peers):
    lossless, lossy = (cli("show", "-t", path, "Text 火").stderr for path in peers)
    assert "do not decode" in lossy
    assert "do not decode" not in lossless


def test_tokens_in_utf_16_are_shown_as_text(cli, tmp_path):
    Tokenizer(
        Vocabulary((*BYTES, "ab".encode("utf-16-le"), "火".encode("utf-16-le"))),
        Splitting(charset="utf-16"),
        encoder="longest",
    ).save(tmp_path)
    assert cli("show", "-t", tmp_path, "ab火c").stdout == "ab│火│\\x63│\\x00\n"


def test_utf_16_that_starts_in_mid_character_is_shown_as_bytes(cli, tmp_path):
    astride = "Р ".encode("utf-16-le")[1:3]
    vocabulary = Vocabulary((*BYTES, astride))
    Tokenizer(vocabulary, Splitting(charset="utf-16", pattern="none"), encoder="longest").save(
        tmp_path
    )
    assert cli("show", "-t", tmp_path, "Р ").stdout == "\\x20│\\x04\\x20│\\x00\n"


def test_a_quoted_token_reads_back_as_itself(cli, tmp_path):
    texts = ["\n\n", r"\n", '"a', "\\\\"]
    Tokenizer.load("byte").with_tokens(texts).save(tmp_path)
    lines = cli("show", "-t", tmp_path, "--ids", "".join(texts)).stdout.splitlines()
    assert [ast.literal_eval(line.split("\t")[1]) for line in lines] == texts
