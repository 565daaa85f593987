"""Working out a condition for a batch of records, with Arrow's compute functions.

CSV and JSON give their values as text, so text is read as whatever it is compared with.
That makes a table give the same answers in every format.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenflow.errors import DataError
from tokenflow.ragged import Array, Ragged
from tokenflow.rules.syntax import Condition, Test, Value
from tokenflow.storage.arrow import to_arrow

_COMPARISONS = {
    "=": pc.equal,
    "!=": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}
TEXT, NUMBERS, TRUTHS = "text", "numbers", "true or false"


class WrongTypeError(DataError):
    """Its message lacks the file's name."""


def judge(condition: Condition, columns: Mapping[str, pa.Array]) -> tuple[Array, Array]:
    """For which rows the condition is true, and for which a null leaves it open."""
    answers = _answers(condition, columns)
    is_open = _as_numpy(answers.is_null())
    return _as_numpy(answers) & ~is_open, is_open


def check(test: Test, kind: pa.DataType) -> None:
    """Refuse a test that no column of this type could answer."""
    _answers(test, {test.column: pa.nulls(1, kind)})


def _kind_of(value: Any) -> str:
    return TEXT if isinstance(value, str) else TRUTHS if isinstance(value, bool) else NUMBERS


def wrong_type(test: Test, held: str) -> WrongTypeError:
    place = "".join(f"[{item!r}]" for item in test.items)
    it = f"its {place}" if place else "it"
    use = f"compares {it} with {test.values[0]!r}" if test.values else f"tests {it}"
    use = f"takes its {test.function}()" if test.function else use
    return WrongTypeError(f"{test.column!r} holds {held}, but --where {use}.")


def _described(kind: pa.DataType) -> str:
    """JSON's lists and objects have no type within."""
    return {"list<item: null>": "lists", "struct<>": "objects"}.get(str(kind), str(kind)[:80])


def _answers(condition: Condition, columns: Mapping[str, pa.Array]) -> pa.Array:
    if isinstance(condition, Test):
        column = columns[condition.column]
        try:
            return _tested(condition, column)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            raise wrong_type(condition, _described(column.type)) from None
    terms = [_answers(term, columns) for term in condition.terms]
    if condition.operator == "not":
        return pc.invert(terms[0])
    return functools.reduce(pc.and_kleene if condition.operator == "and" else pc.or_kleene, terms)


def _tested(test: Test, column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if test.items:
        column = _item(test, column)
    if pa.types.is_null(column.type) or pa.types.is_string(column.type):
        column = column.cast(pa.large_string())
    if test.function:
        column = (pc.utf8_length if test.function == "length" else pc.utf8_lower)(column)
    if test.operator == "null":
        return column.is_null()
    if test.operator in ("like", "ilike"):
        pattern = str(test.values[0]).replace("\\", "\\\\")  # SQL has no escapes
        return pc.match_like(column, pattern, ignore_case=test.operator == "ilike")
    column, values = _alike(test, column)
    if test.operator != "in":
        return _COMPARISONS[test.operator](column, values[0])
    return pc.if_else(column.is_valid(), pc.is_in(column, values), _nulls(column, pa.bool_()))


def _alike(test: Test, column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The column and the test's values, in one type."""
    kind = _kind_of(test.values[0])
    if kind == TEXT:
        values = _texts([str(value) for value in test.values])
        if pa.types.is_temporal(column.type):
            return _moments(column, values)
        if not pa.types.is_large_string(column.type):
            raise pa.ArrowTypeError
        return column, values
    if pa.types.is_large_string(column.type):
        column = _parsed(
            test, column, [pa.bool_()] if kind == TRUTHS else [pa.int64(), pa.float64()]
        )
    if pa.types.is_temporal(column.type) or (kind == NUMBERS and pa.types.is_boolean(column.type)):
        raise pa.ArrowTypeError
    values = to_arrow(np.array([value + 0 for value in test.values]))  # type: ignore[operator]
    if kind == TRUTHS:
        if not (pa.types.is_boolean(column.type) or pa.types.is_integer(column.type)):
            raise pa.ArrowTypeError
        return column.cast(pa.int64()), values
    if pa.types.is_integer(column.type) and pa.types.is_integer(values.type):
        common = pa.decimal128(20) if column.type == pa.uint64() else pa.int64()
        return column.cast(common), values.cast(common)
    if pa.types.is_decimal(column.type):  # Arrow's direct conversion may miss the nearest float
        column = column.cast(pa.large_string())
    # A float32 that was written as 0.1 equals 0.1 only if that is rounded in the same way.
    common = pa.float32() if column.type == pa.float32() else pa.float64()
    column = column.cast(common, safe=False)
    column = pc.if_else(pc.is_nan(column), _nulls(column, common), column)
    return column, values.cast(common, safe=False)


def _moments(column: pa.Array, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """A time without a zone is taken as UTC."""
    common = pa.timestamp("us")
    with suppress(pa.ArrowInvalid):
        values = values.cast(pa.timestamp("us", "UTC"))
    return column.cast(common, safe=False), values.cast(common)


def _parsed(test: Test, column: pa.Array, types: Sequence[pa.DataType]) -> pa.Array:
    column = pc.ascii_trim_whitespace(column)
    column = pc.if_else(pc.binary_length(column).cast(pa.bool_()), column, _nulls(column))
    for kind in types:
        with suppress(pa.ArrowInvalid):
            column[:8].cast(kind)  # failing on every row is slow
            return column.cast(kind)
    while len(column) > 1:  # to find the first that fails
        half = len(column) // 2
        try:
            column[:half].cast(types[-1])
            column = column[half:]
        except pa.ArrowInvalid:
            column = column[:half]
    raise wrong_type(test, repr(column[0].as_py()[:40]))


def _item(test: Test, column: pa.Array) -> pa.Array:
    """What each row holds at the test's place; null where it has no such place."""
    if pa.types.is_large_string(column.type):
        return _texts([_json_item(test, text) for text in column.to_pylist()])
    for item in test.items:
        if column.type in (pa.null(), pa.struct([])):  # what JSON holds there is not known yet
            return _nulls(column, pa.null())
        if isinstance(item, int):
            short = pc.list_slice(column, item - 1, item, return_fixed_size_list=False)
            rows = pc.list_parent_indices(short).cast(pa.int64())
            column = short.flatten().take(pc.index_in(to_arrow(np.arange(len(column))), rows))
        elif pa.types.is_map(column.type):
            column = pc.map_lookup(column, _texts([item]).cast(column.type.key_type)[0], "last")
        else:
            column = pc.struct_field(column, [item])
    return column


def _json_item(test: Test, text: str | None) -> str | None:
    value: Any = None
    try:
        value = text and json.loads(text, parse_int=str, parse_float=str, parse_constant=str)
        for item in test.items:
            if value and not isinstance(value, list if isinstance(item, int) else dict):
                raise ValueError
            if isinstance(item, str):
                value = value.get(item) if value else None
            else:
                value = value[item - 1] if value and len(value) >= item else None
    except (ValueError, RecursionError):
        raise wrong_type(test, f"no such list or object in {str(text)[:40]!r}") from None
    return value if isinstance(value, str | None) else json.dumps(value)


def _texts(values: Sequence[Value | None]) -> pa.Array:
    """Made by hand, since `pa.array` imports pandas."""
    rows = Ragged.from_bytes(str(value).encode(errors="backslashreplace") for value in values)
    present = to_arrow(np.array([value is not None for value in values], np.uint8))
    texts = rows.to_arrow().view(pa.large_string())
    return pc.if_else(present.cast(pa.bool_()), texts, _nulls(texts))


def _nulls(like: pa.Array, kind: pa.DataType | None = None) -> pa.Array:
    return pa.nulls(len(like), kind or like.type)


def _as_numpy(truths: pa.Array) -> Array:
    bits = np.unpackbits(np.frombuffer(truths.buffers()[1] or b"", np.uint8), bitorder="little")
    return bits[truths.offset : truths.offset + len(truths)].view(bool)
