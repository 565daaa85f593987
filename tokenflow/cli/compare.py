import argparse
import json

from tokenflow.cli.flags import add_settings, given_settings
from tokenflow.cli.inspecting import add_tokenizers, named_tokenizers
from tokenflow.console import log
from tokenflow.errors import UsageError
from tokenflow.settings.comparing import CompareSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="a file, folder, glob or URL")
    add_tokenizers(parser, nargs="+")
    parser.add_argument("--json", action="store_true", help="print every figure, as JSON")
    parser.add_argument("--html", metavar="FILE", help="also write a report, as one page")
    add_settings(parser, CompareSettings)


def run(args: argparse.Namespace) -> None:
    if not args.inputs:  # they follow the last -t, which took them
        args.tokenizers[-1], args.inputs = args.tokenizers[-1][:1], args.tokenizers[-1][1:]
        if args.inputs[1:]:
            log.warning(
                f"Only the first word after the last -t is a tokenizer, so {args.inputs[0]} is "
                "read as text. Put the inputs first to leave no doubt."
            )
    if not args.inputs:
        raise UsageError("Name the text to compare on: tokenflow compare INPUT... -t TOKENIZER...")
    settings = given_settings(args)
    CompareSettings.parse(settings)  # before anything slow is loaded
    from tokenflow.pipelines.compare import compare
    from tokenflow.report.tables import as_text

    tokenizers = named_tokenizers(args)
    figures = compare(args.inputs, tokenizers, args.html, **settings)
    print(json.dumps(figures) if args.json else as_text(figures, tokenizers))
