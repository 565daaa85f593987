import argparse

from tokenflow import storage
from tokenflow.cli.tokenizers import add_tokenizer_options, load_tokenizer
from tokenflow.console import log
from tokenflow.interchange import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tokenizer", metavar="TOKENIZER", help="a folder, a file or a Hugging Face model name"
    )
    parser.add_argument("--to", required=True, choices=FORMATS, help="the format to write")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="PATH",
        help="a folder, or a file that ends in .json (hf), .tiktoken or .model (batchbpe)",
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="write the vocabulary even if the format cannot say how text is prepared and split",
    )
    parser.add_argument(
        "--add-token",
        action="append",
        default=[],
        metavar="TEXT",
        help="first make this one token, wherever it stands",
    )
    add_tokenizer_options(parser)


def run(args: argparse.Namespace) -> None:
    from tokenflow.interchange.exporting import export

    tokenizer = load_tokenizer(args.tokenizer, args).with_tokens(args.add_token)
    export(tokenizer, storage.absolute(args.output), args.to, args.force)
    log.info("Wrote %s.", args.output)
