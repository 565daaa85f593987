"""Tokenizers that work on characters, on the kernels, against `sentencepiece` and `tokenizers`."""

import functools
import json
import random
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download
from tokenizers import decoders, normalizers, pre_tokenizers

from tests.interchange.samples import hugging_face, ours, sentencepiece_model, texts, written
from tokenflow import Tokenizer
from tokenflow.encoding.foreign import NOT_UTF8, UNKNOWN, as_utf8_only
from tokenflow.errors import TokenflowError
from tokenflow.interchange.sentencepiece import _fields, merges_by_score
from tokenflow.ragged import Ragged

LLAMA = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "character_coverage": 0.98,
}
OWN = "<b>,\t\t,▁▁,e▁t"
GEMMA = LLAMA | {"add_dummy_prefix": False, "user_defined_symbols": OWN}
EXTRA = [
    "<s>",
    "</s>",
    "<unk>",
    "<b>",
    "<new>",
    "\t\t",
    "▁▁",
    "<0x41>",
    "ª\u0301",
    "\xa0\u0301",
    "\u0600",
]
HARD = ["", " ", "▁", "<s>", "<s> a", " a</s>b ", "q" * 3000, " " * 999, "a\x04b", "a\r\n\u0301"]
HARD += ["ª\u1acf ª\u05c8 ª\u094d\u0937"]  # graphemes that differ between versions of Unicode
SAMPLES = HARD + texts(150, extra=EXTRA)


def model_file(folder, **options):
    (folder / "t.model").write_bytes(sentencepiece_model(**options))
    return folder / "t.model"


def assert_as_sentencepiece(path, documents):
    tokenizer = Tokenizer.load(path)
    peer = sentencepiece.SentencePieceProcessor(model_file=str(path))
    assert tokenizer.engine == "kernels"
    expected, noted = peer.encode(documents, num_threads=1), Counter()
    assert [ids.tolist() for ids in tokenizer.encode_batch(documents, noted=noted)] == expected
    assert noted[UNKNOWN] == sum(ids.count(peer.unk_id()) for ids in expected)
    for text, ids in zip(documents[:200], expected, strict=False):
        assert tokenizer.encode(text) == ids
        assert tokenizer.decode(ids) == peer.decode(ids)
    return tokenizer


def assert_as_hugging_face(tokenizer, path, documents, detailed=SAMPLES):
    """The ids of all, and for `detailed` also the offsets and the decoding."""
    assert tokenizer.engine == "kernels"
    peer = tokenizers.Tokenizer.from_file(str(path))
    for allowed, chosen in ("none", documents), ("all", detailed):
        peer.encode_special_tokens = allowed == "none"
        expected = peer.encode_batch_fast(chosen, add_special_tokens=False)
        assert ours(tokenizer, chosen, allowed) == [each.ids for each in expected]
        # Hugging Face's offsets can slip where SentencePiece's table deletes a character.
        for text in (text for text in detailed if not slips(peer, text)):
            each = peer.encode(text, add_special_tokens=False)
            assert tokenizer.encode_with_offsets(text, allowed) == (each.ids, each.offsets), text
    for ids in ours(tokenizer, detailed, "all") if tokenizer.encoder == "tokenizers" else ():
        for part in ids, ids[1::2]:
            assert tokenizer.decode(part) == peer.decode(part, skip_special_tokens=False)


def slips(peer, text):
    is_table = isinstance(peer.normalizer, normalizers.Precompiled)
    return is_table and not all(map(peer.normalizer.normalize_str, text))


@pytest.mark.parametrize(
    "options",
    [LLAMA, GEMMA, LLAMA | {"user_defined_symbols": OWN}, {"character_coverage": 0.98}],
    ids=["llama", "gemma", "user-defined", "unigram"],
)
def test_a_sentencepiece_model(options, tmp_path, caplog):
    # In the long text, sums grow past the point where SentencePiece starts them afresh.
    assert_as_sentencepiece(model_file(tmp_path, **options), [*SAMPLES, "".join(texts(2000))])
    assert "runs through" not in caplog.text


@pytest.mark.parametrize("options", [LLAMA, GEMMA], ids=["llama", "gemma"])
def test_a_model_exports_with_the_same_ids(options, tmp_path):
    tokenizer = Tokenizer.load(model_file(tmp_path, **options)).with_tokens(["<new>"])
    tokenizer.export(tmp_path / "t.json")
    for own in tokenizer, Tokenizer.load(tmp_path / "t.json"):
        assert_as_hugging_face(own, tmp_path / "t.json", SAMPLES, SAMPLES[:60])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (LLAMA | {"user_defined_symbols": OWN}, "a space after the piece '<b>'"),
        ({"character_coverage": 0.98}, "adds up scores"),
    ],
)
def test_a_model_whose_ids_would_change_is_not_exported(options, reason, tmp_path):
    with pytest.raises(TokenflowError, match=reason):
        Tokenizer.load(model_file(tmp_path, **options)).export(tmp_path / "t.json")


@pytest.mark.parametrize("sizes", [(2, 3, 4), (2, 3, 4, 6), (2, 4, 5), (2, 3, 5, 6), (2, 4, 8)])
def test_equal_scores_merge_from_the_left(sizes):
    vocab = {"a" * size: size for size in (1, *sizes)}
    merges = merges_by_score(dict.fromkeys(vocab, 0.0))
    peer = tokenizers.models.BPE(vocab, list(map(tuple, merges)))
    for length in range(1, 40):
        run = [1] * length
        while found := [at for at in range(len(run) - 1) if sum(run[at : at + 2]) in sizes]:
            run[found[0] : found[0] + 2] = [sum(run[found[0] : found[0] + 2])]
        assert [token.id for token in peer.tokenize("a" * length)] == run


def llama(folder):
    Tokenizer.load(model_file(folder, **LLAMA)).export(folder / "t.json")
    return tokenizers.Tokenizer.from_file(str(folder / "t.json"))


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_each_rule_of_metaspace(scheme, split, tmp_path):
    peer = llama(tmp_path)
    peer.normalizer = None
    peer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    peer.add_tokens([tokenizers.AddedToken("<b>", normalized=False, rstrip=split)])
    peer.save(path := str(tmp_path / "t.json"))
    assert_as_hugging_face(Tokenizer.load(path), path, SAMPLES, SAMPLES[:40])


def current_peer(reason):
    """Where versions of tokenizers disagree, tokenflow follows 0.23."""
    version = tuple(map(int, tokenizers.__version__.split(".")[:2]))
    return pytest.mark.skipif(version < (0, 23), reason=f"an older tokenizers {reason}")


@current_peer("decodes a normalized token without its space")
def test_tokens_that_are_found_after_the_prefix(tmp_path):
    peer = llama(tmp_path)
    peer.add_tokens(["<b>", "of the"])
    peer.add_special_tokens([tokenizers.AddedToken("<new>", normalized=True, special=True)])
    peer.save(path := str(tmp_path / "t.json"))
    assert_as_hugging_face(Tokenizer.load(path), path, SAMPLES, ["<b> of the <new>", *SAMPLES[:60]])


@functools.cache
def t5():
    source = sentencepiece_model(character_coverage=0.98)
    model = sentencepiece.SentencePieceProcessor(model_proto=source)
    pieces = [(model.id_to_piece(id), model.get_score(id)) for id in range(len(model))]
    peer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0))
    peer.normalizer = normalizers.Precompiled(dict(_fields(dict(_fields(source))[3]))[2])
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    peer.pre_tokenizer, peer.decoder = pre_tokenizers.Sequence(steps), decoders.Metaspace()
    peer.add_special_tokens(["<s>", "</s>", "<unk>"])
    return peer.to_str()


@functools.cache
def bert():
    peer = tokenizers.BertWordPieceTokenizer()
    peer.train_from_iterator(texts(100, 1, ()), 200, limit_alphabet=50, show_progress=False)
    return peer.to_str()


def through_the_library():
    return json.dumps(json.loads(bert()) | {"normalizer": {"type": "Lowercase"}})


@pytest.mark.parametrize(
    "source", [pytest.param(t5, marks=current_peer("knows fewer combining marks")), bert]
)
def test_words_behind_a_normalizer(source, tmp_path):
    path = written(tmp_path / "t.json", json.loads(source()))
    assert_as_hugging_face(Tokenizer.load(path), path, SAMPLES)


@pytest.mark.parametrize("source", [t5, bert, through_the_library])
def test_the_spaces_around_a_new_token_survive(source, tmp_path):
    tokenizer = Tokenizer.load(written(tmp_path / "t.json", json.loads(source())))
    peer = tokenizers.Tokenizer.from_str(source())
    peer.add_tokens(["zqxj"])
    ids = (tokenizer := tokenizer.with_tokens(["zqxj"])).encode("the zqxj of")
    assert ids == peer.encode("the zqxj of", add_special_tokens=False).ids
    assert tokenizer.decode(ids) == peer.decode(ids)
    assert "zqxj of" in tokenizer.decode(ids)


def test_the_space_after_an_unknown_piece_survives(tmp_path):
    tokenizer = assert_as_sentencepiece(model_file(tmp_path), ["the ж of"])
    assert tokenizer.decode(tokenizer.encode("the ж of")) == "the  ⁇  of"


def test_bytes_that_are_not_utf8_are_replaced_and_counted(tmp_path):
    tokenizer, noted = Tokenizer.load(model_file(tmp_path, **LLAMA)), Counter()
    [ids] = tokenizer.encode_batch([b"the \xff\xe2\x96"], noted=noted)
    assert (
        ids.tolist()
        == tokenizer.encode(b"the \xff\xe2\x96")
        == tokenizer.encode("the \ufffd\ufffd")
    )
    assert noted == {NOT_UTF8: 3}

    rng, padding = random.Random(0), b"a" * 5000
    edges = bytes.fromhex("41 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ed ef f0 f1 f4 f5")
    for _ in range(3000):
        odd = bytes(rng.choices(edges, k=rng.randint(1, 4)))
        rows = rng.choice(
            [
                [odd + padding],
                [padding + odd],
                [padding + odd + padding],
                [padding + odd[:1], odd[1:] + b"aaa"],
            ]
        )
        found = as_utf8_only(Ragged.from_bytes(rows), Counter()).to_bytes()
        assert found == [row.decode(errors="replace").encode() for row in rows]


@functools.cache
def many_texts():
    """Hard ones, seeded ones, every character in two settings, and a megabyte of code."""
    rng = random.Random(0)
    points = [chr(point) for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:30]
    mixes = ("".join(rng.choices(points[:0x1100] + [" "] * 500, k=60)) for _ in range(500))
    runs = ["q" * 10**5, " " * 10**5, "~" * 10**4, "\n" * 999, "x > </b> </y"]
    whole = [" a".join(points), *(file.read_text("utf-8") for file in sources)]
    return [*SAMPLES, *texts(1000, 2), *mixes, *runs, *whole]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3", "mistral-7b-json", "t5", "xlm-r"])
def test_published_files(families, name):
    path = families / name / "tokenizer.json"
    assert_as_hugging_face(Tokenizer.load(path), path, many_texts())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama2", "phi3", "gemma4"])
def test_published_gguf_files(families, name, tmp_path):
    tokenizer = Tokenizer.load(next((families / name).glob("*.gguf")))
    tokenizer.export(tmp_path / "t.json")
    assert_as_hugging_face(tokenizer, tmp_path / "t.json", texts(1000))


@pytest.mark.slow
def test_published_models(families, network, tmp_path):
    documents = [*many_texts(), "a[REFERENCE_DOC_1]b [REFERENCE_DOC_12] c", "a 🙂 cat"]
    assert_as_sentencepiece(families / "mistral-7b-v3/tokenizer.model", documents)
    assert_as_sentencepiece(hf_hub_download("t5-small", "spiece.model"), documents)
    mistral = assert_as_sentencepiece(families / "mistral-7b/tokenizer.model", documents)
    mistral.export(tmp_path / "t.json")
    assert hugging_face(tmp_path / "t.json", documents, "all") == ours(mistral, documents, "all")
