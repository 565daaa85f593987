"""Tokens distilled from all frequent substrings. The work is done in `tokenflow.distilling`."""

from typing import NoReturn

from tokenflow.errors import UsageError

ENCODER = "fewest"


def refuse_counts(*arguments: object) -> NoReturn:
    raise UsageError(
        "Tokens that span words cannot be learned from counts. "
        "Give the text to `tokenflow train`, or change the algorithm."
    )


train = refuse_counts
