"""Counting each document's words, and finding its script."""

from tokenflow.kernels.jit import Array, kernel
from tokenflow.kernels.unicode import code_point

# The kinds of character that mean something here. Each later one is the letters of a script.
SPACE, NO_LETTER, HAN, KANA = range(4)


@kernel
def census(
    text: Array, offsets: Array, kinds: Array, sizes: Array, words: Array, scripts: Array
) -> None:
    """`kinds` is by code point. `sizes` is room for a number of bytes of each kind."""
    for row in range(len(words)):
        for kind in range(len(sizes)):
            sizes[kind] = 0
        at, end = offsets[row], offsets[row + 1]
        count, after_space = 0, True
        while at < end:
            code, size = code_point(text, at, end)
            found = kinds[code]
            sizes[found] += size
            count += after_space & (found != SPACE)
            after_space = found == SPACE
            at += size
        if 4 * sizes[KANA] > sizes[HAN]:  # Japanese is written in both
            sizes[KANA] += sizes[HAN]
        best, most = NO_LETTER, 0
        for kind in range(HAN, len(sizes)):
            if sizes[kind] > most:
                best, most = kind, sizes[kind]
        words[row], scripts[row] = count, best
