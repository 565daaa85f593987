"""Splitting, shuffling, packing and mixing."""

from collections import Counter
from itertools import chain, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests.shards.corpus import PAD, contents, documents, ids_of, some_texts, write_jsonl
from tokenflow import Text, UsageError
from tokenflow.pipelines.verify import verify
from tokenflow.shards.packing import best_fit

pytestmark = pytest.mark.thorough


def test_copies_of_a_text_fall_on_the_same_side(encode, tmp_path, out, texts):
    copies = [
        write_jsonl(tmp_path / f"{n}.jsonl", own) for n, own in enumerate([texts, texts[::-1]])
    ]
    encode(copies, val_fraction=0.25)
    train, val = (Counter(map(tuple, documents(out, split))) for split in ("train", "val"))
    assert not train & val
    assert train + val == {tuple(ids_of(text)): 2 for text in texts}
    assert 70 < len(val) < 130


def test_a_shuffle_keeps_each_document_once_and_mixes_all_files(encode, tmp_path):
    texts = [str(number) for number in range(10**4)]
    files = [write_jsonl(tmp_path / f"{n}.jsonl", texts[n * 1000 :][:1000]) for n in range(10)]
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        encode(files, output=tmp_path / name, shuffle=seed, shard_tokens=5000)
    shards = tokenflow.open_shards(tmp_path / "a")
    order = np.array([int(bytes(ids[:-1].tolist())) for ids in shards])
    assert sorted(order) == list(range(10**4))
    for numbers in np.split(order, shards.first_documents[1:-1]):
        assert set(numbers // 1000) == set(range(10))
    # Neither far nor near is any trace of the old order left.
    assert abs(np.corrcoef(order, np.arange(10**4))[0, 1]) < 0.04
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.04
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert documents(tmp_path / "a") != documents(tmp_path / "c")


@pytest.mark.slow
def test_every_order_is_as_likely_when_no_two_documents_fit_in_memory(encode, out, monkeypatch):
    monkeypatch.setattr("tokenflow.shards.shuffle.BLOCK_TOKENS", 3)
    orders = Counter()
    for seed in range(180):
        encode(Text("a", "b", "c"), shuffle=seed, overwrite=True)
        orders[tuple(ids[0] for ids in documents(out))] += 1
    assert all(15 <= orders[order] <= 45 for order in permutations(b"abc"))


def test_a_document_larger_than_memory_allows_is_shuffled_too(encode, out):
    texts = ["x" * 12_000, *some_texts(20), "y" * 7000]
    encode(Text(*texts), shuffle=0)
    assert sorted(documents(out)) == sorted(map(ids_of, texts))


def rows_and_padding(out):
    return (
        np.concatenate([np.load(path) for path in sorted(out.glob(f"train-*.{kind}.npy"))])
        for kind in ("tokens", "padding")
    )


def test_concatenating_cuts_rows_and_pads_only_the_last(encode, corpus, out, texts):
    manifest = encode(sequence_length=64, shard_tokens=1000, pad_token="<pad>")
    stream = list(chain(*map(ids_of, texts)))
    rows, padding = rows_and_padding(out)
    assert rows.shape[1] == 64
    assert rows.ravel().tolist() == stream + [PAD] * (-len(stream) % 64)
    assert padding.tolist() == (rows == PAD).sum(axis=1).tolist()
    assert {shard.tokens for shard in manifest.shards[:-1]} == {960}
    assert documents(out) == list(map(ids_of, texts))
    verify(out, corpus)


@pytest.mark.parametrize("length", [32, 128])
def test_best_fit_cuts_no_document_that_fits(encode, corpus, out, texts, length):
    encode(sequence_length=length, packing="best-fit", shard_tokens=1000, pad_token="<pad>")
    rows, padding = rows_and_padding(out)
    bodies = [row[: length - pads].tolist() for row, pads in zip(rows, padding, strict=True)]
    assert list(chain(*bodies)) == list(chain(*documents(out)))
    assert sorted(documents(out)) == sorted(map(ids_of, texts))
    spelled = "|".join("".join(map(chr, body)) + "\0" for body in bodies)
    assert all("".join(map(chr, ids)) in spelled for ids in documents(out) if len(ids) <= length)
    assert padding.sum() == (rows == PAD).sum() < 0.06 * rows.size
    assert np.array_equal(list(tokenflow.open_shards(out).windows(length)), rows)
    verify(out, corpus)


@given(st.lists(st.integers(1, 40), max_size=30), st.integers(1, 12))
def test_best_fit_cuts_a_long_document_no_more_than_it_must(lengths, row):
    order, starts, total = best_fit(np.array(lengths, np.int64), row)
    assert sorted(order) == list(range(len(lengths)))
    assert total % row == 0
    for document, start, following in zip(order, starts, [*starts[1:], total], strict=False):
        end = start + lengths[document]
        assert following == end or following == end + -end % row
        assert (end - 1) // row - start // row + 1 == -(-lengths[document] // row)


@pytest.fixture
def named(tmp_path):
    return {
        "web": write_jsonl(tmp_path / "web.jsonl", some_texts(400, 1)),
        "code": write_jsonl(tmp_path / "code.jsonl", some_texts(100, 2)),
    }


def weighted(named, **weights):
    return {name: {"inputs": named[name], "weight": weight} for name, weight in weights.items()}


def test_named_sources_get_their_own_folders_settings_and_totals(encode, named, out):
    manifest = encode(named | {"ids": {"inputs": named["code"], "text_column": "id"}})
    expected = {
        "web": some_texts(400, 1),
        "code": some_texts(100, 2),
        "ids": [f"code/{number}" for number in range(100)],
    }
    for source in manifest.sources:
        ids = list(map(ids_of, expected[source.name]))
        assert documents(out, source=source.name) == ids
        assert source.tokens == sum(map(len, ids))
        assert (out / source.name / "train-00000.tokens.npy").exists()
    assert len(documents(out)) == 600
    verify(out, list(named.values()))


@pytest.mark.parametrize("budget", [None, 4000, 30_000])
def test_a_mix_follows_its_weights_within_the_budget(encode, named, out, budget):
    manifest = encode(weighted(named, web=2, code=1), token_budget=budget, val_fraction=0.05)
    shards = tokenflow.open_shards(out)
    names = [shards.origin(number).source for number in range(len(shards))]
    tokens = Counter()
    for name, ids in zip(names, shards, strict=True):
        tokens[name] += len(ids)
    assert tokens["web"] / tokens["code"] == pytest.approx(2, rel=0.1)
    assert set(names[:30]) == {"web", "code"}
    copies = Counter(map(tuple, documents(out)))
    if budget:
        assert 0.9 * budget < shards.tokens <= budget
    else:
        assert "not_in_mix" not in manifest.sources[1].skipped
    assert max(copies.values()) == (3 if budget == 30_000 else 1)
    assert not set(copies) & set(map(tuple, documents(out, "val")))
    verify(out, list(named.values()))


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        ({"../up": "x"}, {}, "cannot be named"),
        ({"a": {"inputs": "x", "weight": 1}, "b": "y"}, {}, "b has no weight"),
        ({"a": {"inputs": "x", "wieght": 1}}, {}, "Did you mean weight"),
        ({"a": {"inputs": "x", "weight": 0}}, {}, "weight cannot be 0"),
        ({"a": "x", "A": "y"}, {}, "only in case"),
        ("x", {"token_budget": 5}, "each with a weight"),
        ({"a": {"inputs": Text("abc"), "weight": 1}}, {"token_budget": 2}, "No whole document"),
        ({"a": {"inputs": Text("abc"), "weight": 1}}, {"token_budget": "1B"}, "the limit is"),
        ({" the": 5}, {}, "counts"),
        ({}, {}, "no sources"),
    ],
)
def test_mistakes_in_sources(encode, inputs, settings, message):
    with pytest.raises(UsageError, match=message):
        encode(inputs, **settings)
