"""Pieces, and the steps that copy them, without a pipeline."""

import numpy as np
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

import tokenflow
from tests.shards.corpus import EOS, TOKENIZER, documents, ids_of, write_jsonl
from tokenflow.settings import Sharding
from tokenflow.shards import assemble, packing, shuffle
from tokenflow.shards.index import INDEX
from tokenflow.shards.layout import choose_ids
from tokenflow.shards.pieces import Column, PieceStore

ROWS = Sharding(sequence_length=64)


class WithParity(PieceStore):
    @property
    def columns(self):
        return super().columns | {"odd": Column("uint8", EOS % 2)}


@pytest.fixture
def store(tmp_path):
    return WithParity(str(tmp_path), choose_ids(TOKENIZER, ROWS))


@pytest.fixture
def piece(store):
    generator = np.random.default_rng(0)
    with store.writing("first") as writer:
        for row, length in enumerate(generator.integers(1, 100, 60).tolist()):
            ids = generator.integers(0, 256, length, np.uint16)
            index = pa.Table.from_pylist(
                [{"start": 0, "length": length, "file": 0, "row": row}], INDEX
            )
            writer.add({"ids": ids, "odd": (ids % 2).astype(np.uint8)}, index)
    return writer.piece


def test_shuffling_and_packing_copy_every_column(store, piece):
    shuffled = shuffle.deal(store, [piece.whole()], 1, "seed", "shuffled").piece
    packed = packing.pack(store, 64, [shuffled.whole()], "packed")
    first, *later = (np.load(store.locate(p.data.path)) for p in (piece, shuffled, packed))
    for own, ids in zip((shuffled, packed), later, strict=True):
        assert sorted(ids[ids != EOS]) == sorted(first)
        assert ids[: len(first)].tolist() != first.tolist()
        assert np.load(store.locate(own.columns["odd"].path)).tolist() == (ids % 2).tolist()


def test_results_survive_json(store, piece):
    shard = assemble.Assembler(store, ROWS, "name", ["file"])([piece.whole()], "shard")
    for result in (piece, shard, shuffle.deal(store, [piece.whole()], 3, "seed", "dealt")):
        adapter = TypeAdapter(type(result))
        assert adapter.validate_json(adapter.dump_json(result)) == result


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"shard_tokens": 500},
        {"min_shard_tokens": 5},
        {"sequence_length": 9},
        {"format": "olmo"},
    ],
)
def test_only_plain_native_shards_are_pieces_as_they_lie(store, piece, settings):
    sharding = Sharding(**settings)
    assert assemble.copies_nothing(sharding) == (not settings)
    if not settings:
        [spans] = assemble.plan([piece.whole()], sharding)
        assert assemble.Assembler(store, sharding, "name", ["file"])(spans, "shard").piece == piece


@pytest.mark.parametrize(
    "settings", [{}, {"shuffle": 1}, {"sequence_length": 16, "packing": "best-fit"}]
)
def test_tiny_documents_are_loaded_a_few_at_a_time(encode, out, tmp_path, monkeypatch, settings):
    texts, loaded = [str(number) for number in range(1000)], []

    def load(store, stream, load=PieceStore.load):
        columns, index = load(store, stream)
        loaded.append(len(index))
        return columns, index

    monkeypatch.setattr("tokenflow.shards.pieces._DOCUMENTS_LOADED", 100)
    monkeypatch.setattr(PieceStore, "load", load)
    encode(corpus := write_jsonl(tmp_path / "tiny.jsonl", texts), **settings)
    assert sorted(documents(out)) == sorted(map(ids_of, texts))
    assert max(loaded, default=0) <= 200
    tokenflow.verify(out, corpus)
