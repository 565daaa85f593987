import argparse

from tokenflow.cli.flags import add_inputs, add_settings, given_settings
from tokenflow.settings.adapting import AdaptSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face model's folder or name")
    add_inputs(parser, "text or counts", required=False)
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="the new model's folder"
    )
    add_settings(parser, AdaptSettings)


def run(args: argparse.Namespace) -> None:
    from tokenflow.pipelines.adapt import adapt

    adapt(args.model, args.inputs, args.output, **given_settings(args))
