"""From chunks to counts, and the files that hold them."""

from tokenflow.counts.chunk_counts import ChunkCounts

__all__ = ["ChunkCounts"]
