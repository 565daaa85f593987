import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests import corpora
from tokenflow import Tokenizer, UsageError
from tokenflow.settings.splitting import Splitting

END = "<|endoftext|>"
TEXTS = corpora.documents(4)


@pytest.fixture(scope="module")
def tok():
    return tokenflow.train(tokenflow.Text(*TEXTS), vocab_size=700, stop_list_size=5)


def test_bytes_come_first_and_special_tokens_last(tok):
    assert [tok.token_bytes(id) for id in range(256)] == [bytes([id]) for id in range(256)]
    assert (tok.vocab_size, tok.special_tokens, tok.eos_id) == (700, {END: 699}, 699)
    assert len(tok.merges) == 700 - 256 - 5 - 1


def test_special_text_is_ordinary_unless_allowed(tok):
    text, parted = f"a{END} b", [*tok.encode("a"), 699, *tok.encode(" b")]
    assert 699 not in tok.encode(text)
    assert tok.encode(text, allowed_special="all") == tok.encode(text, {END}) == parted
    assert tok.decode(parted) == text and tok.decode(parted, skip_special=True) == "a b"
    assert tok.encode("a", "none_raise") == tok.encode("a")
    with pytest.raises(ValueError, match="endoftext"):
        tok.encode(text, "none_raise")
    for wrong in (END, ["<|end|>"]):
        with pytest.raises(UsageError):
            tok.encode(text, wrong)


def test_special_tokens_can_be_added_later(tok):
    more = tok.with_special_tokens({"<pad>": 800, "<s>": None})
    assert more.special_tokens == {END: 699, "<pad>": 800, "<s>": 801}
    assert (more.vocab_size, tok.vocab_size) == (802, 700)
    assert more.encode("<pad><s>", ["<pad>"]) == [800, *tok.encode("<s>")]
    for taken in ({"<x>": 699}, {"<x>": 300}, {END: 900}, {"<x>": -1}, {"": 900}):
        with pytest.raises(UsageError):
            tok.with_special_tokens(taken)


@pytest.mark.parametrize("id", [-1, 750, 801, 2**40])
def test_unknown_ids_are_refused_or_ignored(tok, id):
    gappy = tok.with_special_tokens({"<pad>": 800})
    with pytest.raises(UsageError, match=str(id)):
        gappy.decode([97, id])
    assert gappy.decode([97, id], ignore_unknown=True) == "a"


@given(st.sampled_from(TEXTS) | st.text())
def test_offsets_point_at_each_tokens_text(tok, text):
    ids, spans = tok.encode_with_offsets(text)
    _, byte_spans = tok.encode_with_offsets(text.encode())
    for id, (start, stop), (first, last) in zip(ids, spans, byte_spans, strict=True):
        assert text.encode()[first:last] == tok.token_bytes(id)
        assert len(text[:start].encode()) <= first < len(text[: start + 1].encode())
        assert len(text[: stop - 1].encode()) < last <= len(text[:stop].encode())


def test_a_lone_surrogate_is_replaced_with_a_warning(tok, caplog):
    assert tok.encode("x\ud900y") == tok.encode("x\ufffdy")
    assert "surrogate" in caplog.text


def test_saving_and_pickling_keep_everything(tok, tmp_path):
    tok = tok.with_special_tokens({"\x1b[2J\n": 800})
    tok.save(tmp_path)
    for copy in (Tokenizer.load(tmp_path), pickle.loads(pickle.dumps(tok))):
        assert (copy.merges, copy.special_tokens) == (tok.merges, tok.special_tokens)
        assert np.array_equal(copy.encode_batch(TEXTS).flat, tok.encode_batch(TEXTS).flat)
    lines = (tmp_path / "vocabulary.txt").read_text(encoding="utf-8").splitlines()
    assert [int(line.split("\t")[0]) for line in lines] == [*range(700), 800]
    assert all(line.replace("\t", "").isprintable() for line in lines)


def test_threads_may_share_a_tokenizer(tok):
    fresh = pickle.loads(pickle.dumps(tok))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(fresh.encode, TEXTS)) == list(map(tok.encode, TEXTS))


def test_saving_over_a_tokenizer_replaces_its_export_too(tmp_path):
    import tokenizers

    old = tokenflow.train(tokenflow.Text(*TEXTS[:20]), tmp_path, vocab_size=300)
    new = old.with_tokens(["CRISPR"])
    new.save(tmp_path)
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert theirs.encode("CRISPR").ids == new.encode("CRISPR") == [300]


def test_it_describes_itself_on_one_line(tok):
    assert repr(tok) == f"<Tokenizer: bpe, 700 ids, pattern gpt4, eos '{END}'>"
    assert repr(tok.with_encoder(dropout=0.0)).endswith("', dropout 0.0>")
    assert repr(Tokenizer.load("byte")).endswith(f"bos '<|startoftext|>', eos '{END}'>")
    foreign = Tokenizer.load(Path(__file__).parent / "fixtures" / "tokenizer-1-delegated.json")
    assert repr(foreign) == f"<Tokenizer: wordlevel, 4 ids, run by tokenizers, eos '{END}'>"
    assert r"pattern \w+|\n," in repr(replace(tok, splitting=Splitting(pattern="\\w+|\n")))
