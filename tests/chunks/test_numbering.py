import pickle
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokenflow import Ragged
from tokenflow.chunks.numbering import ChunkTable, hashes
from tokenflow.counts.chunk_counts import CountsBuilder
from tokenflow.settings import Splitting

rows = st.lists(st.binary(max_size=50) | st.integers(0, 60).map(bytes), max_size=30)


@given(st.lists(rows, max_size=4))
def test_chunks_are_numbered_in_the_order_first_seen(batches):
    table, seen = ChunkTable(), {}
    for batch in batches:
        numbers = [seen.setdefault(chunk, len(seen)) for chunk in batch]
        assert table.number(Ragged.from_bytes(batch)).tolist() == numbers
    assert table.chunks.to_bytes() == list(seen)


def test_counts_survive_the_table_growing():
    rng = random.Random(0)
    chunks = [b"x" * rng.randrange(40) + b"%d" % rng.randrange(4000) for _ in range(200_000)]
    tally = CountsBuilder()
    for batch in Ragged.from_bytes(chunks).batches(1_000_000):
        tally.add(batch, np.ones(len(batch), np.int64))
    counts = tally.to_counts(Splitting())
    assert dict(zip(counts.chunks.to_bytes(), counts.counts, strict=True)) == Counter(chunks)


@given(rows)
def test_a_hash_does_not_depend_on_the_neighbours(chunks):
    alone = [hashes(Ragged.from_bytes([chunk]))[0] for chunk in chunks]
    assert hashes(Ragged.from_bytes(chunks)).tolist() == alone


@given(rows, st.slices(30), st.integers(1, 100))
def test_a_ragged_behaves_as_a_list(items, part, size):
    ragged = Ragged.from_bytes(items)
    assert ragged[part].to_bytes() == items[part]
    assert pickle.loads(pickle.dumps(ragged[part])).to_bytes() == items[part]
    assert Ragged.from_arrow(ragged.to_arrow()[1:]).to_bytes() == items[1:]
    assert Ragged.concatenate([ragged[part], ragged]).to_bytes() == items[part] + items
    assert [row.tobytes() for batch in ragged.batches(size) for row in batch] == items


def test_rows_out_of_range_are_refused():
    with pytest.raises(IndexError):
        Ragged.from_bytes([b"a"]).take(np.array([1]))
