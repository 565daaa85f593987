"""Taking one value out of each JSON record. Whatever is not plainly right is left as ODD."""

import numpy as np

from tokenflow.kernels.intrinsics import (
    bytes_between,
    copy_32_bytes,
    copy_items,
    load_word,
    lowest_bit,
)
from tokenflow.kernels.jit import Array, kernel

STRING, LITERAL, NULL, MISSING, BLANK, ODD = range(6)
RECORD_END = 0x1E  # ASCII's record separator, which JSON cannot hold
MAX_DEPTH = 200

_QUOTE, _BACKSLASH, _COMMA, _COLON, _DOT, _MINUS, _PLUS, _ZERO, _NINE = b'"\\,:.-+09'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _E, _U = b"{}[]eu"
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_IN_ARRAY, _OFF_PATH = -2, -1


@kernel
def extract(
    data: Array,
    starts: Array,
    ends: Array,
    path: Array,
    stack: Array,
    text: Array,
    offsets: Array,
    kinds: Array,
    skims: bool,
) -> None:
    """Fill a row of `text` and a kind for each record, with its value at the dotted `path`.

    `data` and `text` are padded, and `stack` has room for MAX_DEPTH integers. If it `skims`, the
    escapes in other strings are not checked, which is for records that were checked before.
    """
    for row in range(len(starts)):
        kind, filled = _record(data, starts[row], ends[row], path, stack, text, offsets[row], skims)
        kinds[row] = kind
        offsets[row + 1] = filled if kind <= LITERAL else offsets[row]


@kernel
def _record(
    data: Array, at: int, end: int, path: Array, stack: Array, text: Array, filled: int, skims: bool
) -> tuple[int, int]:
    # For each open object, `stack` holds how much of the path leads to it.
    kind, depth, matched = MISSING, 0, 0
    at = _skip_space(data, at, end)
    if at == end or data[at] != _OPEN_OBJECT:
        return BLANK if at == end else ODD, filled
    while True:
        byte, wanted, opened = data[at], matched > len(path), False
        if byte == _QUOTE and skims and not wanted:
            at = _after_string(data, at + 1, end)
        elif byte == _QUOTE:
            at, written = _string(data, at + 1, end, text, filled)
            if wanted:
                kind, filled = STRING, written
        elif byte | 0x20 == _OPEN_OBJECT:  # or an array
            if wanted or depth == len(stack):
                return ODD, filled
            stack[depth] = matched if byte == _OPEN_OBJECT else _IN_ARRAY
            at, depth, opened = at + 1, depth + 1, True
        else:
            start, at = at, _literal(data, at, end)
            if wanted and at <= end:
                kind = NULL if byte == _NULL & 0xFF else LITERAL
                copy_items(text, filled, data, start, at - start)
                filled += at - start

        at = _skip_space(data, at, end)
        while depth and at < end:
            if data[at] != (_CLOSE_ARRAY if stack[depth - 1] == _IN_ARRAY else _CLOSE_OBJECT):
                break
            at, depth, opened = _skip_space(data, at + 1, end), depth - 1, False
        if depth == 0 or at >= end:
            return kind if depth == 0 and at == end else ODD, filled
        if not opened:
            at = _skip_space(data, at + 1 if data[at] == _COMMA else end, end)

        matched = _OFF_PATH
        if stack[depth - 1] != _IN_ARRAY:
            if at >= end or data[at] != _QUOTE:
                return ODD, filled
            at, written = _string(data, at + 1, end, text, filled)
            matched = _follow(path, stack[depth - 1], text, filled, written)
            at = _skip_space(data, at, end)
            if at >= end or data[at] != _COLON or (matched >= 0 and kind != MISSING):
                return ODD, filled
            at = _skip_space(data, at + 1, end)
        if at >= end:
            return ODD, filled


@kernel
def _follow(path: Array, matched: int, text: Array, start: int, stop: int) -> int:
    """How much of the path is matched, its next dot included, after the key `text[start:stop]`."""
    after = matched + stop - start
    if matched < 0 or after > len(path) or (after < len(path) and path[after] != _DOT):
        return _OFF_PATH
    for i in range(stop - start):
        if path[matched + i] != text[start + i]:
            return _OFF_PATH
    return after + 1


@kernel
def skip_spaces(data: Array, starts: Array, ends: Array) -> None:
    for row in range(len(ends)):
        starts[row] = _skip_space(data, starts[row], ends[row])


@kernel
def _skip_space(data: Array, at: int, end: int) -> int:
    while at < end and (data[at] == 32 or data[at] == 9 or data[at] == 10 or data[at] == 13):
        at += 1
    return at


@kernel
def _string(data: Array, at: int, end: int, text: Array, filled: int) -> tuple[int, int]:
    """Unescape up to the closing quote. The place returned is past `end` if the string is bad."""
    while at < end:
        block = at
        special = bytes_between(data, block, _QUOTE, _QUOTE)
        special |= bytes_between(data, block, _BACKSLASH, _BACKSLASH)
        while at < block + 64:
            copy_32_bytes(text, filled, data, at)
            copy_32_bytes(text, filled + 32, data, at + 32)
            run = min(lowest_bit(special >> np.uint64(at - block)), block + 64 - at)
            at, filled = at + run, filled + run
            if at == block + 64:
                break
            if data[at] == _QUOTE:
                return at + 1, filled
            text[filled] = _UNESCAPED[data[at + 1]]
            if text[filled]:
                at, filled = at + 2, filled + 1
                continue
            point = _code_unit(data, at)
            if point >> 10 == 0xD800 >> 10 and _code_unit(data, at + 6) >> 10 == 0xDC00 >> 10:
                at += 6
                point = 0x10000 + ((point & 0x3FF) << 10 | _code_unit(data, at) & 0x3FF)
            if point < 0 or point >> 11 == 0xD800 >> 11:
                return end + 1, filled
            at, filled = at + 6, _put_utf8(text, filled, point)
    return end + 1, filled


@kernel
def _after_string(data: Array, start: int, end: int) -> int:
    """The closing quote is the first that follows an even number of backslashes."""
    for block in range(start, end, 64):
        quotes = bytes_between(data, block, _QUOTE, _QUOTE)
        while quotes:
            at = first = block + lowest_bit(quotes)
            while data[first - 1] == _BACKSLASH:  # the opening quote stops it
                first -= 1
            if (at - first) % 2 == 0:
                return at + 1
            quotes &= quotes - np.uint64(1)
    return end + 1


@kernel
def _code_unit(data: Array, at: int) -> int:
    r"""The value of an escape such as `\u00e9`; negative if there is none."""
    value = 0 if data[at] == _BACKSLASH and data[at + 1] == _U else -1
    for i in range(2, 6):
        value = value << 4 | _HEX[data[at + i]]
    return value


@kernel
def _put_utf8(text: Array, filled: int, point: int) -> int:
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    text[filled] = (0xFF80 >> more if more else 0) | point >> 6 * more
    for i in range(1, more + 1):
        text[filled + i] = 0x80 | point >> 6 * (more - i) & 0x3F
    return filled + more + 1


@kernel
def _literal(data: Array, at: int, end: int) -> int:
    """The place after a number, true, false or null; past `end` if there is none."""
    word = np.int64(load_word(data, at))
    if word & 0xFFFFFFFF == _NULL or word & 0xFFFFFFFF == _TRUE:
        return at + 4
    if word & 0xFFFFFFFFFF == _FALSE:
        return at + 5
    at += data[at] == _MINUS
    at = at + 1 if data[at] == _ZERO else _digits(data, at, end)
    if at < end and data[at] == _DOT:
        at = _digits(data, at + 1, end)
    if at < end and data[at] | 0x20 == _E:
        at = _digits(data, at + (2 if data[at + 1] == _MINUS or data[at + 1] == _PLUS else 1), end)
    return at


@kernel
def _digits(data: Array, start: int, end: int) -> int:
    at = start
    while at < end and _ZERO <= data[at] <= _NINE:
        at += 1
    return at if at > start else end + 1


@kernel
def mark_records(data: Array, is_array: bool, state: Array) -> None:
    """Write RECORD_END around an array's items, or after each object that stands by itself.

    `state` carries the depth, and being in a string or an escape, on to the next piece.
    The mark replaces a bracket or comma of the array, or the line feed after an object.
    """
    depth, quoted, escaped = state[0], state[1], state[2]
    for at in range(len(data)):
        byte = data[at]
        if quoted:
            quoted = int(escaped or byte != _QUOTE)
            escaped = int(byte == _BACKSLASH and not escaped)
            continue
        quoted = int(byte == _QUOTE)
        opens, closes = byte | 0x20 == _OPEN_OBJECT, byte | 0x20 == _CLOSE_OBJECT
        depth += int(opens) - int(closes)
        if is_array:
            edge = byte == _CLOSE_ARRAY if depth == 0 else byte in (_OPEN_ARRAY, _COMMA)
            if edge and depth <= 1:
                data[at] = RECORD_END
        elif depth == 0 and byte == 10:
            data[at] = RECORD_END
    state[0], state[1], state[2] = depth, quoted, escaped
