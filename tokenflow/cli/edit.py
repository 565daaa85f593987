import argparse

from tokenflow import storage
from tokenflow.cli.flags import add_settings, given_settings
from tokenflow.console import results
from tokenflow.errors import UsageError
from tokenflow.settings.editing import Editing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tokenizer", metavar="TOKENIZER", help="the tokenizer to start from")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="an empty folder")
    add_settings(parser, Editing)


def run(args: argparse.Namespace) -> None:
    settings = Editing.parse(given_settings(args))
    from tokenflow.interchange import tokenflow_json
    from tokenflow.interchange.exporting import write_beside
    from tokenflow.tokenizer import Tokenizer

    folder = storage.absolute(args.output)
    if storage.names_in(folder):
        raise UsageError(f"{args.output} is not empty. Name a new folder.")
    tokenizer = Tokenizer.load(args.tokenizer).with_tokens(settings.add_tokens)
    if settings.vocab_size:
        tokenizer = tokenizer.shrunk(settings.vocab_size)
    write_beside(tokenizer, folder)
    tokenflow_json.save(tokenizer, folder)
    results.info(f"Saved {tokenizer.vocab_size:,} tokens in {args.output}.")
