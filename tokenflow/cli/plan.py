import argparse
import json

from tokenflow.cli.flags import add_settings, given_settings
from tokenflow.settings.config import Config, RunSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG.yaml", help="flags override its settings")
    parser.add_argument("-o", "--output", metavar="DIR", help="instead of the file's `output`")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_settings(parser, RunSettings)


def run(args: argparse.Namespace) -> None:
    config = Config.load(args.config, given_settings(args) | {"output": args.output}, writes=False)
    from tokenflow.pipelines.plan import plan

    planned = plan(config, args.config)
    print(json.dumps(planned.as_dict(), indent=1) if args.json else planned)
