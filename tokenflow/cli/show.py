import argparse
import os
import sys

from tokenflow.cli.inspecting import add_tokenizers, named_tokenizers
from tokenflow.console import log, plural


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", metavar="TEXT", help="(default: standard input)")
    add_tokenizers(parser, nargs=1)
    parser.add_argument("--ids", action="store_true", help="print each token on a line, by its id")
    parser.add_argument(
        "--allow-special", action="store_true", help="read <|endoftext|> and its kind as tokens"
    )
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        help="without colour, bars stand between tokens (default: auto)",
    )
    parser.add_argument("--quiet", action="store_true", help="do not report the number of tokens")


def run(args: argparse.Namespace) -> None:
    from tokenflow.report import terminal
    from tokenflow.report.tokens import cut

    tokenizers = named_tokenizers(args)
    text = sys.stdin.buffer.read() if args.text is None else os.fsencode(args.text)
    for name, tokenizer in tokenizers.items():
        result = cut(tokenizer, text, args.allow_special)
        if len(tokenizers) > 1:
            print(f"{terminal.visible(name)}:")
        if args.ids:
            for id, token in zip(result.ids, result.tokens, strict=True):
                print(f"{id}\t{terminal.quoted(token)}")
        else:
            shown = terminal.flowing(result.tokens, terminal.wants_colour(args.color))
            print(shown.removesuffix("\n"))
        sys.stdout.flush()
        log.info("%s, %s", plural(len(result.ids), "token"), plural(len(text), "byte"))
        if not result.lossless:
            log.warning("These tokens do not decode to the same text.")
