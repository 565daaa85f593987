"""GGUF files: home-made ones against the libraries they were made from, and llama.cpp's own."""

import json
import random
import struct
from itertools import pairwise

import fsspec
import pytest
import sentencepiece
import tokenizers

from tests.interchange.samples import (
    EOT,
    document_of,
    hugging_face,
    ours,
    sentencepiece_model,
    texts,
    trained,
)
from tokenflow import DataError, Tokenizer
from tokenflow.interchange.gguf_header import Header

NUMBERS = {bool: (7, "?"), int: (5, "i"), float: (6, "f")}


def packed(value):
    """The value's type and bytes."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        kinds, items = zip(*map(packed, value), strict=True)
        return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)
    kind, layout = NUMBERS[type(value)]
    return kind, struct.pack(f"<{layout}", value)


def header(keys):
    """Names without a dot are under tokenizer.ggml."""
    keys = {key: value for key, value in keys.items() if value is not None}
    data = b"GGUF" + struct.pack("<IQQ", 3, 0, len(keys))
    for key, value in keys.items():
        kind, body = packed(value)
        name = key if "." in key else f"tokenizer.ggml.{key}"
        data += packed(name)[1] + struct.pack("<I", kind) + body
    return data


@pytest.fixture
def load(tmp_path):
    def loaded(content, **options):
        path = tmp_path / "model.gguf"
        path.write_bytes(content if isinstance(content, bytes) else header(content))
        return Tokenizer.load(path, **options)

    return loaded


@pytest.fixture
def byte_level(tmp_path):
    model = document_of(trained(), tmp_path)["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return {
        "model": "gpt2",
        "pre": "llama-bpe",
        "tokens": [*tokens, "[PAD500]"],
        "token_type": [*(3 if text == EOT else 1 for text in tokens), 5],
        "merges": list(map(" ".join, model["merges"])),
        "eos_token_id": tokens.index(EOT),
    }


def by_scores(prefix=True):
    options = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    model = sentencepiece_model(
        model_type="bpe", byte_fallback=True, add_dummy_prefix=prefix, **options
    )
    peer = sentencepiece.SentencePieceProcessor(model_proto=model)
    ids = range(len(peer))
    return peer, {
        "model": "llama",
        "tokens": list(map(peer.id_to_piece, ids)),
        "scores": list(map(peer.get_score, ids)),
        "token_type": [2, 3, 3, *(6 if peer.is_byte(id) else 1 for id in ids[3:])],
        "add_space_prefix": None if prefix else False,
    }


def test_byte_level(load, byte_level, tmp_path):
    tokenizer = load(byte_level)
    assert (tokenizer.vocab_size, tokenizer.eos_token) == (500, EOT)
    for allowed in ("none", "all"):
        expected = hugging_face(tmp_path / "exported.json", texts(), allowed)
        assert ours(tokenizer, texts(), allowed) == expected


def test_named_tokens_and_the_start_marker_reach_an_export(load, byte_level, tmp_path):
    keys = {"bos_token_id": 499, "padding_token_id": 499, "add_bos_token": True}
    load(byte_level | keys).export(tmp_path)
    assert json.loads((tmp_path / "tokenizer_config.json").read_bytes())["pad_token"] == EOT
    peer = tokenizers.Tokenizer.from_file(f"{tmp_path}/tokenizer.json")
    assert peer.encode("a").ids == [499, 97]


@pytest.mark.parametrize("prefix", [True, False])
def test_merging_by_scores_is_sentencepieces(load, prefix, tmp_path):
    peer, keys = by_scores(prefix)
    tokenizer, expected = load(keys), peer.encode(texts())
    assert ours(tokenizer, texts()) == expected
    assert tokenizer.decode(tokenizer.encode(" a  b")) == " a  b"
    tokenizer.export(tmp_path / "out")
    assert hugging_face(tmp_path / "out/tokenizer.json", texts()) == expected


def test_scores_that_give_no_order_are_refused(load):
    keys = by_scores()[1]
    with pytest.raises(DataError, match="equal scores"):
        load(keys | {"scores": [-1000.0] * len(keys["tokens"])})


@pytest.mark.parametrize(("name", "spaces"), [("Phi-3 Mini", 0), ("other", 1)])
def test_phi_3s_markers_swallow_whitespace(load, name, spaces):
    tokenizer = load(by_scores(prefix=False)[1] | {"general.name": name})
    assert tokenizer.encode("</s> ", "all") == [2, *tokenizer.encode(" " * spaces)]


def test_qwen_is_normalized_only_when_asked(load, byte_level, caplog):
    keys = byte_level | {"pre": "qwen2"}
    asked = load(keys, normalize="nfc")
    assert not caplog.text
    plain = load(keys)
    assert "--normalize nfc" in caplog.text
    assert asked.encode("e\u0301") == plain.encode("é") != plain.encode("e\u0301")


def test_info(load, byte_level, cli, tmp_path):
    templates = {"tokenizer.chat_template": "{{ a }}", "tokenizer.chat_template.rag": "{{ b }}"}
    tokenizer = load(byte_level | templates | {"tokenizer.chat_templates": ["rag"]})
    assert json.loads(cli("info", tmp_path / "model.gguf", "--json").stdout) == {
        "model": "byte-level bpe, encoder merges",
        "vocab_size": 500,
        "splitting": {"pattern": "gpt4"},
        "bos": None,
        "eos": {"id": 499, "text": EOT},
        "special_tokens": {EOT: 499},
        "added_tokens": 0,
        "chat_templates": {"default": "{{ a }}", "rag": "{{ b }}"},
        "engine": "kernels",
        "fingerprint": tokenizer.fingerprint,
    }
    lines = [line.split() for line in cli("info", tmp_path / "model.gguf").stdout.splitlines()]
    assert ["engine", "kernels"] in lines
    assert ["chat", "templates", "default,", "rag"] in lines


def test_the_weights_of_a_huge_file_stay_unread(load, byte_level, tmp_path):
    expected = load(byte_level).fingerprint
    with (tmp_path / "model.gguf").open("r+b") as file:
        file.truncate(50 * 10**9)  # sparse, so it takes no room
    try:
        assert Tokenizer.load(tmp_path / "model.gguf").fingerprint == expected
    finally:
        (tmp_path / "model.gguf").unlink()


def test_only_the_header_is_fetched_from_a_bucket(load, byte_level):
    data, fetched = header(byte_level), []

    class Bucket(fsspec.AbstractFileSystem):
        def info(self, path, **_):
            if not path.endswith(".gguf"):
                raise FileNotFoundError(path)
            return {"name": path, "type": "file", "size": 50 * 10**9}

        def cat_file(self, path, start=0, end=50 * 10**9, **_):
            fetched.append(end - start)
            assert sum(fetched) < 10**7
            return data[start:end].ljust(end - start, b"\0")

    fsspec.register_implementation("weights", Bucket, clobber=True)
    assert Tokenizer.load("weights://b/model.gguf").fingerprint == load(data).fingerprint
    assert fetched


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pre": "brand-new"}, "the pre-tokenizer 'brand-new'"),
        ({"pre": "default"}, "the pre-tokenizer 'default'"),
        ({"pre": None}, "no tokenizer.ggml.pre"),
        ({"model": "rwkv"}, "model 'rwkv'"),
        ({"model": None}, "has no tokenizer"),
        ({"model": "t5"}, "without precompiled_charsmap"),
        ({"merges": None}, "lacks 'tokenizer.ggml.merges'"),
        ({"merges": ["a absent"]}, "lacks 'absent'"),
        ({"token_type": [1]}, "differ in length"),
        ({"tokens": ["a"] * 501}, "listed twice"),
        ({"tokens": 7}, "damaged"),
        ({"eos_token_id": 501}, "not the id of a token"),
    ],
)
def test_what_cannot_be_exact_is_refused(load, byte_level, change, message):
    with pytest.raises(DataError, match=message):
        load(byte_level | change)


@pytest.mark.parametrize(
    ("version", "keys", "value", "message"),
    [
        (1, 1, (), "version is 1"),
        (3 << 24, 1, (), "little-endian"),
        (3, 2**60, (), "keys"),
        (3, 1, ("IQ", 8, 2**63), "claims to be over"),
        (3, 1, ("IIQ", 9, 8, 2**63), "a list of"),
        (3, 1, ("IIQ", 9, 8, 2**24), "ends within"),
        (3, 1, ("IIQ", 9, 9, 1), "unknown type 9"),
        (3, 1, ("I", 99), "unknown type 99"),
    ],
)
def test_absurd_headers(load, version, keys, value, message):
    rest = struct.pack(f"<{value[0]}", *value[1:]) if value else b""
    with pytest.raises(DataError, match=message):
        load(b"GGUF" + struct.pack("<IQQ", version, 0, keys) + packed("key")[1] + rest)


def test_a_file_cut_anywhere_is_refused(load, byte_level):
    data = header(byte_level)
    for size in [*range(4, 80), *range(80, len(data), 499), len(data) - 1]:
        with pytest.raises(DataError, match="ends within its header"):
            load(data[:size])


def test_a_changed_byte_gives_a_tokenizer_or_a_clear_error(load, byte_level):
    rng, refused = random.Random(0), 0
    for keys in (byte_level, by_scores()[1]):
        for _ in range(40):
            data = bytearray(header(keys))
            data[rng.randrange(4, rng.choice([200, len(data)]))] = rng.randrange(256)
            try:
                load(bytes(data))
            except DataError:
                refused += 1
    assert refused > 30


EXACT = [
    "bert-bge",
    "gemma-4",
    "gpt-2",
    "llama-bpe",
    "llama-spm",
    "mpt",
    "phi-3",
    "qwen2",
    "qwen35",
    "refact",
    "starcoder",
]
REFUSED = {
    **dict.fromkeys(["aquila", "gpt-neox"], "no tokenizer.ggml.pre"),
    **{name: repr(name) for name in ("command-r", "deepseek-coder", "deepseek-llm", "falcon")},
    "baichuan": "equal scores",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXACT)
def test_llama_cpps_expected_ids(families, name, tmp_path):
    path = families / f"gguf/ggml-vocab-{name}.gguf"
    given, expected = (path.with_suffix(f".gguf.{end}").read_bytes() for end in ("inp", "out"))
    mark = "\n__ggml_vocab_test__\n"
    documents = given.decode().removesuffix(mark).split(mark)
    ids = [list(map(int, line.split())) for line in expected.splitlines()]
    tokenizer = Tokenizer.load(path)
    assert ours(tokenizer, documents) == ids
    assert tokenizer.engine == "kernels"
    if tokenizer.vocab_size < 60_000:
        tokenizer.export(tmp_path)
        assert hugging_face(tmp_path / "tokenizer.json", documents) == ids


@pytest.mark.slow
def test_llama_cpps_other_files_are_refused_by_name(families):
    names = {path.stem.removeprefix("ggml-vocab-") for path in families.glob("gguf/*.gguf")}
    assert names == {*EXACT, *REFUSED, "nomic-bert-moe"}
    for name, reason in REFUSED.items():
        with pytest.raises(DataError, match=reason):
            Tokenizer.load(families / f"gguf/ggml-vocab-{name}.gguf")


@pytest.mark.slow
def test_a_t5_model_equals_its_original(families):
    tokenizer = Tokenizer.load(families / "gguf/ggml-vocab-nomic-bert-moe.gguf")
    assert ours(tokenizer, texts()) == hugging_face(families / "xlm-r/tokenizer.json", texts())


@pytest.mark.slow
def test_llama_2_against_merging_by_scores(families):
    """Its runs of spaces have equal scores."""
    path = families / "llama2/ggml-vocab-llama-spm.gguf"
    with path.open("rb") as file:
        file.read(4)
        values = Header(file).values
    tokens, scores = (values[f"tokenizer.ggml.{key}"] for key in ("tokens", "scores"))
    ids = {text: id for id, text in enumerate(tokens)}

    def encode(text):
        parts = list(f" {text}".replace(" ", "▁")) if text else []
        while pairs := [(a + b, at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ids]:
            token, at = max(pairs, key=lambda pair: scores[ids[pair[0]]])
            parts[at : at + 2] = [token]
        return [id for p in parts for id in ([ids[p]] if p in ids else [3 + b for b in p.encode()])]

    documents = [*texts(extra=()), *(f"a{' ' * count}the" for count in range(70))]
    assert ours(Tokenizer.load(path), documents) == list(map(encode, documents))
