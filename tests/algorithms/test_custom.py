"""Users' own algorithms."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests.algorithms.material import counted, spelled, tiny_counts, trained
from tests.reference import merging
from tokenflow import ChunkCounts, TokenflowError, UsageError
from tokenflow.algorithms.scored import learn_merges


@pytest.mark.parametrize(
    ("result", "encoder", "path"),
    [
        ([(b"b", b"c"), (b"a", b"b")], "merges", (b"a", b"bc")),
        ([b"bc", b"ab", b"a"], "longest", (b"ab", b"c")),
        ({b"ab": -3, b"bc": -1.1}, "viterbi", (b"a", b"bc")),
    ],
)
def test_the_result_sets_the_encoder(result, encoder, path):
    tokenizer = trained({"a": 1}, vocab_size=259, algorithm=lambda counts, size: result)
    assert (tokenizer.encoder, tokenizer.vocab_size) == (encoder, 259)
    assert spelled(tokenizer, tokenizer.encode("abc")) == path


def test_it_gets_the_counts_in_order_and_the_room_that_is_left():
    class Spy:
        def train(self, counts, size):
            self.given = list(counts.to_dict()), size
            return []

    spy = Spy()
    counts = {"c": 1, "b": 1, "a": 3, "the": 9}
    assert trained(counts, vocab_size=300, stop_list_size=1, algorithm=spy).algorithm == "Spy"
    assert spy.given == (["a", "b", "c"], 298)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "None. Return merges"),
        (["ab"], "'ab'. Return merges"),
        ([b""], "Return merges"),
        ([(b"ab", b"c")], "exist by then"),
        ([(97, 98)], "as bytes"),
        ({b"ab": float("nan")}, "finite"),
        ([b"ab", b"cd", b"ef"], "259 tokens"),
    ],
)
def test_a_wrong_result_is_explained(result, message):
    with pytest.raises(TokenflowError, match=message):
        trained({"a": 1}, vocab_size=259, algorithm=lambda counts, size: result)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("no_such_module:x", "imported"),
        ("math:x", "imported"),
        ("math:pi", "function"),
        (3, "func"),
        (lambda counts: [], r"train\(counts, size\)"),
        (type("Tuned", (), {"__init__": lambda self, rate: None, "train": None}), "an instance"),
    ],
)
def test_what_is_no_algorithm_is_refused(choice, message):
    with pytest.raises(UsageError, match=message):
        trained({"a": 1}, vocab_size=300, algorithm=choice)


@given(tiny_counts, st.integers(256, 290), st.integers(1, 5), st.integers(1, 4))
def test_merging_by_a_score_equals_the_reference(counts, size, least, batch_size):
    def score(count, left, right, left_length, right_length):
        return count * left_length / (left * right + right_length)

    tokens, expected = [bytes([byte]) for byte in range(256)], []
    words = [(list(chunk), count) for chunk, count in counts.items()]
    while len(tokens) < size:
        uses = merging.count_tokens(words)
        scores = {
            (x, y): score(total, uses[x], uses[y], len(tokens[x]), len(tokens[y]))
            for (x, y), total in merging.count_pairs(words).items()
            if total >= least
        }
        best = sorted(sorted(scores), key=scores.get, reverse=True)[:batch_size]
        if not (batch := merging.without_overlaps(best)[: size - len(tokens)]):
            break
        new_ids = {pair: id for id, pair in enumerate(batch, len(tokens))}
        words = [(merging.replace(word, new_ids), count) for word, count in words]
        expected += [(tokens[x], tokens[y]) for x, y in batch]
        tokens += [tokens[x] + tokens[y] for x, y in batch]
    options = {"min_count": least, "batch_size": batch_size}
    learned = learn_merges(ChunkCounts.from_dict(counts), size, lambda p: score(*p), **options)
    assert learned == expected


@pytest.mark.parametrize("score", [lambda pairs: 1, lambda pairs: pairs.pair_count * float("nan")])
def test_a_wrong_score_is_explained(score):
    with pytest.raises(UsageError, match="a number for each pair"):
        learn_merges(counted(), 300, score)


def test_a_lambda_reaches_the_workers():
    text, token = tokenflow.Text("abc"), b"bc"
    tokenizer = tokenflow.train(text, vocab_size=258, algorithm=lambda counts, size: [token])
    assert tokenizer.encode("abc") == [97, 256]
