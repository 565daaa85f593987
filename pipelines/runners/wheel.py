"""Packing the tokenflow that is running into a wheel, for workers that lack it."""

import base64
import hashlib
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

from tokenflow.errors import UsageError
from tokenflow.storage.versions import __version__


def pack(folder: Path) -> Path:
    """It needs no build tools, so a checkout and an installed wheel ship in the same way."""
    name = f"tokenflow-{__version__}"
    files = dict(_package_files())
    files[f"{name}.dist-info/METADATA"] = _fields(
        "Metadata-Version: 2.1",
        "Name: tokenflow",
        f"Version: {__version__}",
        *(f"Requires-Dist: {requirement}" for requirement in requirements()),
    )
    files[f"{name}.dist-info/WHEEL"] = _fields(
        "Wheel-Version: 1.0", "Generator: tokenflow", "Root-Is-Purelib: true", "Tag: py3-none-any"
    )
    record = f"{name}.dist-info/RECORD"
    rows = [f"{path},sha256={_digest(data)},{len(data)}" for path, data in files.items()]
    files[record] = _fields(*rows, f"{record},,")

    packed = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return packed


def _package_files() -> Iterator[tuple[str, bytes]]:
    # In a checkout, the two Beam packages lie outside the folder of the rest.
    for package in map(import_module, ("tokenflow", "tokenflow.pipelines", "tokenflow.transforms")):
        root = Path(package.__path__[0])
        for path in sorted(root.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                inside = path.relative_to(root).as_posix()
                yield f"{package.__name__.replace('.', '/')}/{inside}", path.read_bytes()


def requirements() -> list[str]:
    """Our libraries, pinned to the versions here: another `regex` could split text differently."""
    try:
        declared = metadata.requires("tokenflow") or []
    except metadata.PackageNotFoundError:
        raise UsageError(
            "tokenflow must be installed to be shipped to workers. "
            "Run `pip install -e .` in its checkout, or name an --sdk_container_image."
        ) from None
    pinned = set()
    for requirement in declared:
        if "extra ==" not in requirement or re.search(r"extra == .(gs|s3).", requirement):
            name = re.split(r"[^\w.-]", requirement)[0]
            with suppress(metadata.PackageNotFoundError):
                pinned.add(f"{name}=={metadata.version(name)}")
    return sorted(pinned)


def _fields(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
