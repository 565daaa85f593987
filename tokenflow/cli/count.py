import argparse

from tokenflow.cli import estimate
from tokenflow.cli.flags import add_inputs, given_settings
from tokenflow.settings import CountSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, "text or counts")
    estimate.add_counting(parser, CountSettings, "FILE", ".parquet, or .csv as in BatchBPE")


def run(args: argparse.Namespace) -> None:
    from tokenflow.pipelines.count import count_to_file

    count_to_file(args.inputs, args.output, CountSettings.parse(given_settings(args)))
