"""BERT's tokenizers on the WordPiece kernel, against `tokenizers`."""

import pickle
import sysconfig
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.algorithms.material import documents
from tokenflow import DataError, Tokenizer

_PARTS = [*"aeo #\n\t\0\u0301\u00a0\ufffdÉİΣ語🙂.'", "the", "##", "[SEP]", "[UNK]", "a" * 99]
_ANY = st.integers(0, 0xD7FF).map(chr)
texts = st.lists(st.lists(st.sampled_from(_PARTS) | _ANY).map("".join), max_size=4)


@pytest.fixture(scope="module", params=[True, False], ids=["normalizing", "plain"])
def path(request, tmp_path_factory):
    theirs = tokenizers.BertWordPieceTokenizer(
        lowercase=request.param, handle_chinese_chars=request.param
    )
    theirs.train_from_iterator(documents(0), vocab_size=400, show_progress=False)
    path = str(tmp_path_factory.mktemp("bert") / "tokenizer.json")
    theirs.save(path)
    theirs.save_model(str(Path(path).parent))
    return path


def assert_same_ids(ours, theirs, texts):
    assert ours.engine == "kernels"
    for allowed in "all", "none":
        theirs.encode_special_tokens = allowed == "none"
        expected = [each.ids for each in theirs.encode_batch(texts, add_special_tokens=False)]
        assert [ids.tolist() for ids in ours.encode_batch(texts, allowed)] == expected


def test_generated_text(path):
    ours, theirs = Tokenizer.load(path), tokenizers.Tokenizer.from_file(path)
    given(texts)(lambda texts: assert_same_ids(ours, theirs, texts))()


def test_copies_stay_on_the_kernel(path, tmp_path):
    ours = Tokenizer.load(path)
    ours.encode("warm")
    ours.save(tmp_path)
    for copy in Tokenizer.load(tmp_path), pickle.loads(pickle.dumps(ours)):
        assert_same_ids(copy, tokenizers.Tokenizer.from_file(path), documents(1, 5))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_list_of_pieces(path, line_end, tmp_path):
    theirs = tokenizers.Tokenizer.from_file(path)
    listed = Path(path).with_name("vocab.txt").read_bytes()
    (tmp_path / "vocab.txt").write_bytes(listed.replace(b"\n", line_end))
    if not theirs.normalizer.handle_chinese_chars:
        (tmp_path / "tokenizer_config.json").write_text('{"tokenize_chinese_chars": false}')
    ours = Tokenizer.load(tmp_path)
    assert_same_ids(ours, theirs, [*documents(1, 5), "a [MASK]"])
    assert (ours.bos_token, ours.eos_token) == ("[CLS]", "[SEP]")


def test_a_list_that_is_not_berts_is_refused(tmp_path):
    (tmp_path / "vocab.txt").write_text("just\nwords\n")
    with pytest.raises(DataError, match=r"lacks '\[CLS"):
        Tokenizer.load(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    with pytest.raises(DataError, match="BertJapaneseTokenizer"):
        Tokenizer.load(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert-base-uncased", "bert-base-multilingual-cased"])
def test_published_vocabularies(network, name):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(f"google-bert/{name}", "tokenizer.json")
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:40]
    points = [chr(point) for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    texts = [*documents(1), *(file.read_text("utf-8") for file in sources)]
    texts += [" a".join(points), "b ".join(points)]
    for file in path, hf_hub_download(f"google-bert/{name}", "vocab.txt"):
        assert_same_ids(Tokenizer.load(file), tokenizers.Tokenizer.from_file(path), texts)
