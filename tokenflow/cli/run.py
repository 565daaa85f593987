import argparse

from tokenflow.cli import estimate
from tokenflow.cli.flags import add_settings, given_settings
from tokenflow.settings.config import RunSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG.yaml", help="flags override its settings")
    parser.add_argument("-o", "--output", metavar="DIR", help="instead of the file's `output`")
    estimate.add_flag(parser, estimate.of_running)
    add_settings(parser, RunSettings)


def run(args: argparse.Namespace) -> None:
    from tokenflow.pipelines.run import run

    run(args.config, args.output, **given_settings(args))
