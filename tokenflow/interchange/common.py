"""What the readers and writers of all formats share."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from tokenflow import storage
from tokenflow.errors import DataError, UsageError
from tokenflow.vocabulary import MAX_IDS

T = TypeVar("T")
Id = Annotated[int, Field(ge=0, lt=MAX_IDS, strict=True)]
Json = dict[str, Any]
Finder = Callable[[str], str | None]  # where a tokenizer's file of this name is, if it has one


class Lacking(Exception):
    """A component that the kernels do not have. The message names it: "the NFC normalizer"."""


class Inexact(Exception):
    """The format would give other ids. The message is the reason: "it has a stop list"."""


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Report a file that is not shaped as its format says."""
    try:
        yield
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, DataError) and str(error).startswith(place):
            raise
        raise DataError(f"{place} is damaged: {_reason(error)}. Get a new copy of it.") from None


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"at {'.'.join(map(str, problem['loc']))[:80]!r}, {problem['msg'].lower()}"
    if isinstance(error, KeyError):
        return f"it lacks {str(error)[:80]}"
    return str(error).rstrip(".")[:300]


def checked(kind: type[T], value: Any) -> T:
    return TypeAdapter(kind).validate_python(value)


def read_json(path: str | None) -> Json:
    """The object in a file; an empty one where there is no file."""
    if path is None:
        return {}
    with reading(path):
        document = json.loads(storage.read(path))
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        return document


def to_json(document: Any) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


def by_id(tokens: Mapping[int, bytes]) -> tuple[bytes, ...]:
    return tuple(tokens.get(id, b"") for id in range(max(tokens, default=-1) + 1))


def ids_by_token(tokens: tuple[bytes, ...]) -> dict[bytes, int]:
    """For the formats that know a token by its bytes, and so can give it only one id."""
    ids: dict[bytes, int] = {}
    for id, token in enumerate(tokens):
        if token and ids.setdefault(token, id) != id:
            raise Inexact(
                f"ids {ids[token]} and {id} both spell {token.decode(errors='replace')!r}. "
                "If one is in the stop list, train with --stop-list-shared-ids"
            )
    return ids
