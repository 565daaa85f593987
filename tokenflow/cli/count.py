import argparse

from tokenflow.cli import estimate
from tokenflow.cli.flags import add_inputs, add_settings, given_settings
from tokenflow.settings import CountSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, "text or counts")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".parquet, or .csv as in BatchBPE"
    )
    estimate.add_flag(parser)
    add_settings(parser, CountSettings)


def run(args: argparse.Namespace) -> None:
    settings = CountSettings.parse(given_settings(args))
    if args.estimate:
        return estimate.of_counting(args, settings)
    from tokenflow.pipelines.count import count_to_file

    count_to_file(args.inputs, args.output, settings)
