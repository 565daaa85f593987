"""Files that split by any regexes, against Hugging Face and tiktoken."""

import json
import sys

import numpy as np
import pytest
from tokenizers import Regex, pre_tokenizers

from tests.interchange.samples import document_of, hugging_face, ours, texts, tiktoken_of, trained
from tests.interchange.test_tokenizer_json import BYTE_LEVEL, DIGITS, load_alike, sequence, split
from tokenflow import Ragged, Tokenizer
from tokenflow.chunks import split as splitting
from tokenflow.interchange import chains
from tokenflow.settings import Splitting, patterns

HARD = [
    "a  12",
    "Hello world 〇々中文abc",
    "\x00\u200b a\u0301ʕB",
    "12345カタ 1\r\n\r\n",
    "\U0001faea!aİ",
]


def step(regex, **more):
    return split(regex)["pre_tokenizer"]["pretokenizers"][0] | more


@pytest.mark.parametrize(
    "change",
    [
        *(split(patterns.NAMED[name]) for name in ("qwen3.5", "kimi")),
        split(patterns.NAMED["tekken"], "Removed", invert=True),
        split(r"[\p{L}&&[^\p{Han}]]+|\p{Thai}", invert=True),
        split("gpt2"),
        sequence(step(r"\p{P}+"), DIGITS, step("", pattern={"String": ". "}), BYTE_LEVEL),
    ],
)
def test_a_chain_runs_on_the_kernels_and_is_stored_as_the_file(change, tmp_path):
    document = document_of(trained("none"), tmp_path) | change
    tokenizer = load_alike(document, tmp_path, [*texts(100), *HARD, "a gpt2. The"])
    assert (tokenizer.engine, tokenizer.encoder) == ("kernels", "tokenizers")
    tokenizer.save(tmp_path / "saved")
    again = Tokenizer.load(tmp_path / "saved")
    assert (again.engine, again.fingerprint) == ("kernels", tokenizer.fingerprint)
    assert [again.encode(text) for text in HARD] == ours(tokenizer, HARD)
    assert document_of(again, tmp_path)["pre_tokenizer"] == json.loads(
        json.dumps(change["pre_tokenizer"])
    )


@pytest.mark.parametrize(
    "regex", [r"\s+$", "(?i:i)", r"\d{1,3}+", r"é*(?=Ω)", r"[(?then)]", r"[ab]{20}b"]
)
def test_a_regex_that_may_be_read_otherwise_is_left_to_hugging_face(regex, tmp_path):
    document = document_of(trained("none"), tmp_path) | split(regex)
    assert load_alike(document, tmp_path, HARD).engine == "tokenizers"


@pytest.mark.slow
def test_every_character_is_classed_as_hugging_face_does():
    codes = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), sys.maxunicode]
    text = "".join(map(chr, codes))
    scripts = chains._SCRIPT.removeprefix(r"\\p\{(?:").removesuffix(r")\}").split("|")
    names = [*scripts, "L", "Lu", "Ll", "Lo", "M", "N", "P", "S", "Z"]
    folded = "(?i:[abcdefghjklmnopqrstuvwxyz])"
    for atom in [*(rf"\p{{{name}}}" for name in names), r"\s", r"\d", ".", folded]:
        theirs = pre_tokenizers.Split(Regex(f"{atom}+"), "isolated").pre_tokenize_str(text)
        ready = splitting.scanner(Splitting(pattern=f"{atom}+"))(Ragged.from_bytes([text.encode()]))
        lengths = [len(piece.encode()) for piece, _ in theirs]
        assert np.array_equal(splitting.as_rows(ready).lengths, lengths), atom


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deepseek-v3", "deepseek-v4"])
def test_deepseek(name, families, tmp_path):
    tokenizer, documents = Tokenizer.load(families / name), [*texts(300), *HARD]
    documents.append("".join(f"a {token.text} " for token in tokenizer.vocabulary.added))
    assert tokenizer.engine == "kernels"
    for allowed in ("none", "all"):
        expected = hugging_face(families / name / "tokenizer.json", documents, allowed)
        assert ours(tokenizer, documents, allowed) == expected
    tokenizer.export(tmp_path)
    assert hugging_face(tmp_path / "tokenizer.json", documents, "all") == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3.5", "tekken", "kimi"])
def test_real_ranks_under_each_pattern_and_once_converted(name, families, tmp_path):
    path, documents = families / "llama4" / "tokenizer.model", [*texts(300), *HARD]
    tokenizer = Tokenizer.load(path, pattern=name)
    peer = tiktoken_of(path, pat_str=patterns.NAMED[name], special_tokens={})
    expected = list(map(peer.encode_ordinary, documents))
    assert ours(tokenizer, documents) == expected
    if name == "kimi":  # one is enough, as each takes seconds
        tokenizer.export(tmp_path)
        converted = Tokenizer.load(tmp_path)
        assert converted.engine == "kernels" and ours(converted, documents) == expected
        assert hugging_face(tmp_path / "tokenizer.json", documents) == expected
