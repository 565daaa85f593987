"""Every stored format says what it is, and which version."""

import json
from typing import Any

from tokenflow.errors import DataError

__version__ = "0.1.0"  # of this release


def parse_versioned(data: bytes, format: str, newest: int, place: str) -> dict[str, Any]:
    """The other keys of a JSON object whose `format` and `version` this release can read."""
    what = format.removeprefix("tokenflow.")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{place} is damaged: {error}. Restore it or make it again.") from None
    if not isinstance(document, dict) or document.pop("format", None) != format:
        raise DataError(f"{place} is not a {what} file that tokenflow wrote.")
    version = document.pop("version", None)
    if version not in range(1, newest + 1):
        raise DataError(
            f"{place} has {what} format {version!r}, and this tokenflow reads up to {newest}. "
            "Upgrade tokenflow."
        )
    return document
