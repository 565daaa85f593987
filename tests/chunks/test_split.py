import random
import sys

import numpy as np
import pytest
import regex
import unicodedata2
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests import corpora
from tests.reference import bpe
from tokenflow import DataError, Ragged
from tokenflow.chunks import split as splitting
from tokenflow.kernels import unicode
from tokenflow.settings import Splitting, patterns

PIECES = [*map(str.encode, corpora.EDGES), *corpora.BROKEN]


def chunks(documents, **settings):
    blocks = splitting.split(Ragged.from_bytes(documents), Splitting.parse(settings))
    return [chunk for block in blocks for chunk in block.to_bytes()]


def expected(documents, pattern):
    steps = [f"(?V1){step}" if "&&" in step else step for step in pattern.split("(?then)")]
    return [chunk for document in documents for chunk in bpe.cut_in_turn(document, steps)]


@pytest.mark.parametrize("name", patterns.NAMED)
def test_scanners_equal_regex_on_edge_cases(name):
    rng = random.Random(name)
    for _ in range(1500 if name in splitting.STYLES else 150):
        few = rng.sample(PIECES, rng.randint(2, 12))
        documents = [b"".join(rng.choices(few, k=rng.randrange(90))) for _ in range(3)]
        assert chunks(documents, pattern=name) == expected(documents, patterns.NAMED[name])


@pytest.mark.parametrize("letters", ["aB中\u0301!' s", "/\n\r; a\u0301", "жЖǅʰ𝐀𝐚'ſl😀 "])
def test_o200k_equals_regex_where_it_differs_from_the_others(letters):
    rng = random.Random(letters)
    for _ in range(300):
        weights = [rng.random() ** 3 for _ in letters]
        documents = ["".join(rng.choices(letters, weights, k=200)).encode() for _ in range(2)]
        assert chunks(documents, pattern="o200k") == expected(documents, patterns.NAMED["o200k"])


def test_a_character_cut_by_the_end_of_a_document_is_not_joined_to_the_next():
    text = ("ж中😀 a" * 30).encode()
    for cut in range(100):
        documents = [text[:cut], text[cut:]]
        assert chunks(documents, pattern="gpt2") == expected(documents, patterns.NAMED["gpt2"])


@pytest.mark.parametrize("name", [*splitting.STYLES, "tekken", "none"])
def test_scanners_equal_regex_on_many_scripts_across_blocks(name):
    documents = [text.encode() for text in corpora.documents(1, count=600)]
    documents.append(b"".join(documents))
    assert chunks(documents, pattern=name) == expected(documents, patterns.NAMED[name])


@given(corpora.edgy_bytes)
def test_other_spellings_of_a_pattern_cut_alike(data):
    for spelling, name in patterns._NAME_OF.items():
        if spelling != "llama3":
            assert chunks([data], pattern=name) == expected([data], spelling)


def test_classes_are_those_of_unicode_16():
    assert unicodedata2.unidata_version == "16.0.0"
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    categories = np.array(list(map(unicodedata2.category, everything)))
    for kind, wanted in [
        (unicode.LETTER, "Lu Ll Lt Lm Lo"),
        (unicode.NUMBER, "Nd Nl No"),
        (unicode.UPPER, "Lu Lt Lm Lo Mn Mc Me"),
        (unicode.LOWER, "Ll Lm Lo Mn Mc Me"),
    ]:
        assert np.array_equal(unicode.CLASSES & kind > 0, np.isin(categories, wanted.split()))
    spaces = np.flatnonzero(unicode.CLASSES & unicode.SPACE).tolist()
    assert spaces == list(map(ord, regex.findall(r"\s", everything)))


@given(corpora.edgy_bytes)
def test_digit_groups_are_cut_before_the_pattern(data):
    for digits, group in [
        ("single", r"\p{N}"),
        ("threes", r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"),
    ]:
        pieces = bpe.chunks(data, group + r"|\P{N}+")
        assert chunks([data], pattern="gpt2", digits=digits) == expected(
            pieces, patterns.NAMED["gpt2"]
        )


@given(st.lists(corpora.edgy_bytes, max_size=3), st.sampled_from(["[a-z]+", r"\b", r"(\d)(\d)|x*"]))
def test_a_custom_pattern_loses_nothing(documents, pattern):
    found = chunks(documents, pattern=pattern)
    assert all(found) and b"".join(found) == b"".join(documents)


def test_a_custom_pattern_cuts_at_its_matches():
    assert chunks([b"a b", b"12cd"], pattern="[a-z]+") == [b"a", b" ", b"b", b"12", b"cd"]


def test_a_pattern_that_is_slow_on_each_of_many_short_documents_is_stopped(monkeypatch):
    monkeypatch.setattr(splitting, "PATTERN_SECONDS", 0.2)  # far more than one document takes
    with pytest.raises(DataError, match="for each MB"):
        tokenflow.count(tokenflow.Text(*["a" * 18 + "!"] * 5000), pattern=r"(a|aa)+\b$")


def test_a_runaway_pattern_is_stopped(monkeypatch):
    monkeypatch.setattr(splitting, "PATTERN_SECONDS", 0.05)
    with pytest.raises(DataError, match="backtrack"):
        chunks([b"a" * 60 + b"!"], pattern=r"(a|aa)+\b$")
