"""Laying documents out for a shard."""

from tokenflow.kernels.jit import Array, kernel


@kernel
def frame(ids: Array, offsets: Array, rows: Array, before: int, after: int, target: Array) -> None:
    """Copy these rows end to end, each between its markers. A negative marker is left out."""
    at = 0
    for row in rows:
        if before >= 0:
            target[at] = before
            at += 1
        # Indices that count from zero need no test for wrapping round, so the loop vectorizes.
        source, place = ids[offsets[row] : offsets[row + 1]], target[at:]
        for position in range(len(source)):
            place[position] = source[position]
        at += len(source)
        if after >= 0:
            target[at] = after
            at += 1
