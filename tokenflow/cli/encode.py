import argparse
from typing import Any

from tokenflow.cli import estimate
from tokenflow.cli.flags import add_inputs, add_settings, given_settings
from tokenflow.cli.tokenizers import add_tokenizer_options, has_tokenizer_options, load_tokenizer
from tokenflow.settings import EncodeSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "-t", "--tokenizer", required=True, help="a folder, a file or a Hugging Face model name"
    )
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="where shards go")
    add_settings(parser, EncodeSettings)
    estimate.add_flag(parser, lambda args: estimate.of_encoding(args, _tokenizer(args)))
    add_tokenizer_options(parser)


def run(args: argparse.Namespace) -> None:
    from tokenflow.pipelines.encode import encode

    encode(args.inputs, _tokenizer(args), args.output, **given_settings(args))


def _tokenizer(args: argparse.Namespace) -> Any:
    """Where it can, the name goes on: datatrove's shards record it."""
    described = has_tokenizer_options(args)
    return load_tokenizer(args.tokenizer, args) if described else args.tokenizer
