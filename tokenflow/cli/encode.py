import argparse

import tokenflow
from tokenflow.cli.flags import add_inputs, add_settings, given_settings
from tokenflow.settings import EncodeSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "-t", "--tokenizer", required=True, help="a folder, a file or a Hugging Face model name"
    )
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="where shards go")
    add_settings(parser, EncodeSettings)


def run(args: argparse.Namespace) -> None:
    tokenflow.encode(args.inputs, args.tokenizer, args.output, **given_settings(args))
