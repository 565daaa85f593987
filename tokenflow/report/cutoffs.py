"""What each frequency cutoff would keep."""

from typing import NamedTuple

from tokenflow.counts.histogram import CountHistogram

CUTOFFS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)


class Kept(NamedTuple):
    cutoff: int
    chunks: int  # distinct ones
    chunk_share: float
    text_share: float


def kept_by_cutoff(histogram: CountHistogram) -> list[Kept]:
    counts, chunks, sizes = histogram.rows.T
    text = counts.astype(float) * sizes
    return [
        Kept(
            cutoff,
            int(chunks[kept].sum()),
            float(chunks[kept].sum() / chunks.sum()),
            float(text[kept].sum() / text.sum()),
        )
        for cutoff in CUTOFFS
        for kept in [counts >= cutoff]
    ]
