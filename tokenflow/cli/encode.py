import argparse

from tokenflow.cli import estimate
from tokenflow.cli.flags import add_inputs, add_settings, given_settings
from tokenflow.cli.tokenizers import add_tokenizer_options, load_tokenizer
from tokenflow.settings import EncodeSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "-t", "--tokenizer", required=True, help="a folder, a file or a Hugging Face model name"
    )
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="where shards go")
    add_settings(parser, EncodeSettings)
    estimate.add_flag(parser)
    add_tokenizer_options(parser)


def run(args: argparse.Namespace) -> None:
    # Where it can, the name goes on: datatrove's shards record it.
    described = args.rank_pattern or args.rank_special_tokens
    tokenizer = load_tokenizer(args.tokenizer, args) if described else args.tokenizer
    if args.estimate:
        return estimate.of_encoding(args, tokenizer)
    from tokenflow.pipelines.encode import encode

    encode(args.inputs, tokenizer, args.output, **given_settings(args))
