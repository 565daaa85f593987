"""Loading the tokenizers that a command names."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tokenflow.errors import UsageError

if TYPE_CHECKING:
    from tokenflow.tokenizer import Tokenizer


def add_tokenizer_options(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("what a .tiktoken file does not say")
    section.add_argument(
        "--pattern", dest="rank_pattern", metavar="NAME|REGEX", help="how text is cut into chunks"
    )
    section.add_argument(
        "--normalize",
        dest="rank_normalize",
        metavar="none|nfc|nfd|nfkc|nfkd",
        help="Unicode normalization; Qwen's files need nfc",
    )
    section.add_argument(
        "--special-token",
        dest="rank_special_tokens",
        action="append",
        default=[],
        type=_special_token,
        metavar="TEXT[=ID]",
        help="a control token; without an id it takes the next at the end",
    )


def has_tokenizer_options(args: argparse.Namespace) -> bool:
    return bool(args.rank_pattern or args.rank_normalize or args.rank_special_tokens)


def load_tokenizer(name: str, args: argparse.Namespace) -> Tokenizer:
    from tokenflow.tokenizer import Tokenizer

    special = dict(args.rank_special_tokens)
    return Tokenizer.load(
        name, pattern=args.rank_pattern, normalize=args.rank_normalize, special_tokens=special
    )


def load_tokenizers(names: Sequence[str], args: argparse.Namespace) -> list[Tokenizer]:
    """Among several tokenizers, the options are for those that cannot do without."""
    from tokenflow.interchange.ranks import NoPattern
    from tokenflow.tokenizer import Tokenizer

    def by_itself(name: str) -> Tokenizer | None:
        try:
            return Tokenizer.load(name)
        except NoPattern:
            return None

    loaded = [by_itself(name) if names[1:] else None for name in names]
    if None not in loaded and has_tokenizer_options(args):
        raise UsageError(
            "--pattern, --normalize and --special-token are for a rank file, and none is named."
        )
    return [one or load_tokenizer(name, args) for one, name in zip(loaded, names, strict=True)]


def _special_token(word: str) -> tuple[str, int | None]:
    numbered = re.fullmatch(r"(.+)=(\d+(?:_\d+)*)", word, re.DOTALL)
    return (numbered[1], int(numbered[2])) if numbered else (word, None)
