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
    parser.add_argument(
        "--show-mask",
        action="store_true",
        help="put brackets around the parts of a chat that are trained",
    )


def run(args: argparse.Namespace) -> None:
    from tokenflow.report import masks, terminal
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
        stretches = masks.stretches(shards, number) if args.show_mask else []
        if args.json:
            origin = {k: v for k, v in shards.origin(number)._asdict().items() if v is not None}
            entry = {"document": number, **origin, "text": text.decode(errors="surrogateescape")}
            if columns := shards.columns(number):
                entry["columns"] = columns
            if shards.manifest.ids.pairs:
                entry["side"] = "rejected" if number % 2 else "chosen"
            if stretches:
                entry["mask"] = [stretch._asdict() for stretch in stretches]
            text = json.dumps(entry).encode()
        elif stretches:
            text = masks.bracketed(stretches, terminal.wants_colour("auto")).encode()
        elif sys.stdout.isatty():
            text = printable(text, keep="\n\t").encode()
        sys.stdout.buffer.write(text + b"\n")
