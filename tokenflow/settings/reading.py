import codecs
import os
import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from tokenflow import storage
from tokenflow.rules import syntax
from tokenflow.settings.base import Count, Flag, NonEmpty, Settings, Size, as_list, parse_size

_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\f": "\f", r"\0": "\0"}


def _unescaped(separator: str) -> str:
    r"""Shells pass `\n` on as two characters. A word such as `\newpage` is left alone."""
    return re.sub(r"\\[nrtf0](?![a-z])", lambda match: _ESCAPES[match[0]], separator)


def _codec(name: str) -> str:
    if name == "binary":
        return name
    try:
        "a".encode(name)
        b"\xff".decode(name, "replace")  # which idna, for one, cannot
        if codecs.lookup(name).name == "punycode":  # it cannot be read in pieces
            raise ValueError
    except (LookupError, ValueError):
        raise ValueError("name a text encoding, such as utf-8, utf-16 or windows-1252") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _fraction_or_size(value: Any) -> float | int:
    """A fraction comes back as a float, and a size in bytes as an int."""
    text = str(value).strip()
    with suppress(ValueError):
        fraction = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 < fraction <= 1:
            return fraction
    with suppress(ValueError):
        # A bare 10 may mean percent or documents, and hardly bytes.
        if (size := parse_size(text)) >= 1000:
            return size
    raise ValueError("write a fraction such as 0.1 or 10%, or a size such as 500MB")


def _parsed(condition: str) -> str:
    syntax.parse((condition,))
    return condition


def _absolute(location: Any) -> Any:
    """Workers, and a later `verify`, may run in another directory."""
    return storage.absolute(location) if isinstance(location, str | os.PathLike) else location


Conditions = Annotated[
    tuple[Annotated[str, AfterValidator(_parsed)], ...], BeforeValidator(as_list)
]
Locations = Annotated[
    tuple[Annotated[str, BeforeValidator(_absolute)], ...], BeforeValidator(as_list)
]
Names = Annotated[
    tuple[NonEmpty, ...],
    BeforeValidator(as_list),
    AfterValidator(lambda n: tuple(dict.fromkeys(n))),
]
Separator = Annotated[NonEmpty, AfterValidator(_unescaped)]
Codec = Annotated[str, AfterValidator(_codec)]
Sample = Annotated[Any, PlainValidator(_fraction_or_size)]


class Choosing(Settings):
    where: Annotated[Conditions, Flag("CONDITION", repeated_as="where")] = Field(
        (), description="keep only the records for which this holds, as in 'score >= 3'"
    )
    join: Annotated[Locations, Flag("PATH", repeated_as="join")] = Field(
        (), description="side files with more columns, to test or to keep"
    )
    join_key: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="the column that finds a record's row in them (default: row by row)"
    )
    join_missing: Literal["error", "drop", "keep"] = Field(
        "error", description="what becomes of a record whose key the side files lack"
    )
    join_repeated: Literal["error", "first", "last"] = Field(
        "error", description="which row counts, if the side files repeat a key"
    )
    exclude_ids: Annotated[Locations, Flag("FILE", repeated_as="exclude-ids")] = Field(
        (), description="leave out these ids of --id-column, one to a line or in a column"
    )
    dedup: bool = Field(False, description="leave out exact copies of a text; the first stays")

    @property
    def has_rules(self) -> bool:
        """Whether records are chosen by their columns."""
        return bool(self.where or self.join or self.exclude_ids)


class Inputs(Choosing):
    text_column: Annotated[NonEmpty, Flag("NAME")] = Field(
        "text", description="the column or key that holds the text; meta.body for a nested one"
    )
    chat: bool = Field(False, description="read each row as a conversation, and not as a text")
    separator: Annotated[Separator | None, Flag("TEXT")] = Field(
        None, description="what stands between documents in a text file; without it a file is one"
    )
    encoding: Annotated[Codec | None, Flag("NAME")] = Field(
        None, description="the encoding of files without a byte-order mark, if not UTF-8; or binary"
    )
    id_column: Annotated[NonEmpty | None, Flag("NAME")] = Field(
        None, description="the column or key that names each document"
    )
    sample: Annotated[Sample | None, Flag("FRACTION|SIZE")] = Field(
        None, description="use only this much of the text, such as 0.1 or 500MB, chosen evenly"
    )
    max_bad_records: Count = Field(0, description="how many unreadable records may be skipped")
    max_record_size: Annotated[Size, Flag("SIZE")] = Field(
        2_000_000_000, description="the largest document or line to hold in memory"
    )


class Reading(Inputs):
    """Only a job that writes documents has a use for more than their text."""

    keep_column: Annotated[Names, Flag("NAME", repeated_as="keep-column")] = Field(
        (), description="a column or key to carry beside each document in shards, as text"
    )

    def without_limits(self) -> dict[str, Any]:
        """All that documents depend on. Raising a limit must not undo finished work."""
        return self.model_dump(exclude={"max_bad_records", "max_record_size"})

    @property
    def labels(self) -> list[str]:
        """The columns that go with each document."""
        return list(dict.fromkeys(filter(None, [self.id_column, *self.keep_column])))
