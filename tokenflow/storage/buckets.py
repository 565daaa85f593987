"""Requests to buckets and other file systems of fsspec, and what each library needs to be told."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tokenflow.errors import TokenflowError, UsageError, without_passwords
from tokenflow.storage import faults

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

T = TypeVar("T")

_SERVICES = {"gs": "gs", "gcs": "gs", "s3": "s3", "s3a": "s3"}
_UPLOAD_BYTES = 16 << 20  # in memory at a time
_S3_PARTS = 10_000  # at most, in one object
_S3_COPY_BYTES = 128 << 20  # in one request


def service(location: str) -> str | None:
    """`gs` or `s3`, which is also the name of the extra that it needs."""
    return _SERVICES.get(location.partition("://")[0])


def filesystem(location: str, **options: Any) -> AbstractFileSystem:
    import fsspec

    scheme, extra = location.partition("://")[0], service(location)
    try:
        if extra == "gs":
            # The default class asks for a bucket's layout over gRPC, which hangs after a fork.
            from gcsfs.core import GCSFileSystem as kind

            if os.environ.get("STORAGE_EMULATOR_HOST"):
                options["token"] = "anon"  # as Google's own clients do
        else:
            kind = fsspec.get_filesystem_class(scheme)
        if not extra:
            options |= kind._get_kwargs_from_urls(location)  # its host, user and password
        # Other machines write to the same places, so a remembered listing is soon wrong.
        # The Hub's client cannot do without, and is asked only about commits, which never change.
        if scheme != "hf":
            options["use_listings_cache"] = False
        return kind(**options)
    except (ImportError, ValueError) as error:
        remedy = f"install tokenflow with its [{extra}] extra."
        reason = remedy if extra and isinstance(error, ImportError) else error
        raise UsageError(f"Cannot open {location}: {reason}") from None


def check_writable(location: str) -> None:
    """Elsewhere a file may appear half written, or a copy may go on after its source is deleted."""
    scheme, is_remote, _ = location.partition("://")
    if is_remote and not service(location) and scheme != "memory":
        raise UsageError(
            f"Cannot write safely to {scheme}://, which serves only for inputs. "
            "Write to a disk, gs:// or s3://, and copy the result."
        )


@contextmanager
def reaching(location: str) -> Iterator[None]:
    """Whatever a library raises becomes an OSError that names the location."""
    name = without_passwords(location)
    try:
        yield
    except TokenflowError:
        raise
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "No such file or bucket", name) from None
    except Exception as error:
        raise OSError(getattr(error, "errno", None), faults.reason(error), name) from error


def ask(location: str, request: Callable[[AbstractFileSystem], T]) -> T:
    """Make a request of the location's file system, again if it fails for a moment."""
    with reaching(location):
        return faults.patiently(lambda: request(filesystem(location)), location)


def create(location: str, data: bytes) -> None:
    """Write a file unless there is one. The bucket lets only one of two creations through."""

    def request(system: AbstractFileSystem) -> None:
        with suppress(FileExistsError):
            system.pipe_file(location, data, mode="create")

    check_writable(location)
    ask(location, request)


def upload(draft: Path, location: str) -> None:
    """Left alone, s3fs would hold 500 MB of the file at a time, and gcsfs 50."""
    options = {}
    if service(location) == "gs":
        options = {"chunksize": _UPLOAD_BYTES}
    elif service(location) == "s3":
        part = _part_bytes(draft.stat().st_size, _UPLOAD_BYTES // 2)
        options = {"chunksize": part, "max_concurrency": max(1, _UPLOAD_BYTES // part)}
    ask(location, lambda system: system.put_file(str(draft), location, **options))


def copy(source: str, target: str) -> None:
    """Within one service, which moves the bytes itself."""
    size = ask(source, lambda system: system.size(source)) if service(source) == "s3" else 0
    if size > _S3_COPY_BYTES:
        _copy_in_parts(source, target, size)
    else:
        ask(source, lambda system: system.cp_file(source, target))


def _copy_in_parts(source: str, target: str, size: int) -> None:
    """s3fs runs out of parts at 524 GB, and leaves those of a failed copy to be paid for."""
    old, new = (
        dict(zip(("Bucket", "Key"), filesystem(path).split_path(path), strict=False))
        for path in (source, target)
    )
    step = _part_bytes(size, _S3_COPY_BYTES)

    def call(method: str, **arguments: Any) -> Any:
        return ask(target, lambda system: system.call_s3(method, **new, **arguments))

    def copy_part(start: int) -> dict[str, Any]:
        part = {"PartNumber": start // step + 1}
        span = f"bytes={start}-{min(start + step, size) - 1}"
        reply = call("upload_part_copy", CopySource=old, CopySourceRange=span, **part)
        return part | {"ETag": reply["CopyPartResult"]["ETag"]}

    new["UploadId"] = call("create_multipart_upload")["UploadId"]
    try:
        with ThreadPoolExecutor(8) as threads:
            parts = list(threads.map(copy_part, range(0, size, step)))
        call("complete_multipart_upload", MultipartUpload={"Parts": parts})
    except BaseException:
        with suppress(OSError):
            call("abort_multipart_upload")
        raise


def _part_bytes(size: int, least: int) -> int:
    return max(least, size // _S3_PARTS + 1)
