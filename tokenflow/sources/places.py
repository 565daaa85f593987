"""What a remote file is known by: its location, without secrets or commit."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import xxhash

from tokenflow.errors import DataError, without_passwords

_SECRET_KEY = re.compile(
    r"sig|token|key|secret|pass|pwd|auth|cred|session|hmac|jwt|expir|policy|ticket|nonce"
    r"|^(x-.*|code|sid)$",
    re.IGNORECASE,
)
_NAMING_KEY = re.compile(
    r"(file|object|doc|document|dataset|part|shard)?[-_]?(id|name|path)?"
    r"|page|offset|split|config|lang|language|format",
    re.IGNORECASE,
)
_OPAQUE = re.compile(r"[^\s./]{16}")
_DIGEST = re.compile(r"#query-[0-9a-f]{16}$")
_ON_HUB = re.compile(
    r"hf://(?!buckets/)((?:datasets/|spaces/|models/)?[^/@]+(?:/[^/@]+)?)"
    r"(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(/.*)?",
    re.DOTALL,
)


class OnHub(NamedTuple):
    repository: str  # after its kind, as in datasets/OWNER/NAME
    revision: str
    path: str  # empty, or beginning with a slash

    def at(self, revision: str) -> str:
        return f"hf://{self.repository}{'@' if revision else ''}{revision}{self.path}"


def on_hub(location: str) -> OnHub | None:
    found = _ON_HUB.fullmatch(location)
    return OnHub(*found.groups("")) if found else None


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def name_of(location: str) -> str:
    """What messages and manifests call a location. A URL loses its whole query."""
    if "://" not in location:
        return location
    if address := on_hub(location):
        return address.at("")
    if not is_url(location):
        return without_passwords(location)
    try:
        url = urlsplit(location)
        _ = url.port  # this fails if a password was cut short, and so taken for a port
    except ValueError:
        raise DataError(
            "An input is not a valid URL. In a password, write / as %2F, ? as %3F and # as %23."
        ) from None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def place_of(location: str) -> str:
    """What tells a file from others, and stays when it is signed again or its repository changes.

    A place is its own place. It holds only a digest of a query, where a secret might go unnoticed.
    """
    name = name_of(location)
    if not is_url(location):
        return name
    name = re.sub(r"/resolve/[0-9a-f]{40}/", "/resolve/main/", name)  # a download from the Hub
    if query := _naming_part(urlsplit(location).query):
        return f"{name}#query-{xxhash.xxh3_64_hexdigest(ascii(query).encode())}"
    return name + "".join(_DIGEST.findall(location))


def _naming_part(query: str) -> list[tuple[str, str]]:
    """Dates and scopes change with a signature, so beside one only what names a file counts."""
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    pairs.sort(key=lambda pair: pair[0])
    public = [(key, value) for key, value in pairs if not _SECRET_KEY.search(key)]
    naming = [(key, value) for key, value in public if key and _NAMING_KEY.fullmatch(key)]
    others = [value for key, value in public if (key, value) not in naming]
    is_signed = public != pairs or not all(others) or any(map(_OPAQUE.search, others))
    return naming if is_signed else pairs
