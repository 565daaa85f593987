import argparse

from tokenflow.cli.inspecting import add_tokenizers, named_tokenizers
from tokenflow.errors import TokenflowError, UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tokenizers(parser, nargs="+")
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any free one)"
    )


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.port < 2**16:
        raise UsageError(f"There is no port {args.port}. Choose one up to 65535.")
    from tokenflow.report.playground import Playground

    tokenizers = named_tokenizers(args)
    try:
        server = Playground(tokenizers, args.port)
    except OSError as error:
        raise TokenflowError(
            f"Cannot listen on port {args.port}: {error.strerror}. Choose another --port."
        ) from None
    with server:
        print(f"The playground is at {server.url} until you press Ctrl-C.", flush=True)
        server.serve_forever()
