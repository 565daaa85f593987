"""The algorithms by name. A new one also needs its name in `settings/training.py`."""

from typing import Any

from tokenflow.algorithms import bpe, byte, parity, superword, unigram, wordpiece
from tokenflow.algorithms.base import Algorithm
from tokenflow.algorithms.custom import custom
from tokenflow.algorithms.distilled import distill
from tokenflow.errors import UsageError

ALGORITHMS: dict[str, Algorithm] = {
    "bpe": bpe.ALGORITHM,
    "byte": byte,
    "wordpiece": wordpiece.ALGORITHM,
    "unigram": unigram.ALGORITHM,
    "superword": superword,
    "distilled": distill,
    "parity": parity,
}


def resolve(choice: Any) -> Algorithm:
    """The algorithm that a name, a `module:name` or a user's object stands for."""
    if isinstance(choice, str) and choice in ALGORITHMS:
        return ALGORITHMS[choice]
    try:
        return custom(choice)
    except ValueError as error:
        raise UsageError(f"algorithm cannot be {choice!r}: {error}.") from None
