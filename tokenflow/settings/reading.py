import codecs
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainValidator

from tokenflow.settings.base import Count, Flag, NonEmpty, Settings, Size, parse_size

_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\f": "\f", r"\0": "\0"}


def _unescaped(separator: str) -> str:
    r"""Shells pass `\n` on as two characters. A word such as `\newpage` is left alone."""
    return re.sub(r"\\[nrtf0](?![a-z])", lambda match: _ESCAPES[match[0]], separator)


def _codec(name: str) -> str:
    if name == "binary":
        return name
    try:
        "a".encode(name)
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


Separator = Annotated[NonEmpty, AfterValidator(_unescaped)]
Codec = Annotated[str, AfterValidator(_codec)]
Sample = Annotated[Any, PlainValidator(_fraction_or_size)]


class Reading(Settings):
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
