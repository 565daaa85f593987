"""manifest.json: what a folder of shards holds, and what became of every input record."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import xxhash
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from tokenflow import storage
from tokenflow.console import plural
from tokenflow.errors import DataError
from tokenflow.settings.sharding import Sharding
from tokenflow.sources import places

NAME = "manifest.json"
TOKENIZER = "tokenizer"  # the subfolder that holds a copy of the tokenizer
VERSION = 2
PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)

# What version 1 knew. It wrote these fields even at their defaults; later ones are left out then.
_FIRST_FORMATS = ("native", "nanogpt", "llmc", "megatron", "datatrove", "olmo")
_FIRST_FIELDS = (
    *("format", "dtype", "eos", "bos", "eos_token", "bos_token", "shard_tokens"),
    *("min_shard_tokens", "val_fraction", "shuffle", "sequence_length", "packing", "pad_token"),
    *("token_budget", "weight", "passes", "repeats", "complete", "job"),
)


def _stays_inside(path: str) -> str:
    if not all(map(PLAIN_NAME.fullmatch, path.split("/"))):
        raise ValueError(f"{path!r} is not a plain path inside the folder")
    return path


Inside = Annotated[str, AfterValidator(_stays_inside)]
Natural = Annotated[int, Field(ge=0, lt=2**63)]
Split = Literal["train", "val"]
Kind = Literal["text", "chats", "pairs"]  # of documents. A pair is two chats: chosen, then rejected


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the fields that were added since. They go last, as declared."""
        own = state["__dict__"]
        super().__setstate__(state | {"__dict__": own | _defaults(type(self)) | own})


class FileRecord(Record):
    path: Inside
    size: Natural
    checksum: str


class IdLayout(Record):
    """How ids lie in a shard."""

    dtype: Literal["uint16", "uint32", "int32"]
    vocab_size: Natural
    before: Natural | None  # the marker that opens each document of plain text
    after: Natural | None  # the marker that closes it
    pad: Natural | None
    masks: bool = False  # whether each token is marked as trained or not
    pairs: bool = False  # whether documents 2n and 2n + 1 of every index are a preference pair
    kept: tuple[str, ...] = ()  # the input's columns that every index has

    @property
    def together(self) -> int:
        """How many consecutive documents may never be parted."""
        return 2 if self.pairs else 1

    @property
    def width(self) -> int:
        return 2 if self.dtype == "uint16" else 4


class Shard(Record):
    split: Split
    source: str | None  # the named source, where each has a folder of its own
    documents: Natural  # that begin here
    tokens: Natural  # markers and padding included
    padding: Natural
    data: FileRecord
    index: FileRecord
    extras: tuple[FileRecord, ...]  # what else the format's reader wants
    trained: Natural | None = None  # tokens, where there are masks


class Input(Record):
    """A file that was read. A shard's index refers to it by its place in the list."""

    # Older manifests hold secrets and commits, which are dropped on reading.
    name: Annotated[str, AfterValidator(places.name_of)]
    path: Annotated[str, AfterValidator(places.place_of)] | None  # to know the file again
    size: Natural
    stamp: str
    source: str | None
    sides: str | None = None  # the stamp of its side files
    read_as: str | None = None  # its format, unless its extension tells


class Portion(Record):
    """What one split holds of one source."""

    documents: Natural  # repeats included
    tokens: Natural
    share: float  # of the split's tokens
    repeats: Natural = 0
    not_in_mix: Natural = 0


class Account(Record):
    """What became of one source: `records == documents + sum(skipped.values())`."""

    name: str | None
    reading: dict[str, Any]
    weight: float | None = None
    records: Natural
    documents: Natural
    text_bytes: Natural
    skipped: dict[str, Natural]
    noted: dict[str, Natural]
    bad_records: tuple[dict[str, str], ...]
    tokens: Natural  # in the shards, without padding
    passes: float = 1.0  # how often a mix takes the source's training documents
    repeats: Natural = 0  # documents that a mix writes once more
    splits: dict[Split, Portion] | None = None  # in a mix, whose shards do not tell


class Manifest(Record):
    """A finished output. `Manifest.load(folder)` reads it."""

    complete: bool = True  # false only while `--watch` may still add to it
    job: str | None = None  # which WriteShards wrote it
    tokenizer: str  # its fingerprint
    settings: Sharding
    ids: IdLayout
    sources: tuple[Account, ...]
    shards: tuple[Shard, ...]
    extras: tuple[FileRecord, ...]
    inputs: tuple[Input, ...]

    @property
    def format(self) -> str:
        return self.settings.format

    @property
    def dtype(self) -> str:
        return self.ids.dtype

    @property
    def has_masks(self) -> bool:
        return self.ids.masks

    @property
    def records(self) -> int:
        return sum(source.records for source in self.sources)

    @property
    def skipped(self) -> int:
        return sum(sum(source.skipped.values()) for source in self.sources)

    @property
    def text_bytes(self) -> int:
        return sum(source.text_bytes for source in self.sources)

    @property
    def documents(self) -> int:
        return sum(shard.documents for shard in self.shards)

    @property
    def tokens(self) -> int:
        return sum(shard.tokens for shard in self.shards)

    @property
    def trained(self) -> int | None:
        """How many of the tokens are trained, where there are masks."""
        return sum(shard.trained or 0 for shard in self.shards) if self.has_masks else None

    def files(self) -> Iterator[FileRecord]:
        for shard in self.shards:
            yield from (shard.data, shard.index, *shard.extras)
        yield from self.extras

    @model_validator(mode="after")
    def _adds_up(self) -> "Manifest":
        written = sum(source.documents + source.repeats for source in self.sources)
        tokens = sum(source.tokens for source in self.sources)
        if (
            any(s.records != s.documents + sum(s.skipped.values()) for s in self.sources)
            or written * self.ids.together != self.documents
            or tokens != self.tokens - sum(shard.padding for shard in self.shards)
        ):
            raise ValueError("its counts do not add up")
        return self

    def to_json(self) -> bytes:
        totals = ("format", "dtype", "records", "skipped", "documents", "tokens", "text_bytes")
        content = {"version": self._version()} | {name: getattr(self, name) for name in totals}
        content |= _written(self)
        return json.dumps(content | {"checksum": _checksum(content)}, indent=1).encode() + b"\n"

    def _version(self) -> int:
        """The oldest whose readers understand it."""
        later = {*_written(self.settings), *_written(self.ids)} - {*_FIRST_FIELDS}
        is_plain = later == {"vocab_size", "before", "after", "pad"}
        return 1 if is_plain and self.format in _FIRST_FORMATS else VERSION

    @classmethod
    def load(cls, folder: storage.Location) -> "Manifest":
        folder = storage.absolute(folder)
        location = storage.join(folder, NAME)
        if not storage.exists(location):
            if not storage.exists(folder) and not storage.is_folder(folder):
                raise DataError(f"{folder}: no such folder.")
            if not storage.is_folder(folder):
                raise DataError(f"{folder} is a file. Name the folder that holds {NAME}.")
            raise DataError(
                f"{folder} has no {NAME}, so it holds no finished shards. "
                "If `tokenflow encode` was stopped, run it again to resume. "
                "If WriteShards wrote windows, name one of their folders."
            )
        return cls.from_json(storage.read(location), location)

    @classmethod
    def from_json(cls, data: bytes, location: str) -> "Manifest":
        try:
            content = json.loads(data)
            if not isinstance(content, dict) or not isinstance(content.get("version"), int):
                raise ValueError("it has no version")
            if content["version"] <= VERSION:
                if content.pop("checksum", None) != _checksum(content):
                    raise ValueError("it does not match its checksum")
                return cls.model_validate(content)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise DataError(f"{location} is damaged: {reason}.") from None
        except (ValueError, RecursionError) as error:
            raise DataError(f"{location} is damaged, or not tokenflow's: {error}.") from None
        raise DataError(f"{location} was written by a newer tokenflow. Upgrade to read it.")

    def __repr__(self) -> str:
        documents = plural(self.documents, "document")
        shards = plural(len(self.shards), f"{self.format} shard")
        return f"<Manifest: {documents}, {self.tokens:,} {self.dtype} tokens, {shards}>"

    __str__ = __repr__


def damaged(location: str, reason: str) -> DataError:
    return DataError(f"{location} {reason}. Restore it, or encode again with --overwrite.")


def check_size(folder: str, stored: FileRecord) -> None:
    location = storage.join(folder, stored.path)
    try:
        size = storage.size(location)
    except FileNotFoundError:
        raise damaged(location, "is missing") from None
    if size != stored.size:
        raise damaged(location, f"has {size:,} bytes where the manifest says {stored.size:,}")


def check_content(folder: str, stored: FileRecord) -> None:
    check_size(folder, stored)
    location = storage.join(folder, stored.path)
    if storage.checksum(location) != stored.checksum:
        raise damaged(location, "does not match its checksum")


@functools.cache
def _defaults(kind: type[BaseModel]) -> dict[str, Any]:
    fields = kind.model_fields.items()
    return {n: f.get_default(call_default_factory=True) for n, f in fields if not f.is_required()}


def _written(value: Any) -> Any:
    """As JSON values, so that an output which uses nothing new keeps its bytes."""
    if isinstance(value, Input):  # there may be millions
        return {n: v for n, v in vars(value).items() if v is not None or n not in _defaults(Input)}
    if isinstance(value, tuple):
        return list(map(_written, value))
    if isinstance(value, dict):
        return {key: _written(own) for key, own in value.items()}
    if not isinstance(value, BaseModel):
        return value
    defaults = _defaults(type(value))
    fields = ((n, getattr(value, n, defaults.get(n))) for n in type(value).model_fields)
    return {n: _written(v) for n, v in fields if n in _FIRST_FIELDS or v != defaults.get(n, ...)}


def _checksum(content: dict[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(content, sort_keys=True).encode())


Stored, Tokens = FileRecord, IdLayout  # as the pickles of release 0.1.0 name them
