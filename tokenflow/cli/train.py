import argparse

from tokenflow.cli import estimate
from tokenflow.cli.flags import add_inputs, add_settings, given_settings
from tokenflow.settings import TrainSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, "text or counts", required=False)
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="the tokenizer's folder"
    )
    estimate.add_flag(parser)
    add_settings(parser, TrainSettings)


def run(args: argparse.Namespace) -> None:
    settings = TrainSettings.parse(given_settings(args))
    if args.estimate:
        return estimate.of_counting(args, settings)
    from tokenflow.pipelines.train import run_training

    run_training(args.inputs, args.output, settings)
