import argparse
import json
import sys
from collections.abc import Iterable
from typing import Any

from tokenflow.console import printable
from tokenflow.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a folder that `encode` wrote")
    parser.add_argument(
        "--document",
        type=int,
        action="append",
        metavar="N",
        help="print only this one, counting from 0; may be repeated",
    )
    parser.add_argument("--split", default="train", metavar="train|val", help="(default: train)")
    parser.add_argument("--source", metavar="NAME", help="print only this named source")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print JSON Lines, with each document's file, row and id",
    )


def run(args: argparse.Namespace) -> None:
    from tokenflow.shards.reader import open_shards

    shards = open_shards(args.folder, args.split, source=args.source)
    documents: Iterable[tuple[int, Any]] = enumerate(shards)
    if args.document:
        try:
            documents = [(number, shards[number]) for number in args.document]
        except IndexError as error:
            raise UsageError(str(error)) from None
    for number, ids in documents:
        text = shards.decode(ids)
        if args.json:
            origin = {k: v for k, v in shards.origin(number)._asdict().items() if v is not None}
            entry = {"document": number, **origin, "text": text.decode(errors="surrogateescape")}
            text = json.dumps(entry).encode()
        elif sys.stdout.isatty():
            text = printable(text, keep="\n\t").encode()
        sys.stdout.buffer.write(text + b"\n")
