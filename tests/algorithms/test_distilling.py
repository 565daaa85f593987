"""Mining and scoring, against brute force."""

import random
import re
from collections import Counter

import numpy as np
import pytest

from tests.reference import segmenting
from tokenflow.algorithms.base import Context
from tokenflow.algorithms.distilled import passes
from tokenflow.algorithms.distilled.candidates import Miner
from tokenflow.algorithms.distilled.index import Finder
from tokenflow.algorithms.distilled.passes import schedule
from tokenflow.kernels.scoring import UNIT
from tokenflow.ragged import Ragged
from tokenflow.settings import Splitting, TrainSettings

WORDS = ["the", "cat", "sat", "on", "The", "mat.", "(cat)", "don't", "été", "42", "\n", "nation"]


def sample(seed, words=60):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randrange(words))).encode() for _ in range(8)]


def mined(texts, shares=1, **options):
    settings = TrainSettings.parse({"algorithm": "distilled", "vocab_size": 9999} | options)
    rows = Ragged.from_bytes(texts)
    miner = Miner.of(settings, settings.only(Splitting), len(rows.flat))
    return miner.candidates(rows, Context(threads=shares))


@pytest.mark.parametrize("seed", range(4))
def test_unfiltered_mining_counts_every_frequent_substring(seed):
    texts = sample(seed)
    pool, counts = mined(texts, 3, mode="unfiltered", max_token_length=9, min_occurrences=3)
    found = dict(zip(pool.to_bytes()[256:], counts[256:].tolist(), strict=True))
    spans = [(t, at, at + size) for t in texts for at in range(len(t)) for size in range(2, 10)]
    seen = Counter(text[start:stop] for text, start, stop in spans if stop <= len(text))
    frequent = {string: count for string, count in seen.items() if count >= 3}
    assert found.items() <= frequent.items()
    for string in frequent.keys() - found.keys():
        assert any(seen[string + bytes([byte])] == seen[string] for byte in range(256))


def test_the_pool_is_the_same_however_the_work_is_shared():
    assert mined(sample(0), 1)[0].to_bytes() == mined(sample(0), 7)[0].to_bytes()


def strings(**options):
    return [s.decode(errors="ignore") for s in mined(sample(1, 600), **options)[0].to_bytes()[256:]]


def test_modes_filter_the_candidates():
    unfiltered, clean, strict = (set(strings(mode=m)) for m in ("unfiltered", "clean", "strict"))
    assert strict < clean < unfiltered
    assert "cat " in unfiltered and not any(re.search(r"\w.*\S \Z|\w \Z", s) for s in clean)
    assert {" mat.", " (cat)", "at the"} <= clean
    assert {" the cat", " don't", " été"} <= strict
    for string in filter(re.compile(r"\w").search, strict):
        assert re.fullmatch(r" ?[\w']+|( [\w']+)+", string)
        assert string.count(" ") < 2 or string.split()[-1] in [*WORDS, "mat", "don"]


def is_mined(string, **options):
    """Whether it becomes a candidate, if it is often followed by a new line or a comma."""
    texts = [f"{before}{string}{after}".encode() for before in "\t;" for after in "\n,"]
    return string.encode() in mined(texts, **options)[0].to_bytes()


# What each mode is the last to allow.
LAST_TO_ALLOW = {
    "clean": ["end.\n", "a  b", "\n\nThe", "42\t", "été\u00a0"],
    "balanced": [
        *[" (cat", " cat)", ' cat"', " cat's'", " cat...", ", and", " cat, the", "a1", "3.14"],
        *["at the", " in 1990", "a--b", "(cat]", "((", '");', "\nthe"],
    ],
    "consistent": [
        *[" cat", "ing", " the cat", " the cat.", "ing,", " don't", "'s", " well-known", " e.g."],
        *["snake_case", " 42", "42%", " (cat)", '"cat"', "[0]", "()", ");\n", " ->", "\n    "],
        *[" été,", "你好。", " नमस्ते", " «да»"],
    ],
}


@pytest.mark.parametrize("last", LAST_TO_ALLOW)
def test_the_rules_of_balanced_and_consistent(last):
    modes = list(LAST_TO_ALLOW)
    for string in LAST_TO_ALLOW[last]:
        allowing = [mode for mode in modes if is_mined(string, mode=mode)]
        assert allowing == modes[: modes.index(last) + 1], string


@pytest.mark.parametrize("mode", ["balanced", "consistent"])
def test_a_word_ends_in_a_marker_only_after_a_stop_or_a_hyphen(mode):
    for string in " cat.C", " well-D", "C cat", "DW nasa", " theC cat", " well-D known", ",C":
        assert is_mined(string, mode=mode, capcode=True), string
    for string in " theC", " cat,C", " catDC":
        assert is_mined(string, capcode=True) and not is_mined(string, mode=mode, capcode=True)
    assert is_mined(" theC", mode=mode)  # without capcode it is a letter


@pytest.mark.parametrize("mode", ["balanced", "consistent"])
def test_a_phrase_does_not_stop_inside_a_word(mode):
    texts = [b" of the nation", b" of the native", b" of the.x", b" of the.y"]
    clean, stricter = (set(mined(texts, mode=m)[0].to_bytes()) for m in ("clean", mode))
    assert b" of the nati" in clean - stricter
    assert {b" nati", b" of the", b" of the."} <= stricter


@pytest.mark.parametrize("most", [1, 2])
def test_words_per_token_are_limited(most):
    assert max(len(re.findall(r"[\w']+", s)) for s in strings(max_words=most)) == most


def scored(seed, **step):
    texts = sample(seed, 12)
    pool, _ = mined(texts, max_token_length=12)
    members = np.flatnonzero(np.random.default_rng(seed).random(len(pool)) < 0.3)
    members = np.union1d(members, range(256))
    selection = passes.Selection(members, members, members)
    finder = Finder(pool)
    index = finder.index(Ragged.from_bytes(texts))
    scores = passes.score(passes.Pass(0, **step), selection, finder.table(), index)
    return texts, pool.to_bytes(), pool.take(members).to_bytes(), scores


def never_repeats(string, texts):
    return all(text.find(string) == text.rfind(string) for text in texts)


def cost(text, tokens):
    return len(segmenting.fewest(text, tokens))


@pytest.mark.parametrize("seed", range(3))
def test_a_token_used_once_is_worth_what_its_removal_costs(seed):
    texts, _, members, scores = scored(seed)
    tokens, checked = set(members), 0
    for token, (loss, uses) in zip(members[256:], scores[256:], strict=True):
        extra = sum(cost(t, tokens - {token}) - cost(t, tokens) for t in texts if token in t)
        if never_repeats(token, texts):
            assert loss == extra * UNIT and (uses or not extra)
            checked += extra > 0
    assert checked


@pytest.mark.parametrize("seed", range(3))
def test_a_revival_never_promises_more_than_a_candidate_saves(seed):
    texts, pool, members, scores = scored(seed, revives=True)
    tokens, promised, real = set(members), 0, 0
    for string, (gain, _) in zip(pool[256:], scores[256:], strict=True):
        if never_repeats(string, texts):
            saved = sum(cost(t, tokens) - cost(t, tokens | {string}) for t in texts if string in t)
            assert gain <= saved * UNIT
            promised, real = promised + gain, real + saved * UNIT
    assert promised > 0.9 * real


@pytest.mark.parametrize("branches", [1, 2])
def test_scoring_for_an_encoder_follows_its_choices(branches):
    texts, _, members, scores = scored(0, branches=branches)
    used = Counter(t for text in texts for t in segmenting.ungreedy(text, set(members), branches))
    assert scores[256:, 1].tolist() == [used[token] for token in members[256:]]


@pytest.mark.parametrize("pool", [256, 300, 301, 5000, 10**7])
def test_each_stage_of_a_schedule_ends_by_pruning_to_its_size(pool):
    ends = [stage[-1] for stage in schedule(pool, [4000, 300, 256], 0)]
    assert [(end.size, end.revives) for end in ends] == [(4000, False), (300, False), (256, False)]
