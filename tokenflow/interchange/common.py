"""What the readers and writers of all formats share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from tokenflow import storage
from tokenflow.console import log
from tokenflow.errors import DataError
from tokenflow.settings.base import MAX_IDS
from tokenflow.settings.splitting import Splitting
from tokenflow.vocabulary.spec import TokenizerSpec

T = TypeVar("T")
Id = Annotated[int, Field(ge=0, lt=MAX_IDS, strict=True)]
Json = dict[str, Any]
Finder = Callable[[str], str | None]  # where a tokenizer's file of this name is, if it has one


@dataclass(frozen=True)
class Source:
    """All that a reader may look at: the main file, and the others only through `beside`."""

    path: str
    data: bytes  # of a GGUF file, the header
    beside: Finder
    splitting: Splitting | None  # what the user says, for a file that does not

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @cached_property
    def document(self) -> Json:
        """The JSON object that the file is; an empty one for any other kind of file."""
        return parse_json(self.data, self.path) if self.data.lstrip().startswith(b"{") else {}


class Lacking(Exception):
    """A component that the kernels do not have. The message names it: "the NFC normalizer"."""


class Inexact(Exception):
    """The format would give other ids. The message is the reason: "it has a stop list"."""


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Report a file that is not shaped as its format says."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        if isinstance(error, DataError) and str(error).startswith(place.rpartition("/")[0] + "/"):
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


def damaged(place: str, line: int, reason: str) -> DataError:
    return DataError(f"{place}, line {line}: {reason[:300]}. Get a new copy of the file.")


def read_id(digits: str | bytes) -> int:
    if not (digits.isdigit() and int(digits) < MAX_IDS):
        raise ValueError(f"an id must be a number from 0 to {MAX_IDS - 1:,}")
    return int(digits)


def find_in(folder: str, name: str) -> str | None:
    path = storage.join(folder, name)
    return path if storage.exists(path) else None


def read_json(path: str | None) -> Json:
    """The object in a file; an empty one where there is no file."""
    return {} if path is None else parse_json(storage.read(path), path)


def parse_json(data: bytes, place: str) -> Json:
    with reading(place):
        document = json.loads(data)
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        return document


def to_json(document: Any) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()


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


def unless_forced(force: bool, reason: str) -> None:
    """For a difference that users can make up for in their own code."""
    if not force:
        raise Inexact(f"{reason}. To export the vocabulary all the same, use --force")
    log.warning("The export will give other ids as it stands: %s.", reason)


def check_fixed(spec: TokenizerSpec) -> None:
    if spec.sampling.strength is not None:
        raise Inexact("it draws its ids at random. Export the tokenizer that it was made from")


def check_plain(spec: TokenizerSpec, force: bool) -> None:
    """For the formats that hold byte-level BPE, one pattern, special tokens and nothing more."""
    check_fixed(spec)
    if spec.encoder != "merges":
        raise Inexact(f"it encodes by {spec.encoder!r}, not by byte-level merges")
    if spec.vocabulary.stop_list:
        raise Inexact("it has a stop list, whose tokens stand only for whole chunks")
    for token in spec.vocabulary.added:
        if not token.special:
            raise Inexact(f"the added token {token.text!r} must match in any text")
        if token.lstrip or token.rstrip or token.single_word:
            unless_forced(force, f"{token.text!r} has rules about the text around it")
    for name, value in spec.splitting.to_saved().items():
        if name != "pattern":
            unless_forced(force, f"it has the setting {name}={value}")
