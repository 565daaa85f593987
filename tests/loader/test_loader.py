import json
import pickle
import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenflow
from tests.reference import loader as plain
from tests.shards import chats
from tests.shards.corpus import BOS, EOS, TOKENIZER, ids_of, some_texts, write_jsonl
from tokenflow import Loader, UsageError, storage
from tokenflow.loader import order

TEXTS = some_texts(150)
LENGTH, SIZE = 32, 8
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role[0] }}:{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}<s>a:{% endif %}"
)
# A state as it was saved, and the first token of each row that came next.
SAVED = {
    "version": 1,
    "shards": "dc18f866c8955b9141888aaaa6070eb2",
    "sequence_length": 32,
    "seed": 0,
    "epoch": 1,
    "rows": 16,
}
NEXT = [230, 230, 50, 10, 165, 97, 98, 195]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("loader")


@pytest.fixture(scope="module")
def corpus(folder):
    return write_jsonl(folder / "texts.jsonl", TEXTS)


@pytest.fixture(scope="module")
def shards(folder, corpus):
    tokenflow.encode(corpus, TOKENIZER, folder / "plain", shard_tokens=900)
    return folder / "plain"


def loader_of(shards, **options):
    return Loader(shards, **{"sequence_length": LENGTH, "global_batch_size": SIZE} | options)


def listed(batch):
    return {name: values.tolist() for name, values in batch.items()}


def rows_in(batches):
    return [tuple(row) for batch in batches for row in batch["input_ids"].tolist()]


def check(loader, rows, length, pad=EOS):
    rows = rows + [[]] * (-len(rows) % SIZE)
    expected = [plain.batch(rows[at : at + SIZE], length, pad) for at in range(0, len(rows), SIZE)]
    assert list(map(listed, loader)) == expected


def all_trained(documents):
    return plain.stream(documents, [[True] * len(ids) for ids in documents])


@pytest.mark.parametrize("length", [1, 32, 2000])
def test_batches_equal_the_plain_ones(shards, length):
    rows = plain.cut(all_trained(list(map(ids_of, TEXTS))), length)
    check(loader_of(shards, sequence_length=length, seed=None), rows, length)
    types = {name: str(values.dtype) for name, values in loader_of(shards)[0].items()}
    assert types == dict.fromkeys(types, "int64") | {"cu_seqlens": "int32"}


@pytest.mark.parametrize(
    ("format", "packing"), [("native", "best-fit"), ("parquet", "concatenate")]
)
def test_packed_rows_keep_their_boundaries(corpus, tmp_path, format, packing):
    options = {"format": format, "packing": packing, "shard_tokens": 640, "pad_token": "<pad>"}
    tokenflow.encode(corpus, TOKENIZER, tmp_path, sequence_length=LENGTH, **options)
    stored, loader = tokenflow.open_shards(tmp_path), loader_of(tmp_path, seed=None)
    # No text holds a marker, so here the ids alone show where documents end.
    tokens, document = [], 0
    for id in stored.read(0, stored.tokens).tolist():
        is_padding = id == stored.manifest.ids.pad
        tokens.append((id, None if is_padding else document, not is_padding))
        document += id == EOS
    check(loader, plain.cut([tokens], LENGTH), LENGTH, stored.manifest.ids.pad)
    with pytest.raises(UsageError, match="rows of 32 tokens, not 16"):
        loader_of(tmp_path, sequence_length=16)


def test_conversations_stay_whole_and_keep_their_masks(tmp_path):
    chance = random.Random(0)
    turns = [(f"q{n}" * chance.randint(1, 5), "r" * chance.randint(1, 9)) for n in range(60)]
    rows = [
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]}
        for q, a in turns
    ]
    (template := tmp_path / "t.jinja").write_text(TEMPLATE)
    out = tmp_path / "out"
    tokenflow.encode(rows, TOKENIZER, out, chat=True, chat_template=template, shard_tokens=300)
    documents = [[257, *ids_of(f"u:{q}"), 257, *ids_of(f"a:{a}")] for q, a in turns]
    masks = [[False] * (len(q) + 7) + [True] * (len(a) + 1) for q, a in turns]
    expected = plain.whole(plain.stream(documents, masks), 64)
    check(loader_of(out, sequence_length=64, seed=None), expected, 64, pad=0)
    with pytest.raises(UsageError, match="--max-length 16"):
        loader_of(out, sequence_length=16)


def test_a_packed_mix_gives_whole_chats_with_its_text_and_without(corpus, tmp_path):
    (template := tmp_path / "t.jinja").write_text(chats.TEMPLATE)
    file, out = chats.write_chats(tmp_path / "c.jsonl", chats.some_chats(30)), tmp_path / "out"
    inputs = {
        "a": {"inputs": file, "chat": True, "weight": 1},
        "b": {"inputs": corpus, "weight": 1},
    }
    settings = {"chat_template": template, "train_on": "all", "shard_tokens": 1024}
    tokenflow.encode(inputs, TOKENIZER, out, sequence_length=256, **settings)
    whole = {tuple(chats.marked(chat)[0]) for chat in chats.some_chats(30)}
    for source in (None, "a"):
        loader = loader_of(out, sequence_length=None, source=source)
        parts = (np.split(batch["input_ids"].ravel(), batch["cu_seqlens"]) for batch in loader)
        assert {tuple(ids) for own in parts for ids in own if BOS in ids} == whole

    tokenflow.encode(inputs, TOKENIZER, tmp_path / "loose", **settings)
    with pytest.raises(UsageError, match="--max-length 32"):
        loader_of(tmp_path / "loose")
    assert len(loader_of(tmp_path / "loose", source="b"))


@pytest.mark.parametrize("together", [1 << 24, 40])
def test_each_epoch_holds_every_row_once(shards, monkeypatch, together):
    monkeypatch.setattr(order, "GROUP_DOCUMENTS", together)
    monkeypatch.setattr(order, "_AHEAD", 20)
    stored, loader = rows_in(loader_of(shards, seed=None)), loader_of(shards)
    epochs = [rows_in(loader), rows_in(loader), rows_in(loader_of(shards, seed=1))]
    assert all(Counter(rows) == Counter(stored) for rows in epochs)
    assert len({*map(tuple, epochs), tuple(stored)}) == 4
    assert rows_in(loader_of(shards, drop_last=True)) == epochs[0][:-SIZE]


@given(st.integers(1, 300), st.text(max_size=3))
def test_any_number_of_rows_is_permuted(count, key):
    assert sorted(order.permuted(np.arange(count), count, key)) == list(range(count))


def test_every_order_is_about_as_likely():
    seen = Counter(tuple(order.permuted(np.arange(3), 3, str(seed))) for seed in range(300))
    assert len(seen) == 6
    assert min(seen.values()) > 25


def over_resumes(shards, take):
    """Two epochs' rows, on a changing number of ranks. `take` gives a rank's batches and state."""
    steps, state, rows = len(loader_of(shards)), None, []
    for ranks, number in [(1, 3), (4, 2), (2, steps - 5), (4, 2), (2, steps - 2)]:
        loaders = [loader_of(shards, rank=rank, world_size=ranks) for rank in range(ranks)]
        for loader in loaders if state else ():
            loader.load_state_dict(json.loads(json.dumps(state)))
        batches, states = zip(*(take(loader, number) for loader in loaders), strict=True)
        rows += rows_in(batch for step in zip(*batches, strict=True) for batch in step)
        state = states[0]
        assert states == (state,) * ranks
    return rows


def two_epochs(shards):
    loader = loader_of(shards)
    return rows_in(loader) + rows_in(loader)


def test_ranks_and_resumes_change_nothing(shards):
    def take(loader, number):
        copy = pickle.loads(pickle.dumps(loader))
        return list(islice(copy, number)), copy.state_dict()

    assert over_resumes(shards, take) == two_epochs(shards)


def test_a_saved_state_still_resumes_where_it_did(shards):
    loader = loader_of(shards)
    loader.load_state_dict(SAVED)
    assert loader[0]["input_ids"][:, 0].tolist() == NEXT


def test_the_batch_may_grow(shards):
    small, large = loader_of(shards), loader_of(shards, global_batch_size=2 * SIZE)
    large.load_state_dict(small.state_dict(steps=3))
    assert rows_in([large[0]]) == rows_in([small[3], small[4]])


def test_a_bucket_gives_the_same(shards):
    for path in filter(lambda path: path.is_file(), shards.rglob("*")):
        storage.write(f"memory://loader/{path.relative_to(shards)}", path.read_bytes())
    assert list(map(listed, loader_of("memory://loader"))) == list(map(listed, loader_of(shards)))


@pytest.mark.parametrize(
    ("options", "changed", "message"),
    [
        ({"world_size": 3}, {}, "multiple of world_size"),
        ({"rank": 1}, {}, "less than world_size"),
        ({"sequence_length": None}, {}, "not packed"),
        ({"global_batch_size": 2.0}, {}, "whole number"),
        ({"global_batch_size": 9999, "drop_last": True}, {}, "fill no batch"),
        ({"seed": 1}, {}, "seed=0"),
        ({"sequence_length": 16}, {}, "sequence_length=32"),
        ({}, {"shards": "other"}, "other shards"),
        ({}, {"version": 2}, "newer"),
    ],
)
def test_mistakes_are_named(shards, options, changed, message):
    state = loader_of(shards).state_dict() | changed
    with pytest.raises(UsageError, match=message):
        loader_of(shards, **options).load_state_dict(state)


@pytest.mark.torch
@pytest.mark.parametrize("workers", [0, 2])
def test_in_a_data_loader(shards, workers):
    from torch.utils.data import DataLoader

    def take(loader, number):
        batches = list(islice(DataLoader(loader, batch_size=None, num_workers=workers), number))
        return batches, loader.state_dict(steps=number)

    assert over_resumes(shards, take) == two_epochs(shards)


@pytest.mark.torch
@pytest.mark.parametrize("workers", [0, 2])
def test_in_a_stateful_data_loader(shards, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    steps, state, rows, epoch = len(loader_of(shards)), None, [], 0
    for ranks, number in [(1, 3), (2, 2), (4, steps - 3), (2, 2), (1, steps - 4)]:
        taken = []
        for rank in range(ranks):
            loader = loader_of(shards, rank=rank, world_size=ranks)
            batches = StatefulDataLoader(loader, batch_size=None, num_workers=workers)
            if state:
                batches.load_state_dict(state)
            own = []
            for now in range(epoch, 2):
                loader.set_epoch(now)
                own += islice(batches, number - len(own))
                if len(own) == number:
                    break
            taken.append(own)
        state, epoch = batches.state_dict(), now
        rows += rows_in(batch for step in zip(*taken, strict=True) for batch in step)
    assert rows == two_epochs(shards)
