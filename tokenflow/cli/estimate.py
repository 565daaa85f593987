"""The flag --estimate, which count, train, encode and run share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from tokenflow.cli.flags import add_settings, given_settings
from tokenflow.console import say
from tokenflow.settings import CountSettings, EncodeSettings, TrainSettings

if TYPE_CHECKING:
    from tokenflow.tokenizer import Tokenizer


def add_flag(parser: argparse.ArgumentParser, instead: Callable[..., None]) -> None:
    """With the flag, `instead(args)` is called in place of `run`, and no output is needed."""

    class Instead(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, *_: Any) -> None:
            namespace.run, parser._option_string_actions["--output"].required = instead, False

    help = "show what the job would read and cost, and stop"
    parser.add_argument("--estimate", dest="run", action=Instead, nargs=0, help=help)


def add_counting(
    parser: argparse.ArgumentParser, group: type[CountSettings], metavar: str, output: str
) -> None:
    """The flags of a command that counts: its output, --estimate and its settings."""
    parser.add_argument("-o", "--output", required=True, metavar=metavar, help=output)
    add_flag(parser, partial(_of_counting, group))
    add_settings(parser, group)


def _of_counting(group: type[CountSettings], args: argparse.Namespace) -> None:
    """Of counting, and of training too if these are its settings."""
    settings = group.parse(given_settings(args))
    from tokenflow.pipelines.estimate import Estimate

    estimate = Estimate(args.output)
    if tokenizer := estimate.count(args.inputs, settings):
        marked = {"eos": tokenizer.eos_id is not None}
        estimate.encode(
            args.inputs, tokenizer, settings.only(EncodeSettings).model_copy(update=marked)
        )
    say(str(estimate), sys.stdout)


def of_encoding(args: argparse.Namespace, tokenizer: Tokenizer | str) -> None:
    settings = EncodeSettings.parse(given_settings(args))
    from tokenflow.pipelines.estimate import Estimate

    estimate = Estimate(args.output)
    estimate.encode(args.inputs, tokenizer, settings)
    say(str(estimate), sys.stdout)


def of_running(args: argparse.Namespace) -> None:
    from tokenflow.pipelines.estimate import Estimate
    from tokenflow.settings.config import Config
    from tokenflow.training.checks import checked

    plan = Config.load(args.config, given_settings(args) | {"output": args.output}, writes=False)
    if not plan.tokenizer:
        checked(TrainSettings.parse(plan.train), args.config)
    estimate = Estimate(plan.output or None)
    tokenizer = plan.tokenizer or estimate.count(plan.train_inputs, TrainSettings.parse(plan.train))
    if tokenizer:
        estimate.encode(plan.encode_inputs, tokenizer, EncodeSettings.parse(plan.encode))
    say(str(estimate), sys.stdout)
