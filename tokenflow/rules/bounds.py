"""What the bounds of some columns prove about a condition, without their rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from tokenflow.rules.conditions import judge
from tokenflow.rules.syntax import Condition, Test

# In this order, SQL's `and` is the least of its terms, `or` the greatest, and `not` the negative.
_FALSE, _OPEN, _TRUE = -1, 0, 1
_Answers = tuple[int, int]  # the least and the greatest that a row might give


@dataclass(frozen=True)
class Bounds:
    ends: pa.Array | None  # two values, and all of the column's lie between them
    nulls: int


def open_rows(condition: Condition, columns: Mapping[str, Bounds], rows: int) -> int | None:
    """For how many rows a null leaves it open, if it is false for the rest. None if unproven."""
    cases = [(rows, columns)]
    for name, own in columns.items():  # where one column's nulls lie among another's is unknown
        if 0 < own.nulls < rows:
            without = rows - own.nulls, {**columns, name: replace(own, nulls=0)}
            cases = [without, (own.nulls, {**columns, name: replace(own, nulls=rows)})]
    found = [(count, _answers(condition, known, rows)) for count, known in cases]
    if all(least == greatest != _TRUE for _, (least, greatest) in found):
        return sum(count for count, (answer, _) in found if answer == _OPEN)
    return None


def _answers(condition: Condition, columns: Mapping[str, Bounds], rows: int) -> _Answers:
    if isinstance(condition, Test):
        own = columns.get(condition.column)
        return _tested(condition, own, rows) if own else (_FALSE, _TRUE)
    least, greatest = zip(*(_answers(term, columns, rows) for term in condition.terms), strict=True)
    if condition.operator == "not":
        return -greatest[0], -least[0]
    choose = min if condition.operator == "and" else max
    return choose(least), choose(greatest)


def _tested(test: Test, column: Bounds, rows: int) -> _Answers:
    found = []
    if column.nulls:
        found.append(_TRUE if test.operator == "null" else _OPEN)
    if column.nulls < rows:
        found += _of_values(test, column.ends)
    return min(found), max(found)


def _of_values(test: Test, ends: pa.Array | None) -> _Answers:
    if ends is None or test.items or test.function or test.operator in ("like", "ilike"):
        return _FALSE, _TRUE
    if test.operator == "null":
        return _FALSE, _FALSE
    if pa.types.is_large_string(ends.type) and not isinstance(test.values[0], str):
        return _FALSE, _TRUE  # as numbers, texts have another order

    def at_ends(own: Test) -> set[int]:
        return {_TRUE if true else _FALSE for true in judge(own, {own.column: ends})[0]}

    found = at_ends(test)
    if test.operator in ("=", "!=", "in"):  # the answer may change and change back in between
        for value in test.values:
            sides = (at_ends(replace(test, operator=s, values=(value,))) for s in "<>")
            if any(len(side) > 1 for side in sides):
                return _FALSE, _TRUE
    return min(found), max(found)
