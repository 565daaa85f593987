"""Published tokenizers, against their own libraries."""

import json
import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import sentencepiece
from huggingface_hub import hf_hub_download

from tests.interchange.samples import EOT, hugging_face, ours, texts, tiktoken_of, written
from tokenflow.encoding.foreign import SPECIAL
from tokenflow.encoding.native import LOST_BYTES
from tokenflow.errors import TokenflowError
from tokenflow.settings import patterns
from tokenflow.tokenizer import Tokenizer

PYTHIA, SMOLLM = "EleutherAI/pythia-70m", "HuggingFaceTB/SmolLM2-135M-Instruct"
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "on_kernels", "markers"),
    [
        ("gpt2", True, (50256, 50256)),
        ("roberta-base", True, (0, 2)),
        (PYTHIA, True, (0, 0)),
        (SMOLLM, True, (1, 2)),
        ("bert-base-uncased", False, (101, 102)),
        ("t5-small", False, (None, 1)),
        pytest.param("xlm-roberta-base", False, (0, 2), marks=slow),
    ],
)
def test_ids_equal_the_originals(from_hub, name, on_kernels, markers):
    tokenizer, path = from_hub(name), hf_hub_download(name, "tokenizer.json")
    assert (tokenizer.foreign is None) == on_kernels
    assert (tokenizer.bos_id, tokenizer.eos_id) == markers
    for allowed in ("none", "all"):
        assert ours(tokenizer, texts(400), allowed) == hugging_face(path, texts(400), allowed)


@slow
@pytest.mark.parametrize("name", ["gpt2", "roberta-base", PYTHIA, SMOLLM, "t5-small"])
def test_saving_and_exporting_keep_the_ids(from_hub, name, tmp_path):
    tokenizer = from_hub(name)
    tokenizer.save(tmp_path)
    tokenizer.export(tmp_path)
    expected = ours(tokenizer, texts(), "all")
    assert ours(Tokenizer.load(tmp_path), texts(), "all") == expected
    assert hugging_face(tmp_path / "tokenizer.json", texts(), "all") == expected


@slow
def test_gpt2_in_its_other_formats(from_hub, tmp_path):
    gpt2, merges = from_hub("gpt2"), hf_hub_download("gpt2", "merges.txt")
    pair = Tokenizer.load(hf_hub_download("gpt2", "vocab.json"))
    assert ours(pair, texts(), "all") == ours(gpt2, texts(), "all")
    gpt2.export(tmp_path, "gpt2")
    assert (tmp_path / "merges.txt").read_bytes() == Path(merges).read_bytes()
    gpt2.export(tmp_path / "gpt2.tiktoken", "tiktoken")
    peer = tiktoken_of(tmp_path / "gpt2.tiktoken")
    assert list(map(peer.encode_ordinary, texts())) == ours(gpt2, texts())
    assert Tokenizer.load(tmp_path / "gpt2.tiktoken").merges == gpt2.merges
    with pytest.raises(TokenflowError, match="order of its merges"):
        from_hub("roberta-base").export(tmp_path, "tiktoken", force=True)


@slow
def test_t5_as_a_sentencepiece_model(network):
    path = hf_hub_download("t5-small", "spiece.model")
    peer = sentencepiece.SentencePieceProcessor(model_file=path)
    assert ours(Tokenizer.load(path), texts()) == peer.encode(texts())


@slow
def test_llama_3(installed, tmp_path):
    path = installed("llama-models==0.3.0") / "llama_models/llama3/tokenizer.model"
    special = {"<|begin_of_text|>": 128_000, "<|end_of_text|>": 128_001}
    llama = Tokenizer.load(path, pattern="llama3", special_tokens=special)
    peer = tiktoken_of(path, pat_str=patterns.NAMED["gpt4"], special_tokens=special)
    assert llama.encode(" việc") == [100769]
    assert len(llama.vocabulary.whole) == 588
    tokens = [token.decode(errors="ignore") for token in llama.vocabulary.tokens]
    documents = texts(1000) + tokens + texts(2000, extra=tokens)
    expected = [peer.encode(text, allowed_special="all") for text in documents]
    assert ours(llama, documents, "all") == expected

    llama.export(tmp_path)
    assert hugging_face(tmp_path / "tokenizer.json", documents, "all") == expected
    Tokenizer.load(tmp_path).export(tmp_path / "again.tiktoken", "tiktoken")
    assert (tmp_path / "again.tiktoken").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("text", ["q" * 10**6, " " * 1_100_000, "~" * 10**6], ids=lambda t: t[0])
def test_a_long_run_comes_back_exactly(from_hub, text):
    assert from_hub("gpt2").decode(from_hub("gpt2").encode(text)) == text


def test_marker_text_is_ordinary_text_in_another_process(from_hub):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).encode(sys.argv[1], add_eos=1))"
    command = [sys.executable, "-c", code, f"a{EOT}b"]
    printed = subprocess.check_output(command, input=pickle.dumps(from_hub("gpt2")))
    assert json.loads(printed) == [64, 27, 91, 437, 1659, 5239, 91, 29, 65, 50256]


def test_a_marker_that_t5_makes_of_text_is_counted(from_hub, caplog):
    noted = Counter()
    assert 1 in from_hub("t5-small").encode_batch(["a </s> b"], noted=noted)[0]
    assert noted == {SPECIAL: 1}
    from_hub("t5-small").encode("a </s> b")
    assert SPECIAL in caplog.text


def test_truncation_is_switched_off(network, tmp_path):
    document = json.loads(Path(hf_hub_download("gpt2", "tokenizer.json")).read_bytes())
    document["truncation"] = {"max_length": 8, "strategy": "LongestFirst", "stride": 0}
    assert len(Tokenizer.load(written(tmp_path / "t.json", document)).encode(" a" * 100)) == 100


def test_only_the_marker_is_added(from_hub):
    assert from_hub("roberta-base").encode("hello world", add_eos=True) == [42891, 232, 2]


def test_a_byte_without_a_token_is_counted(from_hub, caplog):
    noted = Counter()
    assert from_hub(SMOLLM).encode_batch(["a\x04b"], noted=noted)[0].tolist() == [81, 82]
    assert noted == {LOST_BYTES: 1}
    from_hub(SMOLLM).encode("a\x04b")
    assert LOST_BYTES in caplog.text


def test_added_runs_of_spaces_always_match(from_hub):
    assert from_hub(PYTHIA).encode("a    b") == [66, 50274, 67]
