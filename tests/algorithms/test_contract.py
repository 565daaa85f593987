"""What every algorithm that trains from counts must do."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tokenizers
from hypothesis import example, given
from hypothesis import strategies as st

import tokenflow
from tests.algorithms.material import counted, documents, spelled, trained
from tests.reference import segmenting
from tokenflow import Tokenizer
from tokenflow.algorithms.table import ALGORITHMS
from tokenflow.settings import TrainSettings
from tokenflow.settings.encoding import ENCODERS, GENERAL_ENCODERS
from tokenflow.settings.splitting import Splitting

VARIANTS = {
    **{
        name: {"algorithm": name}
        for name in ALGORITHMS
        if ALGORITHMS[name].needs(TrainSettings()).data != "text"
    },
    "wide": {"batches": "wide", "runs": "disjoint"},
    "frequency": {"algorithm": "wordpiece", "pair_score": "frequency"},
}
LEARNED = [name for name in VARIANTS if name != "byte"]
UNSEEN = [*documents(1, 8), "", "##", "###a", "‿a", "<unused 3>", "x" * 150, "\0\x7f\U0010ffff"]

every_variant = pytest.mark.parametrize("name", VARIANTS)
every_learned = pytest.mark.parametrize("name", LEARNED)


def settings_of(name):
    return VARIANTS[name] | ({} if name == "byte" else {"vocab_size": 800})


@cache
def tokenizer_of(name, **options):
    return trained(counted(), **settings_of(name), **options)


def rows(tokenizer, texts=UNSEEN, **options):
    return [row.tolist() for row in tokenizer.encode_batch(texts, **options)]


@every_variant
def test_bytes_come_first_and_special_tokens_last(name):
    tokenizer = tokenizer_of(name)
    assert tokenizer.vocab_size == settings_of(name).get("vocab_size", 258)
    assert tokenizer.decode_bytes(range(256)) == bytes(range(256))
    assert tokenizer.eos_id == tokenizer.token_id("<|endoftext|>") == tokenizer.vocab_size - 1


@every_variant
@given(st.lists(st.binary() | st.sampled_from(UNSEEN).map(str.encode), max_size=3))
@example([bytes(range(256)), b"the" * 30_000])
def test_any_bytes_round_trip(name, texts):
    tokenizer = tokenizer_of(name)
    assert [tokenizer.decode_bytes(ids) for ids in tokenizer.encode_batch(texts)] == texts


@every_variant
def test_saved_and_pickled_copies_agree(name, tmp_path):
    tokenizer = tokenizer_of(name)
    tokenizer.save(tmp_path)
    for copy in Tokenizer.load(tmp_path), pickle.loads(pickle.dumps(tokenizer)):
        assert copy.fingerprint == tokenizer.fingerprint
        assert rows(copy) == rows(tokenizer)


@every_learned
def test_the_order_of_the_counts_does_not_matter(name):
    shuffled = counted().take(np.random.default_rng(0).permutation(len(counted())))
    assert trained(shuffled, **settings_of(name)).fingerprint == tokenizer_of(name).fingerprint


@pytest.mark.slow
@every_learned
def test_the_number_of_workers_does_not_matter(name, tmp_path):
    for number in range(5):
        (tmp_path / f"{number}.txt").write_bytes("@".join(documents(0)[number::5]).encode())
    for workers in 1, 5:
        tokenizer = tokenflow.train(
            str(tmp_path), separator="@", workers=workers, **settings_of(name)
        )
        assert tokenizer.fingerprint == tokenizer_of(name).fingerprint


@every_learned
@pytest.mark.parametrize("counts", [{}, {"a": 1}, {"ab": 2**60}, {"a" * 5000: 2}])
def test_counts_with_little_to_learn(name, counts):
    tokenizer = trained(counts, **settings_of(name))
    assert tokenizer.vocab_size < 800
    assert tokenizer.decode(tokenizer.encode("ab aaaa é")) == "ab aaaa é"


@every_learned
def test_no_token_exceeds_the_length_limit(name):
    assert max(map(len, tokenizer_of(name, max_token_length=3).vocabulary.tokens)) == 3


@pytest.mark.parametrize("name", [name for name in LEARNED if name != "parity"])
def test_the_stop_list_is_for_whole_chunks_only(name):
    tokenizer = tokenizer_of(name, stop_list_size=5)
    assert tokenizer.vocab_size == 800
    word = next(id for id in range(256, 261) if tokenizer.decode([id]).strip().isalpha())
    assert tokenizer.encode(tokenizer.decode([word])) == [word]
    assert word not in tokenizer.encode(tokenizer.decode([word]) + "qq")
    assert list(map(tokenizer.decode, rows(tokenizer))) == UNSEEN


@every_variant
def test_markers(name):
    tokenizer = tokenizer_of(name, bos_token="<s>", eos_token="</s>")
    ids = tokenizer.encode("the", add_bos=True, add_eos=True)
    assert ids == [tokenizer.vocab_size - 2, *tokenizer.encode("the"), tokenizer.vocab_size - 1]
    assert tokenizer.decode(ids) == "<s>the</s>"
    assert tokenizer.decode(ids, skip_special=True) == "the"
    assert tokenizer.eos_id not in tokenizer.encode("</s>")
    for option in "add_bos", "add_eos":
        with pytest.raises(ValueError, match=option):
            tokenizer_of(name, special_tokens=()).encode("the", **{option: True})


@every_variant
def test_decoding_what_a_model_may_emit(name):
    tokenizer = tokenizer_of(name)
    assert tokenizer.decode([97, 0xFF, 98]) == "a\ufffdb"
    assert tokenizer.decode([97, -1, tokenizer.vocab_size], ignore_unknown=True) == "a"
    with pytest.raises(ValueError, match="ignore_unknown"):
        tokenizer.decode([tokenizer.vocab_size])


@every_variant
def test_the_stream_decoder_holds_back_part_of_a_character(name):
    tokenizer, text = tokenizer_of(name), UNSEEN[0] + "𝄞"
    stream = tokenizer.stream_decoder(skip_special=True)
    pieces = [stream.feed(id) for id in tokenizer.encode(text, add_eos=True)]
    assert "".join(pieces) == text
    assert pieces[-5:] == ["", "", "", "𝄞", ""]
    assert (stream.feed(0xC3), stream.finish()) == ("", "\ufffd")


@every_learned
@pytest.mark.parametrize(
    ("digits", "groups"), [("single", list("1212127")), ("threes", ["1", "212", "127"])]
)
def test_digits(name, digits, groups):
    tokenizer = trained(counted(digits=digits), **settings_of(name))
    assert tokenizer.encode("".join(groups)) == [id for g in groups for id in tokenizer.encode(g)]


@every_variant
def test_any_vocabulary_by_longest_match_or_fewest_tokens(name, tmp_path):
    own, words = tokenizer_of(name), ["theingstioner", " reanoolé中文да"]
    tokens = set(own.vocabulary.tokens)
    for encoder, reference in (
        ("longest", lambda word: segmenting.ungreedy(word, tokens, 1)),
        ("fewest", lambda word: segmenting.fewest(word, tokens)),
    ):
        tokenizer_of(name, encoder=encoder).save(tmp_path)
        for tokenizer in Tokenizer.load(tmp_path), own.with_encoder(encoder):
            paths = [list(spelled(tokenizer, ids)) for ids in rows(tokenizer, words)]
            assert paths == [reference(word.encode()) for word in words]


@every_variant
def test_another_algorithms_rule_is_refused(name):
    tokenizer = tokenizer_of(name)
    for encoder in set(ENCODERS) - {tokenizer.encoder, *GENERAL_ENCODERS}:
        with pytest.raises(tokenflow.UsageError, match="fewest"):
            tokenizer.with_encoder(encoder)
        with pytest.raises(tokenflow.UsageError, match="fewest"):
            tokenizer_of(name, encoder=encoder)


@every_variant
@pytest.mark.parametrize("encoder", [None, "longest", "fewest"])
@pytest.mark.parametrize("pattern", ["gpt4", "none"])
def test_hugging_face_gives_equal_ids(name, encoder, pattern, tmp_path):
    tokenizer = replace(tokenizer_of(name), splitting=Splitting(pattern=pattern))
    tokenizer, path = tokenizer.with_encoder(encoder), tmp_path / "tokenizer.json"
    if encoder and tokenizer.vocabulary.continuing:
        with pytest.raises(tokenflow.TokenflowError, match="continuation pieces"):
            tokenizer.export(path)
        return
    tokenizer.export(path)
    texts = [text[:150] for text in UNSEEN] + ["a<|endoftext|>b"]
    theirs, back = tokenizers.Tokenizer.from_file(str(path)), Tokenizer.load(path)
    assert back.encoder == tokenizer.encoder
    for allowed in "all", "none":
        theirs.encode_special_tokens = allowed == "none"
        ids = rows(tokenizer, texts, allowed_special=allowed)
        assert [encoding.ids for encoding in theirs.encode_batch(texts)] == ids
        assert rows(back, texts, allowed_special=allowed) == ids
        assert theirs.decode_batch(ids, skip_special_tokens=False) == texts


@pytest.mark.parametrize("name", ["wordpiece", "unigram"])
def test_a_stop_list_is_not_exported(name, tmp_path):
    with pytest.raises(tokenflow.TokenflowError, match="stop list"):
        tokenizer_of(name, stop_list_size=5).export(tmp_path)


@every_variant
def test_the_pipeline_writes_the_same_ids(name, tmp_path):
    tokenizer, texts = tokenizer_of(name), documents(1, 8)
    tokenflow.encode(list(map(tokenflow.Text, texts)), tokenizer, tmp_path)
    written = [ids.tolist() for ids in tokenflow.open_shards(tmp_path)]
    assert written == rows(tokenizer, texts, add_eos=True)
