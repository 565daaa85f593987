"""The keys and values at the start of a GGUF file. The model's weights follow, and stay unread."""

import struct
from typing import IO, Any

from tokenflow.console import readable_size
from tokenflow.settings.base import MAX_IDS

MAGIC = b"GGUF"
MOST_BYTES = 200_000_000  # a dozen times the largest headers in use

_MOST_KEYS = 100_000
_BLOCK = 1 << 20
_STRING, _ARRAY = 8, 9
_NUMBERS = dict(zip([*range(8), 10, 11, 12], "BbHhIif?Qqd", strict=True))  # as `struct` has them


class Header:
    """Reads on from the magic bytes. Raises ValueError where the file is damaged."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._data, self._at = file, bytearray(), 0
        version, _, keys = self._numbers("IQQ")
        if version not in (2, 3):
            raise ValueError(f"its version is {version}, and not 2 or 3 in little-endian order")
        if keys > _MOST_KEYS:
            raise ValueError(f"it claims {keys:,} keys")
        self.values: dict[str, Any] = {}
        for _ in range(keys):
            [key] = self._items(_STRING, 1)
            self.values[key] = self._value()

    @property
    def data(self) -> bytes:
        return MAGIC + self._data[: self._at]

    def _value(self) -> Any:
        [kind] = self._numbers("I")
        return self._items(*self._numbers("IQ")) if kind == _ARRAY else self._items(kind, 1)[0]

    def _items(self, kind: int, count: int) -> list[Any]:
        if count > MAX_IDS:
            raise ValueError(f"it claims a list of {count:,} items")
        if kind == _STRING:
            return self._strings(count)
        if kind not in _NUMBERS:
            raise ValueError(f"it has a value of the unknown type {kind}")
        return list(self._numbers(f"{count}{_NUMBERS[kind]}"))

    def _numbers(self, layout: str) -> tuple[Any, ...]:
        start, self._at = self._at, self._at + struct.calcsize(f"<{layout}")
        self._read_to(self._at)
        return struct.unpack_from(f"<{layout}", self._data, start)

    def _strings(self, count: int) -> list[str]:
        """Written for speed: there may be a million."""
        data, at, length, strings = self._data, self._at, struct.Struct("<Q").unpack_from, []
        self._read_to(at + 8 * count)
        for later in reversed(range(count)):
            start = at + 8
            at = start + length(data, at)[0]
            if at + 8 * later > len(data):
                self._read_to(at + 8 * later)
            strings.append(data[start:at].decode(errors="surrogateescape"))
        self._at = at
        return strings

    def _read_to(self, end: int) -> None:
        if end > MOST_BYTES:
            raise ValueError(f"its header claims to be over {readable_size(MOST_BYTES)}")
        while len(self._data) < end:
            if not (block := self._file.read(_BLOCK)):
                raise ValueError("it ends within its header")
            self._data += block
