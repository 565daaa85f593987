"""The errors that users see. Each message names the place and the remedy."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class TokenflowError(Exception):
    """The job failed. The command line prints the message alone and exits with status 1."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_passwords(message))


class DataError(TokenflowError, ValueError):
    """An input, tokenizer or output file is missing, damaged or not what it claims to be."""


class UnreachableError(TokenflowError):
    """A read kept failing, though the data may be sound. A cluster tries the task again."""


class UsageError(TokenflowError, ValueError):
    """A setting or argument is wrong. The command line exits with status 2."""


class PartDone(Exception):
    """No failure: a part has done all that it should. The message says what comes next."""


def without_passwords(text: str) -> str:
    """Every URL in the text loses its password. Digits before a slash are a port."""
    if "@" not in text:
        return text
    return re.sub(r"(://[^\s/:@\[]*):(?!\d*/)(?:[^\s/]*|[^\s@]*)@", r"\1@", text)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known name, or nothing where none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
