"""Ranks in their several wrappings, and other libraries' objects, against those libraries."""

import json
from base64 import b64decode, b64encode

import pytest
import tiktoken
import tokenizers

import tokenflow
from tests.interchange import samples
from tests.interchange.samples import EOT, hugging_face, ours, texts, trained, written
from tokenflow import DataError, Tokenizer, UsageError
from tokenflow.report.tokens import load_named
from tokenflow.settings.patterns import NAMED

TOKENS = [token for token in trained().vocabulary.tokens if token]


def encoding(pattern, tokens=TOKENS, **special):
    ranks = {token: rank for rank, token in enumerate(tokens)}
    return tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special)


def rank_file(path, tokens=TOKENS):
    path.write_bytes(b"".join(b"%s %d\n" % (b64encode(t) or b"=", i) for i, t in enumerate(tokens)))
    return path


def tekken(**config):
    sizes = {"default_vocab_size": 430, "default_num_special_tokens": 30}
    return {
        "config": {"pattern": NAMED["tekken"], "version": "v3"} | sizes | config,
        "vocab": [{"rank": i, "token_bytes": b64encode(t).decode()} for i, t in enumerate(TOKENS)],
    }


def tekken_ids(document, documents):
    config = document["config"]
    first, size = config["default_num_special_tokens"], config["default_vocab_size"]
    tokens = [b64decode(entry["token_bytes"]) for entry in document["vocab"][: size - first]]
    peer = encoding(config["pattern"], tokens)
    return [[id + first for id in peer.encode(text)] for text in documents]


def test_tekken(tmp_path):
    written(tmp_path / "tekken.json", tekken())
    tokenizer, expected = Tokenizer.load(tmp_path), tekken_ids(tekken(), texts())
    assert ours(tokenizer, texts()) == expected
    assert (tokenizer.vocab_size, tokenizer.bos_id, tokenizer.eos_id) == (430, 1, 2)
    assert tokenizer.encode("[INST][TOOL_CONTENT]<SPECIAL_20>", "all") == [3, 19, 20]
    tokenizer.export(tmp_path / "out")
    assert hugging_face(tmp_path / "out/tokenizer.json", texts()) == expected


def test_tekken_with_its_own_special_tokens(tmp_path):
    listed = [{"rank": id, "token_str": text} for id, text in enumerate(["<s>", "</s>", "[THINK]"])]
    document = tekken(version="v13") | {"special_tokens": listed}
    tokenizer = Tokenizer.load(written(tmp_path / "any", document))
    assert tokenizer.encode("[THINK]<SPECIAL_3>", "all", add_eos=True) == [2, 3, 1]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (tekken(version="v11"), "lacks 'special_tokens'"),
        (tekken(default_vocab_size=9000), "does not fit"),
        (tekken(default_vocab_size=10**15), "damaged"),
        (tekken(default_num_special_tokens=10**7), "does not fit"),
        (tekken(pattern="("), "not a valid regex"),
        (tekken() | {"vocab": tekken()["vocab"][1:]}, "do not count up"),
        (tekken() | {"vocab": [{"rank": i, "token_bytes": "YQ=="} for i in range(400)]}, "twice"),
    ],
)
def test_a_damaged_tekken_file(document, message, tmp_path):
    with pytest.raises(DataError, match=message):
        Tokenizer.load(written(tmp_path / "tekken.json", document))


@pytest.mark.parametrize("pattern", ["tekken", "gpt4"])
def test_tokenizer_json_wins_over_tekken_with_a_warning_if_they_differ(pattern, tmp_path, caplog):
    trained(pattern).with_special_tokens(["[INST]"]).export(tmp_path)
    expected = Tokenizer.load(tmp_path).fingerprint
    assert "tekken.json" not in caplog.text
    written(tmp_path / "tekken.json", tekken())
    assert Tokenizer.load(tmp_path).fingerprint == expected
    assert ("tekken.json" in caplog.text) == (pattern != "tekken")


@pytest.mark.slow
def test_mistrals_tekken_file(families, tmp_path):
    path = families / "tekken/tekken.json"
    tokenizer, expected = Tokenizer.load(path), tekken_ids(json.loads(path.read_bytes()), texts())
    assert tokenizer.encode("Hello world") == [22177, 4304]
    assert ours(tokenizer, texts()) == expected
    tokenizer.export(tmp_path)
    assert hugging_face(tmp_path / "tokenizer.json", texts()) == expected


def kimi(folder, tokens=TOKENS, **config):
    names = {len(tokens): "[BOS]", len(tokens) + 1: "[EOS]", len(tokens) + 3: "<|im_user|>"}
    usual = {
        "added_tokens_decoder": {id: {"content": text} for id, text in names.items()},
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "bos_token": "[BOS]",
        "eos_token": "[EOS]",
    }
    written(folder / "tokenizer_config.json", usual | config)
    return rank_file(folder / "tiktoken.model", tokens)


def test_kimis_folder(tmp_path):
    path, size = kimi(tmp_path), len(TOKENS)
    tokenizer = Tokenizer.load(tmp_path)
    assert ours(tokenizer, texts()) == list(map(encoding(NAMED["kimi"]).encode, texts()))
    assert (tokenizer.bos_id, tokenizer.eos_id) == (size, size + 1)
    assert tokenizer.vocab_size == size + 256
    text = f"<|im_user|><|reserved_token_{size + 2}|>"
    assert tokenizer.encode(text, "all") == [size + 3, size + 2]
    assert Tokenizer.load(path, pattern="gpt2").vocab_size == size
    tokenizer.export(tmp_path / "out")
    assert hugging_face(tmp_path / "out/tokenizer.json", texts()) == ours(tokenizer, texts())


@pytest.mark.slow
def test_kimi_is_on_the_kernels(families, tmp_path):
    """No copy of its ranks can be fetched, so Llama 4's stand in."""
    lines = (families / "llama4/tokenizer.model").read_bytes().splitlines()
    tokens = [b64decode(line.split()[0]) for line in lines]
    kimi(tmp_path, tokens)
    tokenizer = Tokenizer.load(tmp_path)
    peer = encoding(NAMED["kimi"], tokens)
    assert tokenizer.engine == "kernels"
    assert ours(tokenizer, texts()) == list(map(peer.encode, texts()))


def test_a_folder_that_only_looks_like_kimis(tmp_path):
    kimi(tmp_path, auto_map={"AutoTokenizer": ["tokenization_other.TikTokenTokenizer", None]})
    with pytest.raises(UsageError, match="--pattern"):
        Tokenizer.load(tmp_path)
    rank_file(kimi(tmp_path), TOKENS[:-1])
    with pytest.raises(DataError, match="ranks do not end where"):
        Tokenizer.load(tmp_path)


def test_an_empty_token_keeps_its_id(tmp_path):
    path = rank_file(tmp_path / "whisper.tiktoken", [*TOKENS, b""])
    tokenizer = Tokenizer.load(path, pattern="gpt2", special_tokens=[EOT])
    assert tokenizer.eos_id == len(TOKENS) + 1
    assert ours(tokenizer, texts()) == list(map(encoding(NAMED["gpt2"]).encode, texts()))


@pytest.mark.parametrize("pattern", ["qwen2", "qwen3.5", NAMED["qwen2"]])
def test_a_qwen_pattern_without_a_normalization_is_warned_of(pattern, tmp_path, caplog):
    path = rank_file(tmp_path / "qwen.tiktoken")
    plain, composing = (Tokenizer.load(path, pattern=pattern, normalize=n) for n in ("none", "nfc"))
    assert composing.encode("e\u0301") == plain.encode("é") != plain.encode("e\u0301")
    assert not caplog.text
    assert Tokenizer.load(path, pattern=pattern).fingerprint == plain.fingerprint
    assert "--normalize nfc" in caplog.text


def test_normalize_on_the_command_line(cli, tmp_path):
    path, text = rank_file(tmp_path / "qwen.tiktoken"), tmp_path / "in.txt"
    text.write_text("e\u0301", encoding="utf-8")
    flags = ["--pattern", "qwen2", "--normalize", "nfc", "--special-token", EOT]
    assert cli("encode", text, "-t", path, "-o", tmp_path / "shards", *flags).returncode == 0
    assert cli("decode", tmp_path / "shards").stdout == "é\n"
    for wrong in (["-t", "byte", "--normalize", "nfc"], ["-t", path, *flags[:3], "nfx"]):
        done = cli("encode", text, "-o", tmp_path / "other", *wrong)
        assert (done.returncode, "normalize" in done.stderr) == (2, True)


@pytest.mark.slow
def test_qwens_ranks_equal_its_tokenizer_json(families):
    tokenizer = Tokenizer.load(families / "qwen2/qwen.tiktoken", pattern="qwen2", normalize="nfc")
    assert ours(tokenizer, texts()) == hugging_face(families / "qwen3/tokenizer.json", texts())


def test_a_tiktoken_encoding():
    peer = encoding(NAMED["o200k"], **{EOT: 600, "<a>": 601})
    tokenizer = Tokenizer.load(peer)
    assert ours(tokenizer, texts(), "all") == [
        peer.encode(t, allowed_special="all") for t in texts()
    ]
    assert Tokenizer.load(encoding(r"\S+|\s+", first=600, second=600)).special_tokens == {
        "first": 600
    }


def test_a_tokenizers_object_wherever_a_tokenizer_goes(tmp_path):
    trained().export(tmp_path / "hf")
    peer = tokenizers.Tokenizer.from_file(str(tmp_path / "hf/tokenizer.json"))
    tokenflow.encode(tokenflow.Text("one two"), peer, tmp_path / "shards", quiet=True)
    [ids] = tokenflow.open_shards(tmp_path / "shards", tokenizer=peer)
    assert ids.tolist() == peer.encode(f"one two{EOT}").ids
    assert load_named([peer, "byte"])["bpe-500"].merges == trained().merges
    extended = samples.train(samples.counts_of(texts()), extend=peer, vocab_size=510)
    assert extended.merges[:-10] == trained().merges
    with pytest.raises(UsageError, match="dict is not a tokenizer"):
        Tokenizer.load({})


@pytest.mark.slow
def test_an_auto_tokenizer(families):
    from transformers import AutoTokenizer

    peer = AutoTokenizer.from_pretrained(families / "smollm2")
    peer.add_special_tokens({"eos_token": "<|new|>"})
    tokenizer, documents = Tokenizer.load(peer), texts(extra=["<|new|>", "<|im_end|>"])
    assert ours(tokenizer, documents, "all") == peer(documents, add_special_tokens=False).input_ids
    assert tokenizer.eos_id == peer.eos_token_id
    assert tokenizer.carried["chat_template"] == peer.chat_template


def test_a_rank_file_of_llama_3_s_size_is_offered_its_flags(tmp_path):
    rank_file(tmp_path / "tokenizer.model", [n.to_bytes(3, "big") for n in range(128_000)])
    with pytest.raises(UsageError, match="--pattern llama3"):
        Tokenizer.load(tmp_path / "tokenizer.model")
