"""Any pattern cuts as `regex` does. TOKENFLOW_PATTERNS sets how many are drawn for each seed."""

import os
import random
import re

import numpy as np
import pytest
import unicodedata2

from tests import corpora
from tests.reference.bpe import cut_in_turn
from tokenflow import ChunkCounts, Ragged, Tokenizer, UsageError
from tokenflow.chunks import pattern_cache, split, tables, unicode16
from tokenflow.chunks.syntax import Uncompilable
from tokenflow.kernels.automaton import find_cuts
from tokenflow.settings import Splitting, patterns
from tokenflow.vocabulary.tokens import BYTES, Vocabulary

ATOMS = [
    *"aab .1中",
    *(r"\s", r"\S", r"\n", r"\d", r"\w", r"\p{L}", r"\p{Lu}", r"\P{N}", r"\p{Han}", r"\udcff"),
    *("[ab]", "[^a]", r"[^\s\p{L}]", "[]a-cé]", "(?i:s)", "(?i:ab)", "(?s:.)", "[😀-😊]"),
]
REPEATS = ["?", "*", "+", "{2}", "{1}", "{1,3}", "{,2}", "{2,}"]
LETTERS = [*map(str.encode, "aaabbAB  \n\n12sSſé中😀]."), b"\xff", b"\xe4\xb8", b"\x80"]


def random_regex(rng, depth=2):
    def item():
        draw = rng.random()
        if draw < 0.05:
            return rng.choice(["$", r"\Z"])
        text = rng.choice(ATOMS)
        if depth and draw < 0.35:
            opening = rng.choice(["(?:", "(?:", "(", "(?>", "(?=", "(?!"])
            text = f"{opening}{random_regex(rng, depth - 1)})"
        return text + (rng.choice(REPEATS) + rng.choice(["", "", "?", "+"])) * (rng.random() < 0.4)

    sizes = rng.choices(range(4), [1, 12, 10, 5], k=rng.randint(1, 3))
    return "|".join("".join(item() for _ in range(size)) for size in sizes)


def chunks(documents, pattern):
    blocks = split.split(Ragged.from_bytes(documents), Splitting(pattern=pattern))
    return [chunk for block in blocks for chunk in block.to_bytes()]


@pytest.mark.parametrize("seed", range(3))
def test_random_patterns_cut_random_texts_as_regex_does(seed):
    rng, drawn, ran = random.Random(seed), int(os.environ.get("TOKENFLOW_PATTERNS", 30)), 0
    for _ in range(drawn):
        steps = [random_regex(rng, depth) for depth in rng.choice([[2], [2], [1, 1], [0, 1, 0]])]
        try:
            automaton = tables.compile_steps(tuple(steps))
        except Uncompilable as reason:
            assert re.search("can match nothing|would have over", str(reason)), steps
            continue
        few, ran = rng.sample(LETTERS, rng.randint(2, 10)), ran + 1
        documents = [b"".join(rng.choices(few, k=rng.randrange(30))) for _ in range(150)]
        texts = Ragged.from_bytes([b"skipped", *documents])[1:]
        cuts = np.unpackbits(find_cuts(texts.values, texts.offsets, automaton), bitorder="little")
        expected = [piece for document in documents for piece in cut_in_turn(document, steps)]
        assert Ragged(texts.values, np.flatnonzero(cuts)).to_bytes() == expected, steps
    assert ran > drawn / 2


@pytest.mark.parametrize("name", split.STYLES)
def test_the_automaton_agrees_with_each_scanner_that_was_written_by_hand(name, caplog):
    documents = [*map(str.encode, corpora.documents(2, count=300)), b"", *corpora.BROKEN]
    assert chunks(documents, f"(?:{patterns.NAMED[name]})") == chunks(documents, name)
    assert not caplog.text


def test_long_runs_take_no_backtracking():
    run = b"a" * 1_000_000
    assert chunks([run + b"!", run], "(a|aa)+$|a+b") == [run + b"!", run]
    found = chunks([b"1" * 100_000], patterns.DIGITS["threes"])
    assert found == [b"1", *[b"111"] * 33_333]


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        (r"(a)\1", r"from \1 on"),
        (r"(?<=a)b", "from (?<=a)b on"),
        (r"(?:a*)+b", "can match nothing"),
        (r"(?V1)(?i:ss)", "one letter match two"),
        (r"[ab]{20}b", "states"),
        (r"a{1,3000}", "parts"),
        (r"\d{2}(?then)\ba(?then)\d", r"from \ba on"),
    ],
)
def test_what_cannot_be_compiled_runs_in_regex_with_one_warning(pattern, reason, caplog):
    text = "aab abb ß 12345 ".encode() + b"ab" * 20
    expected = cut_in_turn(text, pattern.split("(?then)"))
    assert chunks([text], pattern) == chunks([text], pattern) == expected
    tokenizer = Tokenizer(Vocabulary(BYTES), Splitting(pattern=pattern))
    assert tokenizer.encode(text) == list(text)
    [warning] = caplog.messages
    assert "slower" in warning and reason in warning


@pytest.mark.parametrize("pattern", ["(?:(?:a{1000}){1000}){1000}", r"([)]{9999}|\)b){9999,}"])
def test_a_pattern_that_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(UsageError, match="repeats"):
        Splitting.parse({"pattern": pattern})


def test_properties_are_those_of_unicode_16():
    categories = np.array([unicodedata2.category(chr(code)) for code in range(0x110000)])
    for name in ("Ll", "Lo", "M", "Nd", "P", "S", "Cn"):
        inside = np.char.startswith(categories, name)
        edges = np.flatnonzero(np.diff(inside, prepend=False))
        assert np.array_equal(unicode16.matching(rf"\p{{{name}}}"), edges), name
    assert unicode16.matching(r"[\p{Zl}\U00030000-\U0003ffff]")[2:].tolist() == [0x30000, 0x40000]


def test_a_damaged_entry_of_the_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENFLOW_CACHE", str(tmp_path))
    first = pattern_cache.tables_of(("a+",))
    [entry] = (tmp_path / "patterns").iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:99] + bytes(9) + whole[108:]):
        entry.write_bytes(damaged)
        assert all(map(np.array_equal, pattern_cache.tables_of(("a+",)), first))
    monkeypatch.setattr(pattern_cache, "compile_steps", None)
    assert all(map(np.array_equal, pattern_cache.tables_of(("a+",)), first))


def test_an_intersection_is_read_as_one():
    assert chunks([b"ab&1"], r"[\w&&[^b]]+") == [b"a", b"b&", b"1"]
    assert chunks([b"a&&b"], r"[a-z]&&\p{L}") == [b"a&&b"]
    for pattern in (r"[\p{L}&&abc]+", r"[a-z&&\x61-\x63]+", r"[a-c&&^ab]+"):
        assert chunks([b"abde&"], pattern) == [b"ab", b"de&"], pattern
    assert chunks([b"a&b"], r"[a&&]+") == [b"a&", b"b"]  # with no second set, it is the sign
    assert Splitting(pattern=patterns.NAMED["kimi"]).pattern == "kimi"


@pytest.mark.parametrize("name", ["qwen3.5", "tekken", "kimi"])
def test_what_was_saved_with_a_regex_that_now_has_a_name_keeps_its_bytes(name, tmp_path):
    typed = Splitting.model_construct(pattern=patterns.NAMED[name])
    Tokenizer(Vocabulary(BYTES), typed).save(tmp_path / "old")
    loaded = Tokenizer.load(tmp_path / "old")
    assert loaded.fingerprint == Tokenizer(Vocabulary(BYTES), typed).fingerprint
    assert loaded.splitting.to_saved() == {"pattern": patterns.NAMED[name]}
    [found] = split.split(Ragged.from_bytes([b"Hello world"]), loaded.splitting)
    assert found.to_bytes() == cut_in_turn(b"Hello world", [patterns.NAMED[name]])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["tekken", "kimi", "deepseek", r"\d(?then)\w+"])
def test_counts_remember_their_pattern(name, suffix, tmp_path):
    ChunkCounts.from_dict({"a": 1}, pattern=name).save(tmp_path / f"counts.{suffix}")
    assert ChunkCounts.load(tmp_path / f"counts.{suffix}").splitting.pattern == name
