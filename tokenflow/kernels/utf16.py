"""UTF-8 to UTF-16, little-endian on every machine."""

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.unicode import code_point


@kernel
def widen(text: Array, bounds: Array, wide: Array, ends: Array) -> None:
    """A byte that is not UTF-8 becomes a lone surrogate, as under Python's surrogateescape."""
    to = 0
    for row in range(len(bounds) - 1):
        at, end = bounds[row], bounds[row + 1]
        while at < end:
            code, size = code_point(text, at, end)
            if size == 1 and code >= 0x80:
                code = 0xDC00 | text[at]
            elif size == 4:
                high, code = 0xD7C0 + (code >> 10), 0xDC00 | code & 0x3FF
                wide[to], wide[to + 1], to = high & 0xFF, high >> 8, to + 2
            wide[to], wide[to + 1] = code & 0xFF, code >> 8
            at, to = at + size, to + 2
        ends[row + 1] = to
