"""Cutting CSV into fields. No library at hand both notices a cut file and tells true lines."""

from tokenflow.kernels.jit import Array, kernel

SOUND, STRAY_QUOTE, OPEN_QUOTE = 0, 1, 2
_TAB, _LF, _CR, _SPACE, _QUOTE = b'\t\n\r "'


@kernel
def split_fields(
    data: Array, delimiter: int, spaced: bool, ended: bool, text: Array, offsets: Array, rows: Array
) -> tuple[int, int, int]:
    """Unquote whole rows into `text`, where field `i` ends at `offsets[i + 1]`.

    Each of `rows` gets its first field, number of fields, line and fault; blank lines get none.
    If `spaced`, a space belongs to the delimiter before it. Returns the rows, bytes and lines
    that were read.
    """
    size = len(data)
    at = filled = fields = count = line = 0
    while at < size and count < len(rows):
        start, first, first_line, fault = at, fields, line, SOUND
        while True:
            if at < size and data[at] == _QUOTE:
                after, written, lines = _unquote(data, at + 1, text, filled)
                stray = after < size and not _ends_field(data[after], delimiter)
                # Much TSV knows no quoting, and a field there may just begin with a quotation.
                if not (stray and delimiter == _TAB and lines == 0):
                    at, filled, line = min(after, size), written, line + lines
                    fault = OPEN_QUOTE if after > size else STRAY_QUOTE if stray else fault
            while at < size and not _ends_field(data[at], delimiter):
                text[filled] = data[at]
                filled += 1
                at += 1
            fields += 1
            if fields == len(offsets) or (at + 1 >= size and not ended):
                return count, start, first_line
            offsets[fields] = filled
            if at == size or data[at] != delimiter:
                break
            at += 2 if spaced and at + 1 < size and data[at + 1] == _SPACE else 1
        if at > start:
            rows[count, 0], rows[count, 1] = first, fields - first
            rows[count, 2], rows[count, 3] = first_line, fault
            count += 1
        at += 2 if at + 1 < size and data[at] == _CR and data[at + 1] == _LF else 1
        line += 1
    return count, min(at, size), line


@kernel
def _ends_field(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == _LF) | (byte == _CR)


@kernel
def _unquote(data: Array, at: int, text: Array, filled: int) -> tuple[int, int, int]:
    """Returns the place after the closing quote, which is past the end if there is none."""
    lines = 0
    while at < len(data):
        byte = data[at]
        at += 1
        if byte == _QUOTE:
            if at == len(data) or data[at] != _QUOTE:
                return at, filled, lines
            at += 1
        text[filled] = byte
        filled += 1
        lines += byte == _LF
    return at + 1, filled, lines
