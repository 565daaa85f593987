"""Decompressing to the last byte. The libraries' own file readers accept some damaged files."""

import bz2
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tokenflow.errors import DataError
from tokenflow.sources.retrying import RetryingFile

# Text shrinks about fivefold, and very repetitive text a hundredfold.
MAX_RATIO = 1000
UNCHECKED_BYTES = 256 << 20


def _gzip() -> Any:
    from isal import igzip_lib

    return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    # Large dumps are made with `zstd --long=31`.
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


_CODECS: dict[re.Pattern[bytes], Callable[[], Any]] = {
    re.compile(rb"\x1f\x8b\x08"): _gzip,
    re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"): _zstd,
    re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"): bz2.BZ2Decompressor,
    re.compile(rb"\xfd7zXZ\x00"): lzma.LZMADecompressor,
}


def codec_of(head: bytes) -> Callable[[], Any] | None:
    """What decompresses a file that begins so. Its name may lie."""
    return next((codec for magic, codec in _CODECS.items() if magic.match(head)), None)


def decompress(stored: RetryingFile, codec: Callable[[], Any]) -> Iterator[bytes]:
    """The content of every stream in the file, in pieces."""
    name, total, data = stored.file.name, 0, b""
    while data := data or stored.read(1 << 16):
        if total and not (data := data.lstrip(b"\0")):
            continue  # streams may be padded with zeros
        decompressor = codec()
        while not decompressor.eof:
            if not data and decompressor.needs_input and not (data := stored.read(1 << 16)):
                raise DataError(f"{name} is cut short: its compressed data has no end.")
            try:
                piece, data = decompressor.decompress(data, 1 << 18), b""
            except Exception as error:  # each codec has its own
                raise DataError(f"{name} is damaged, and cannot be unpacked: {error}") from None
            total += len(piece)
            if total > max(UNCHECKED_BYTES, MAX_RATIO * stored.tell()):
                raise DataError(
                    f"{name} unpacks to more than {MAX_RATIO:,} times its size, as a "
                    "decompression bomb does. If it is sound, unpack it first."
                )
            yield piece
        data = decompressor.unused_data
