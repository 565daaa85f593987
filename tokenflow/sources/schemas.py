"""Checking rules against the columns that files have, so that mistakes show before any work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.rules import conditions, syntax
from tokenflow.settings import Reading
from tokenflow.sources import formats, places
from tokenflow.sources.formats.helpers import names
from tokenflow.sources.part import File, Side, Sides

_FILES_OPENED = 4  # of each format

Types = Mapping[str, pa.DataType]  # by dotted path


def prepared(files: Sequence[File], reading: Reading, strict: bool = True) -> list[File]:
    """The files, each knowing which columns come from which of its side files.

    Unless `strict`, they may be too few to show every key.
    """
    if not (groups := _some_of(files)):
        return list(files)
    wanted = _wanted(reading)
    shared = {id(file.sides): file.sides for file in files if file.sides}.values()
    joins = [
        list(dict.fromkeys(file for side in own for file in side.files))
        for own in zip(*(sides.joined for sides in shared), strict=True)
    ]
    keys = list(_keys(reading))
    offered = [_types(_flat(_some_of(own)), _textless(reading), wanted + keys) for own in joins]
    own_names = [name for name in wanted if not any(names.match(name, t) for t in offered)]
    owned = [_own_types(group, reading, own_names + keys) for group in groups]
    uses = [_use(*join, owned, reading) for join in zip(joins, offered, strict=True)]
    for group, own in zip(groups, owned, strict=True) if strict else ():
        _check(group[0], own, offered, reading)
    for use, location in zip(uses, reading.join, strict=True):
        if strict and not (use.columns or reading.join_key):
            name = places.name_of(location)
            log.warning(f"No --where tests a column of {name}, so --join leaves nothing out.")
    lists = next(iter(shared)).excluded if shared else ()
    excluded = tuple(_list(side.files[0], reading) for side in lists)

    def completed(sides: Sides) -> Sides:
        joined = (replace(u, files=own.files) for u, own in zip(uses, sides.joined, strict=True))
        used = tuple(side for side in joined if side.columns or reading.join_key)
        return replace(sides, joined=used, excluded=excluded)

    complete = {id(sides): completed(sides) for sides in shared}
    return [replace(file, sides=complete.get(id(file.sides))) for file in files]


def refusal(file: File, reading: Reading, problem: str) -> DataError:
    """An error that lists the columns of a file and of its side files."""
    joined = [side.files[0] for side in file.sides.joined] if file.sides else []
    types = _own_types([file], reading, ()) | _types(joined, _textless(reading), ())
    return DataError(f"{file.name}: {problem} The columns are {names.listed(types)}.")


def _some_of(files: Sequence[File]) -> list[list[File]]:
    """For each format, a few of its files from all over the list."""
    alike: dict[str, list[File]] = {}
    for file in files:
        if file.size:
            alike.setdefault(file.format, []).append(file)
    return [own[:: -(-len(own) // _FILES_OPENED)] for own in alike.values()]


def _flat(groups: list[list[File]]) -> list[File]:
    return [file for group in groups for file in group]


def _textless(reading: Reading) -> Reading:
    return Reading(encoding=reading.encoding).model_copy(update={"text_column": ""})


def _types(
    files: Iterable[File], reading: Reading, wanted: Sequence[str]
) -> dict[str, pa.DataType]:
    types: dict[str, pa.DataType] = {}
    for file in files:
        if file.size and (describe := getattr(formats.module(file.format), "columns_of", None)):
            unseen = [name for name in wanted if not names.match(name, types)]
            types = describe(file, reading, unseen or wanted[:1]) | types
    return types


def _own_types(
    files: Iterable[File], reading: Reading, wanted: Sequence[str]
) -> dict[str, pa.DataType]:
    types = _types(files, reading, wanted)
    if reading.text_column and not reading.chat:
        types.setdefault(
            names.match(reading.text_column, types) or reading.text_column, pa.large_string()
        )
    return types


def _keys(reading: Reading) -> dict[str, str]:
    """The columns by which side files are looked up, each with the flag that names it."""
    ids = reading.id_column if reading.exclude_ids else None
    flags = {reading.join_key: "--join-key", ids: "--id-column"}
    return {key: flag for key, flag in flags.items() if key}


def _wanted(reading: Reading) -> list[str]:
    """The columns that may lie in a file or in its side files."""
    return list(dict.fromkeys([*syntax.columns_in(reading.where), *reading.keep_column]))


def _shared_key(reading: Reading) -> str:
    return reading.join_key or reading.id_column or "id"


def _use(files: list[File], offered: Types, owned: Sequence[Types], reading: Reading) -> Side:
    """Rows that are matched by their order are checked by their ids, if all files have them."""
    if plain := [file for file in files if formats.FORMATS[file.format].plain]:
        raise DataError(f"{plain[0].name} is plain text, and has no columns to --join.")
    key = _shared_key(reading)
    if reading.join_key and offered and not names.match(key, offered):
        raise refusal(files[0], _textless(reading), f"there is no column {key!r} for --join-key.")
    if not reading.join_key and not all(names.match(key, own) for own in (offered, *owned)):
        key = ""
    columns = (name for name in _wanted(reading) if name != key and names.match(name, offered))
    return Side((), key, tuple(columns))


def _check(file: File, own: Types, offered: Sequence[Types], reading: Reading) -> None:
    for key, flag in _keys(reading).items():
        if not names.match(key, own):
            raise refusal(file, reading, f"there is no column {key!r} for {flag}.")

    def type_of(column: str, flag: str) -> pa.DataType:
        kinds = [t[name] for t in (own, *offered) if (name := names.match(column, t))]
        if not kinds:
            hint = f"In a config, {flag} may stand under one source."
            raise refusal(file, reading, f"there is no column {column!r} for {flag}. {hint}")
        if kinds[1:] and column != _shared_key(reading):
            problem = f"with its side files, it has two columns named {column!r}. Rename one."
            raise refusal(file, reading, problem)
        return kinds[0]

    for kept in reading.keep_column:
        type_of(kept, "--keep-column")
    for test in syntax.tests_in(syntax.parse(reading.where)):
        try:
            conditions.check(test, type_of(test.column, "--where"))
        except conditions.WrongTypeError as error:
            raise refusal(file, reading, str(error)) from None


def _list(file: File, reading: Reading) -> Side:
    """A list of ids: lines of text, a table with the column of ids, or a table of one column."""
    key, textless = reading.id_column or "", _textless(reading)
    types = _types([file], textless, [key])
    if types and not names.match(key, types):
        if len(types) > 1:
            raise refusal(file, textless, f"there is no column {key!r} of ids to exclude.")
        if file.format == "delimited":  # it might lack a header, and so lose its first id
            raise DataError(f"{file.name} needs the header {key!r}, or else a name ending in .txt.")
        (key,) = types
    if types and pa.types.is_nested(types[names.match(key, types) or key]):
        raise refusal(file, textless, f"each row needs one id to exclude, and {key!r} holds more.")
    return Side((file,), key)
