"""One value from each JSON record. A kernel takes it from plain records, and `json` from odd."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tokenflow import spill
from tokenflow.chats.messages import DECODER, is_message
from tokenflow.kernels import json as kernel
from tokenflow.kernels.records import PADDING
from tokenflow.ragged import Array, Ragged
from tokenflow.settings import Reading
from tokenflow.sources.formats.helpers import chat_rows, names
from tokenflow.sources.formats.helpers.blocks import Block
from tokenflow.sources.formats.helpers.unicode import NOT_UTF8, invalid_utf8, utf8

NOT_JSON = "this is not valid JSON"
# Stands for a byte that is not UTF-8, which matters only inside the text. Escapes cannot spell
# this, since `json` joins an escaped pair of surrogates into one character.
_BAD_BYTE = "\ud800\udc00"
_RECORDS_DESCRIBED = 50


class _BadRecordError(Exception):
    pass


class _Number(str):
    """A number as it was written, since an unused one must not fail to convert."""


_DECODER = json.JSONDecoder(
    strict=False, parse_int=_Number, parse_float=_Number, parse_constant=_Number
)
_quoted = json.JSONEncoder(ensure_ascii=False).encode
_KIND_NAMES = {_Number: "a number", bool: "true or false", list: "a list", dict: "an object"}


@dataclass
class Values:
    rows: Ragged
    kinds: Array
    problems: dict[int, str] = field(default_factory=dict)
    noted: Counter[str] = field(default_factory=Counter)


def extract_texts(block: Block, reading: Reading, bare: bool) -> Values:
    """If `bare`, a record that is just a string is a text too."""
    values = _extract(block, reading.text_column)
    plain = np.isin(values.kinds, (kernel.STRING, kernel.NULL, kernel.BLANK))
    odd = ~plain | invalid_utf8(values.rows.values, values.rows.offsets)
    mended = {}
    for row in np.flatnonzero(odd).tolist():
        try:
            value = _parse(block, row)
            if not (bare and (value is None or type(value) is str)):
                value = _look_up(value, reading.text_column, reading)
            mended[row] = _text(value, reading.text_column, values.noted)
            values.kinds[row] = kernel.NULL if value is None else kernel.STRING
        except _BadRecordError as problem:
            mended[row], values.kinds[row], values.problems[row] = b"", kernel.ODD, str(problem)
    return _mend(values, mended)


def extract_rows(block: Block, reading: Reading) -> Values:
    """Each record whole, for chats. The kernel only checks it, by looking for a key in vain."""
    kinds = _extract(block, chat_rows.STAGED).kinds
    edges = np.stack([block.starts, block.ends], axis=1).ravel()
    odd = (kinds != kernel.MISSING) | chat_rows.is_named(reading)
    invalid = invalid_utf8(block.data, edges)[::2]
    edges[1::2] = np.where(kinds == kernel.BLANK, block.starts, block.ends)
    values, mended = Values(Ragged(block.data, edges)[::2], kinds), {}
    for row in np.flatnonzero((odd | invalid) & (kinds != kernel.BLANK)).tolist():
        try:
            record = _parse(block, row)
            if invalid[row]:
                raise _BadRecordError(NOT_UTF8)
            if chat_rows.is_named(reading):
                _look_up(record, reading.text_column, reading)
                record = DECODER.decode(str(values.rows[row].data, "utf-8-sig"))  # with numbers
                mended[row] = chat_rows.as_json(record, reading)
            elif record is None:
                mended[row], kinds[row] = b"", kernel.NULL
        except _BadRecordError as problem:
            mended[row], values.problems[row] = b"", str(problem)
    return _mend(values, mended)


def extract_labels(block: Block, path: str, reading: Reading) -> Values:
    """Strings, numbers and the like, as text. A record may lack its label."""
    values, mended = _extract(block, path, skims=True), {}
    for row in np.flatnonzero(np.isin(values.kinds, (kernel.ODD, kernel.MISSING))).tolist():
        with suppress(_BadRecordError):
            value = _parse(block, row)
            if reading.text_column or not isinstance(value, str):  # a list of ids may be bare
                value = _look_up(value, path, reading)
            if value is not None:
                # Outputs hold ids whose inner numbers are in quotes, and those keep their bytes.
                spell = _quoted if path == reading.id_column else _as_written
                label = value if isinstance(value, str) else spell(value)
                mended[row] = label.encode(errors="backslashreplace")
                values.kinds[row] = kernel.STRING
    return _mend(values, mended)


def _as_written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(k)}: {_as_written(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_written, value)) + "]"
    return value if isinstance(value, _Number) else _quoted(value)


def types_of_keys(block: Block, wanted: Sequence[str]) -> dict[str, Any]:
    """Arrow's type for each dotted path in a few records. A value of any other kind is text."""
    import pyarrow as pa

    rows = list(range(min(len(block.starts), _RECORDS_DESCRIBED)))
    for path in wanted:
        kinds = _extract(block, path).kinds
        rows += np.flatnonzero(~np.isin(kinds, (kernel.MISSING, kernel.BLANK)))[:8].tolist()
    seen: dict[str, set[type]] = {}
    for row in rows:
        with suppress(_BadRecordError):
            for path, value in _paths(_parse(block, row)):
                seen.setdefault(path, set()).update([type(value)] * (value is not None))
    known = {_Number: pa.int64(), bool: pa.bool_(), dict: pa.struct([]), list: pa.list_(pa.null())}
    return {
        path: known.get(kinds.pop() if len(kinds) == 1 else str, pa.large_string())
        for path, kinds in seen.items()
    }


def _paths(record: Any, start: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items() if isinstance(record, dict) else ():
        yield start + key, value
        yield from _paths(value, f"{start}{key}.")


def _extract(block: Block, path: str, skims: bool = False) -> Values:
    text = spill.empty(int(block.ends[-1] - block.starts[0]) + PADDING, np.uint8, block.data)
    offsets = np.zeros(len(block.starts) + 1, np.int64)
    kinds = np.empty(len(block.starts), np.uint8)
    key = np.frombuffer(path.encode(errors="surrogateescape"), np.uint8)
    stack = np.empty(kernel.MAX_DEPTH, np.int64)
    kernel.extract(block.data, block.starts, block.ends, key, stack, text, offsets, kinds, skims)
    return Values(Ragged(text, offsets), kinds)


def _mend(values: Values, mended: dict[int, bytes]) -> Values:
    if mended:
        rows = enumerate(values.rows.to_bytes())
        values.rows = Ragged.from_bytes(mended.get(row, text) for row, text in rows)
    return values


def _parse(block: Block, row: int) -> Any:
    data = block.data[block.starts[row] : block.ends[row]].data
    try:
        source = str(data, "utf-8-sig")  # files that were joined have marks inside
    except UnicodeDecodeError:
        source = re.sub("[\udc80-\udcff]", _BAD_BYTE, str(data, "utf-8-sig", "surrogateescape"))
    try:
        record = _DECODER.decode(source)
        if source.count("{") + source.count("[") > kernel.MAX_DEPTH and _is_too_deep(record):
            raise RecursionError
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        if source[: error.pos].endswith("}\r"):
            reason = "a line ends in CR alone, and not in LF or CRLF,"
        raise _BadRecordError(f"{NOT_JSON} ({reason} at character {error.pos + 1}).") from None
    except RecursionError:
        raise _BadRecordError(f"it is nested more than {kernel.MAX_DEPTH} deep.") from None
    return record


def _is_too_deep(record: Any) -> bool:
    level = [record]
    for _ in range(kernel.MAX_DEPTH):
        level = [child for value in level for child in _children(value)]
    return any(isinstance(value, dict | list) for value in level)


def _children(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _look_up(record: Any, path: str, reading: Reading) -> Any:
    if not isinstance(record, dict):
        raise _BadRecordError("this is not a JSON object.")
    for value in names.values_at(record, path):
        return value
    raise _BadRecordError(names.missing(path, record, reading, "key"))


def _text(value: Any, path: str, noted: Counter[str]) -> bytes:
    if value is None:
        return b""
    if type(value) is not str:
        hint = f" {names.LIKE_CHATS}" * (type(value) is list and any(map(is_message, value)))
        raise _BadRecordError(f"{path!r} is {_KIND_NAMES[type(value)]}, and not a string.{hint}")
    if _BAD_BYTE in value:
        raise _BadRecordError(NOT_UTF8)
    return utf8(value, noted)
