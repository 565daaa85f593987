import argparse

from tokenflow.cli import estimate
from tokenflow.cli.flags import add_inputs, given_settings
from tokenflow.settings import TrainSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser, "text or counts", required=False)
    estimate.add_counting(parser, TrainSettings, "DIR", "the tokenizer's folder")


def run(args: argparse.Namespace) -> None:
    from tokenflow.pipelines.train import run_training

    run_training(args.inputs, args.output, TrainSettings.parse(given_settings(args)))
