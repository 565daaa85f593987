"""The formats that are tables, as plain readers find them."""

import random
from itertools import pairwise

import pytest

import tokenflow
from tests.shards.corpus import documents, ids_of, table_rows
from tokenflow import DataError


@pytest.mark.parametrize("format", ["parquet", "hf"])
def test_plain_text_has_a_row_for_each_document_also_after_an_append(
    encode, corpus, out, texts, format
):
    encode(corpus / "a.jsonl", format=format, val_fraction=0.05, shard_tokens=5000)
    encode(format=format, val_fraction=0.05, shard_tokens=5000, append=True)
    train, val = table_rows(out), table_rows(out, "validation")
    assert train == [{"input_ids": ids} for ids in documents(out)]
    assert sorted(row["input_ids"] for row in train + val) == sorted(map(ids_of, texts))
    tokenflow.verify(out)


@pytest.mark.parametrize("packing", ["concatenate", "best-fit"])
def test_packed_rows_have_their_sequences_and_no_padding(encode, out, tmp_path, packing):
    settings = {"sequence_length": 48, "packing": packing, "shard_tokens": 5000}
    encode(format="parquet", pad_token="<pad>", **settings)
    encode(output=tmp_path / "native", pad_token="<pad>", **settings)
    native, ours = tokenflow.open_shards(tmp_path / "native"), tokenflow.open_shards(out)
    padded = native.read(0, native.tokens)
    expected = []
    for row in padded.reshape(-1, 48).tolist():
        ids = [id for id in row if id != 258]
        ends = sorted({0, len(ids), *(n + 1 for n, id in enumerate(ids) if id == 256)})
        expected.append({"input_ids": ids, "seq_lengths": [b - a for a, b in pairwise(ends)]})
    assert table_rows(out) == expected
    generator = random.Random(0)
    for _ in range(50):
        start, stop = sorted(generator.choices(range(native.tokens + 1), k=2))
        assert ours.read(start, stop).tolist() == padded[start:stop].tolist()


@pytest.mark.parametrize("format", ["parquet", "hf"])
def test_a_damaged_table_is_named(encode, corpus, out, format):
    manifest = encode(corpus / "a.jsonl", format=format)
    path = out / manifest.shards[0].data.path
    whole = path.read_bytes()
    for at in range(0, len(whole), 16):
        path.write_bytes(
            whole[:at] + bytes(255 - b for b in whole[at : at + 16]) + whole[at + 16 :]
        )
        try:
            found = documents(out)
        except DataError as error:
            assert path.name in str(error)
        else:  # only `verify` reads checksums of whole files
            assert len(found) == 10
