"""Telling which tokens of a text touch its marked bytes."""

from tokenflow.kernels.jit import Array, kernel

_SPACE = 32


@kernel
def mark_tokens(
    text: Array, marks: Array, ids: Array, spelled: Array, spellings: Array, mask: Array
) -> bool:
    """Walk one text and the spellings of its ids side by side. False if they are not alike.

    A tokenizer may add a space, which belongs to the byte after it. It may also swallow
    whitespace, which belongs to no token.
    """
    at = 0
    for token in range(len(ids)):
        marked = 0
        for place in range(spellings[ids[token]], spellings[ids[token] + 1]):
            byte = spelled[place]
            while at < len(text) and text[at] != byte and text[at] <= _SPACE and byte != _SPACE:
                at += 1
            if at == len(text) or (text[at] != byte and byte != _SPACE):
                return False
            marked |= marks[at]
            at += text[at] == byte
        mask[token] = marked
    while at < len(text) and text[at] <= _SPACE:
        at += 1
    return at == len(text)


@kernel
def mark_rows(
    text: Array,
    offsets: Array,
    marks: Array,
    ids: Array,
    id_offsets: Array,
    spelled: Array,
    spellings: Array,
    mask: Array,
    are_alike: Array,
) -> None:
    for row in range(len(are_alike)):
        a, b, c, d = offsets[row], offsets[row + 1], id_offsets[row], id_offsets[row + 1]
        are_alike[row] = mark_tokens(text[a:b], marks[a:b], ids[c:d], spelled, spellings, mask[c:d])
