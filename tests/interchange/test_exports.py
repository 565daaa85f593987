"""Exports give the same ids in the tools that they are for, or are refused."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import regex
import tokenizers

from tests.interchange.samples import (
    EOT,
    by_hand,
    counts_of,
    document_of,
    hugging_face,
    ours,
    texts,
    tiktoken_of,
    train,
    trained,
    written,
)
from tokenflow.errors import TokenflowError
from tokenflow.interchange import exporting
from tokenflow.settings import patterns
from tokenflow.settings.splitting import Splitting
from tokenflow.tokenizer import Tokenizer

CUSTOM = [r"[a-z]+", r" ?\p{L}+|\d{1,2}|(?i:'ll|'[dm])|\s+(?!\S)", r"(?:[^\s,.]++ ?){1,2}"]
AS_FILES = [*CUSTOM, "qwen3.5", "tekken", "kimi", "deepseek"]
TEXTS = texts()


def with_stop_list():
    return by_hand((b" ", b"t"), (b"h", b"e"), first=[b" the"], stop_list=(256,))


def varied():
    """A tokenizer with each feature that tokenizer.json can hold."""
    yield from (trained(pattern) for pattern in [*patterns.NAMED, *CUSTOM])
    yield from (trained("gpt2", form) for form in ("nfc", "nfd", "nfkc"))
    yield from (trained("none", digits=digits) for digits in ("single", "threes"))
    yield trained(stop_list_size=40, stop_list_shared_ids=True)
    yield trained().with_tokens([" việc", "the"]).with_special_tokens({"<s>": 600})
    yield with_stop_list().with_special_tokens([EOT])
    yield Tokenizer.load("byte")
    yield from (trained("none", "nfc").with_encoder(name) for name in ("fewest", "longest"))


def other_models():
    """tokenizers 1.0 has byte-level splitting only for BPE, and refuses these."""
    yield from (trained(algorithm=name, vocab_size=600) for name in ("wordpiece", "unigram"))
    yield from (trained().with_encoder(name) for name in ("fewest", "longest"))


def test_hugging_face(tmp_path):
    for tokenizer in [*varied(), *other_models()]:
        tokenizer.export(tmp_path)
        again = Tokenizer.load(tmp_path)
        assert again.encoder == tokenizer.encoder or tokenizer.splitting.pattern in AS_FILES
        assert (again.eos_id, again.vocab_size) == (tokenizer.eos_id, tokenizer.vocab_size)
        for allowed in ("none", "all"):
            expected = ours(tokenizer, TEXTS, allowed)
            assert hugging_face(tmp_path / "tokenizer.json", TEXTS, allowed) == expected
            assert ours(again, TEXTS, allowed) == expected


def test_transformers_even_beside_a_models_config(tmp_path):
    from transformers import AutoTokenizer

    written(tmp_path / "config.json", {"model_type": "gpt2"})
    for tokenizer in [*varied(), *other_models()]:
        tokenizer.export(tmp_path)
        peer = AutoTokenizer.from_pretrained(tmp_path)
        expected = ours(tokenizer, TEXTS, "all")
        assert peer(TEXTS)["input_ids"] == expected
        assert peer.eos_token_id == tokenizer.eos_id
        assert [peer.decode(ids) for ids in expected[:30]] == list(
            map(tokenizer.decode, expected[:30])
        )


@pytest.mark.slow
def test_tokenizers_1(installed, tmp_path):
    code = """if True:
        import json, sys, tokenizers
        from tokenflow import Tokenizer
        assert tokenizers.__version__.startswith("1.")
        texts, found = json.load(sys.stdin), []
        for path in sys.argv[1:]:
            peer, loaded = tokenizers.Tokenizer.from_file(path).compile(), Tokenizer.load(path)
            found += [peer.encode(text).ids for text in texts], list(map(loaded.encode, texts))
        print(json.dumps(found))
    """
    # 1.0 normalizes by a newer Unicode than 0.23 does, so no file could suit both on these.
    documents = [regex.sub("[\u32ff\u1df8\U00011935]", "", text) for text in TEXTS]
    paths, expected = [], []
    for number, tokenizer in enumerate(varied()):
        paths.append(tmp_path / f"{number}.json")
        tokenizer.export(paths[-1])
        expected += ours(tokenizer, documents, "all"), ours(tokenizer, documents)
    search = os.pathsep.join([str(installed("tokenizers>=1,<2")), *sys.path])
    printed = subprocess.check_output(
        [sys.executable, "-c", code, *paths],
        input=json.dumps(documents).encode(),
        env=os.environ | {"PYTHONPATH": search},
    )
    assert json.loads(printed) == expected


@pytest.mark.parametrize("pattern", [*sorted(patterns.NAMED.keys() - {"deepseek"}), *CUSTOM])
def test_tiktoken(pattern, tmp_path):
    tokenizer, path = trained(pattern), tmp_path / "out.tiktoken"
    tokenizer.export(path, "tiktoken")
    peer, expected = tiktoken_of(path), ours(tokenizer, TEXTS, "all")
    assert [peer.encode(text, allowed_special="all") for text in TEXTS] == expected
    assert ours(Tokenizer.load(path), TEXTS, "all") == expected
    assert Tokenizer.load(path).merges == tokenizer.merges


def test_gpt2(tmp_path):
    tokenizer = trained("gpt2")
    tokenizer.export(tmp_path, "gpt2")
    model = tokenizers.models.BPE.from_file(f"{tmp_path}/vocab.json", f"{tmp_path}/merges.txt")
    peer = tokenizers.Tokenizer(model)
    peer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    assert [peer.encode(text).ids for text in TEXTS] == ours(tokenizer, TEXTS)
    for location in (tmp_path, tmp_path / "vocab.json", tmp_path / "merges.txt"):
        assert ours(Tokenizer.load(location), TEXTS, "all") == ours(tokenizer, TEXTS, "all")


def encode_as_minbpe(path, text):
    _, pattern, count, *lines = path.read_text().splitlines()
    merges = [tuple(map(int, line.split())) for line in lines[int(count) :]]
    ids = []
    for chunk in regex.findall(pattern.strip(), text):
        word = "".join(map(chr, chunk.encode()))
        for id, (left, right) in enumerate(merges, 256):
            word = word.replace(chr(left) + chr(right), chr(id))
        ids += map(ord, word)
    return ids


@pytest.mark.parametrize("pattern", ["gpt4", "none", *CUSTOM[:2]])
def test_batchbpe(pattern, tmp_path):
    tokenizer, path = trained(pattern), tmp_path / "out.model"
    tokenizer.export(path, "batchbpe")
    assert [encode_as_minbpe(path, text) for text in TEXTS[:30]] == ours(tokenizer, TEXTS[:30])
    assert ours(Tokenizer.load(path), TEXTS, "all") == ours(tokenizer, TEXTS, "all")


def test_cl100k_cuts_numbers_in_hugging_face_too(tmp_path):
    trained("cl100k").export(tmp_path)
    cutter = tokenizers.Tokenizer.from_file(f"{tmp_path}/tokenizer.json").pre_tokenizer
    assert [chunk for chunk, _ in cutter.pre_tokenize_str("1234567")] == ["123", "456", "7"]


def test_a_stop_list(tmp_path):
    tokenizer, expected = with_stop_list(), [256, 257, 258, 109]
    tokenizer.save(tmp_path)
    tokenizer.export(tmp_path)
    assert tokenizer.encode(" the them") == Tokenizer.load(tmp_path).encode(" the them") == expected
    assert hugging_face(tmp_path / "tokenizer.json", [" the them"]) == [expected]


def test_a_special_id_beyond_a_gap(tmp_path):
    tokenizer = by_hand((b"a", b"b"), (b"c", b"d"), (b"e", b"f")).with_special_tokens({EOT: 300})
    for to, name in [("hf", "t.json"), ("tiktoken", "t.tiktoken"), ("batchbpe", "t.model")]:
        tokenizer.export(tmp_path / name, to)
        assert Tokenizer.load(tmp_path / name).special_tokens == {EOT: 300}
    assert hugging_face(tmp_path / "t.json", [EOT], "all") == [[300]]


@pytest.mark.parametrize("size", [310, 400, 500])
def test_shared_ids_fill_the_vocabulary_and_keep_the_stop_list_whole(size):
    counts = counts_of(texts(300, 1, ()))
    apart = train(counts, vocab_size=size, stop_list_size=40)
    shared = train(counts, vocab_size=size, stop_list_size=40, stop_list_shared_ids=True)
    assert shared.vocab_size == len(set(shared.vocabulary.tokens)) + 1 == size
    assert shared.merges[: len(apart.merges)] == apart.merges
    unsplit = replace(shared, splitting=Splitting(pattern="none"))
    assert ours(unsplit, apart.vocabulary.tokens[256:296]) == [[id] for id in range(256, 296)]


def splitting(**settings):
    return replace(trained(), splitting=Splitting(**settings))


def out_of_reach(**options):
    """The merges encode abc as ab, c."""
    return by_hand((b"a", b"b"), (b"b", b"c"), (b"a", b"bc"), **options)


@pytest.mark.parametrize(
    ("make", "formats", "reason"),
    [
        (with_stop_list, "tiktoken gpt2 batchbpe", "stop list"),
        (lambda: trained(stop_list_size=40), "hf", "--stop-list-shared-ids"),
        (lambda: splitting(normalize="nfc"), "tiktoken gpt2 batchbpe", "normalize=nfc"),
        (lambda: splitting(digits="single"), "tiktoken gpt2 batchbpe", "digits=single"),
        (trained, "gpt2", "assume the pattern gpt2"),
        *(
            (lambda pattern=pattern: splitting(pattern=pattern), "hf tiktoken batchbpe", "engines")
            for pattern in [r"\w+", r"\d{1,3}+", "a$", "^a", "[a-z]*", "[[:alpha:]]", "(?i)é"]
        ),
        (lambda: splitting(pattern="(a)b"), "tiktoken batchbpe", "capturing group"),
        (lambda: trained().with_tokens(["<a>"]), "tiktoken gpt2 batchbpe", "in any text"),
        (lambda: trained().with_special_tokens(["a"]), "hf", "both id 97"),
        (lambda: trained().with_special_tokens(["<a b>"]), "batchbpe", "whitespace"),
        (lambda: with_stop_list().with_special_tokens(["EOS"]), "hf", "special id"),
        (lambda: replace(trained(), encoder="ungreedy2"), "hf tiktoken gpt2 batchbpe", "ungreedy2"),
        (out_of_reach, "tiktoken", "would join 256 and 99"),
        (lambda: out_of_reach(whole=(256,)), "hf", "token 258"),
        (lambda: by_hand(first=[b"abc"]), "tiktoken batchbpe", "token 256|no merge makes"),
        (lambda: by_hand(first=[b"abc"], whole=(256,)), "gpt2 batchbpe", "whole chunk"),
    ],
)
def test_what_would_change_ids_is_refused(make, formats, reason, tmp_path):
    for to in formats.split():
        with pytest.raises(TokenflowError, match=reason):
            make().export(tmp_path, to)
    assert not list(tmp_path.iterdir())


def test_files_for_hugging_face_never_outlive_their_tokenizer(tmp_path):
    assert exporting.write_beside(trained(), str(tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(exporting.HF_FILES)
    assert not exporting.write_beside(trained(stop_list_size=40), str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_the_command(cli, tmp_path):
    trained().save(tmp_path)
    out = tmp_path / "out"
    refused = cli("export", tmp_path, "--to", "gpt2", "-o", out)
    assert (refused.returncode, refused.stderr.count("\n"), out.exists()) == (1, 1, False)
    forced = cli("export", tmp_path, "--to", "gpt2", "-o", out, "--force")
    assert (forced.returncode, "Warning" in forced.stderr) == (0, True)

    options = ["--pattern", "gpt4", "--special-token", "<a=b>=600", "--add-token", "<c>"]
    assert cli("export", out, "--to", "hf", "-o", tmp_path / "t.json", *options).returncode == 0
    expected = trained().with_special_tokens({"<a=b>": 600}).with_tokens(["<c>"])
    assert json.loads((tmp_path / "t.json").read_bytes()) == document_of(expected, tmp_path)


def test_an_export_never_contradicts_the_tokenizer_saved_beside_it(tmp_path):
    trained().save(tmp_path)
    trained().export(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for place in (tmp_path, tmp_path / "tokenizer.json", tmp_path / "tokenflow.json"):
        with pytest.raises(TokenflowError, match="at odds with"):
            trained().with_tokens(["CRISPR"]).export(place)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
