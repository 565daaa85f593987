"""What show, compare and playground share: any number of tokenizers, each with a name."""

from __future__ import annotations

import argparse
from itertools import chain
from typing import TYPE_CHECKING

from tokenflow.cli.tokenizers import add_tokenizer_options, load_tokenizers

if TYPE_CHECKING:
    from tokenflow.tokenizer import Tokenizer


def add_tokenizers(parser: argparse.ArgumentParser, nargs: int | str) -> None:
    parser.add_argument(
        "-t",
        "--tokenizer",
        dest="tokenizers",
        action="append",
        nargs=nargs,
        required=True,
        metavar="TOKENIZER",
        help="a folder, a file or a Hugging Face model; repeat it for several",
    )
    add_tokenizer_options(parser)


def named_tokenizers(args: argparse.Namespace) -> dict[str, Tokenizer]:
    from tokenflow.report.tokens import distinct

    names = list(chain.from_iterable(args.tokenizers))
    return dict(zip(distinct(names), load_tokenizers(names, args), strict=True))
