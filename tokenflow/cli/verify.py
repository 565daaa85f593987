import argparse

from tokenflow.cli.flags import add_settings, given_settings
from tokenflow.console import plural, printable
from tokenflow.settings import Running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a folder that `encode` wrote")
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="its inputs, to encode them again and compare"
    )
    add_settings(parser, Running)


def run(args: argparse.Namespace) -> None:
    from tokenflow.pipelines.verify import verify

    manifest = verify(args.folder, args.inputs or None, **given_settings(args))
    print(
        f"{printable(args.folder)} is intact: {plural(len(manifest.shards), 'shard')}, "
        f"{plural(manifest.documents, 'document')}, {plural(manifest.tokens, 'token')}."
    )
    if args.inputs:
        print("Encoding the inputs again gives the same ids.")
