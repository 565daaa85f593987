import pytest

from tests.algorithms.material import trained
from tokenflow import ChunkCounts
from tokenflow.encoding import encoders


@pytest.mark.slow
def test_wide_batches_compress_as_batchbpe_does(shared):
    counts = ChunkCounts.load(shared / "data" / "fineweb-edu-1gb-counts.csv")
    options = {"batches": "wide", "runs": "disjoint", "special_tokens": []}
    tokenizer = trained(counts, vocab_size=50_304, **options)
    ids = encoders.build(tokenizer.encoder, tokenizer.vocabulary)(counts.chunks)
    assert ids.lengths @ counts.counts == pytest.approx(216_039_148, rel=0.001)
