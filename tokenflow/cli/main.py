"""Choosing the command, and turning errors into messages and exit statuses."""

import argparse
import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from tokenflow.cli import interrupts, startup
from tokenflow.console import discard, log, results, say
from tokenflow.errors import PartDone, TokenflowError, UsageError, suggest

# Each is a module here, with `add_arguments(parser)` and `run(args)`. Only the chosen one loads.
COMMANDS = {
    "run": "count, train and encode as a YAML file says",
    "plan": "show the mix that a YAML file describes, and run nothing",
    "count": "count the chunks of a corpus, to train from later",
    "train": "train a tokenizer on text, counts or both",
    "encode": "encode a corpus into token shards",
    "verify": "check shards against their manifest",
    "decode": "print shards as text",
    "adapt": "prune or extend a pretrained model's vocabulary",
    "edit": "shrink a tokenizer, or give it tokens by name",
    "export": "write a tokenizer in another tool's format",
    "info": "say what a tokenizer is, and which engine runs it",
    "show": "print one text's tokens",
    "compare": "measure tokenizers on a corpus",
    "playground": "serve a page that cuts text as you type",
}
_ON_BEAM = {"run", "plan", "count", "train", "encode", "verify", "compare", "adapt"}

_JOBS = {"run", "count", "train", "encode", "adapt"}  # they print only through `say`
# What other tools call these.
_MEANT = {"--filter": "--where", "--num-proc": "--workers", "--threads": "--workers"}


def program() -> NoReturn:
    """`main` as a whole process, which is free to change how Python imports and collects."""
    startup.begin()
    ignore_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    status = main(before_beam=startup.import_beam, on_interrupt=ignore_ctrl_c)
    if status == 130:  # after a second Ctrl-C, Python would wait for the workers
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    ignore_ctrl_c()
    startup.end()
    sys.exit(status)


def main(
    argv: Sequence[str] | None = None,
    before_beam: Callable[[], None] = lambda: None,
    on_interrupt: Callable[[], object] = lambda: None,
) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may not be UTF-8
    args = argparse.Namespace(command=None)
    try:
        with interrupts.never_dropped():
            _show_messages(quiet=False)
            args = _parse(sys.argv[1:] if argv is None else list(argv))
            _show_messages(quiet=getattr(args, "quiet", False))
            if args.command in _ON_BEAM:
                before_beam()
            args.run(args)
        sys.stdout.flush()
    except PartDone as done:
        results.info(str(done))
    except TokenflowError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        if isinstance(error, BrokenPipeError) and not (error.filename or args.command in _JOBS):
            discard(sys.stdout)  # the reader has had enough, as `head` does
            return 0
        place = f"{error.filename}: " if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = " Free some space, then run the same command to resume." if full else ""
        return _fail(f"{place}{error.strerror or error}.{remedy}", 1)
    except MemoryError:
        return _fail("Out of memory. Lower --max-memory or --workers.", 1)
    except KeyboardInterrupt:
        on_interrupt()
        return _fail("Interrupted.", 130)
    return 0


class _Last(argparse.Action):
    """Stores one value, and says so if that replaces another."""

    given: Any = None

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if flag and self.given not in (None, value):
            is_list = "," in str(self.metavar)
            several = f" To give several, write {flag} {self.given},{value}." * is_list
            log.warning(f"{flag} is given more than once, and the last counts: {value}.{several}")
        self.given = value
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Last)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def _parse(argv: list[str]) -> argparse.Namespace:
    from tokenflow.storage.versions import __version__

    parser = _Parser(prog="tokenflow", description="Train tokenizers and write token shards.")
    parser.add_argument("--version", action="version", version=f"tokenflow {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv[:1] == [name]:
            module = import_module(f"tokenflow.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(command=name, run=module.run)
            return _parse_command(command, argv[1:])
    return parser.parse_args(argv)


def _parse_command(command: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    # Beam's flags come out first: argparse would take their values for inputs.
    own = command._option_string_actions
    ours: list[str] = []
    beams: list[str] = []
    takes_value = False
    for position, word in enumerate(argv):
        name = word.partition("=")[0]
        if word == "--":
            ours += argv[position:]
            break
        if word.startswith("--") and name not in own:
            known = _beam_flags() if "--runner" in own else {}
            if name not in known:
                raise UsageError(f"Unknown option {name}.{_hint(name, own, known)}")
            beams.append(word)
            takes_value = known[name] and name == word
        else:
            (beams if takes_value else ours).append(word)
            takes_value = False
    args = command.parse_intermixed_args(ours)
    if beams:
        args.beam_options = beams
    return args


def _hint(name: str, own: Collection[str], beams: Collection[str]) -> str:
    """Beam has hundreds of flags, so one of them is always a little like any word."""
    if meant := _MEANT.get(name.replace("_", "-")):
        return f" Did you mean {meant}?" if meant in own else " See --help."
    return suggest(name, [*own, *get_close_matches(name, beams, cutoff=0.85)]) or " See --help."


def _beam_flags() -> dict[str, bool]:
    from tokenflow.pipelines.runners.base import beam_flags

    return beam_flags()


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        stream = sys.stdout if record.name == results.name else sys.stderr
        say(prefix + record.getMessage(), stream)


_MESSAGES = _Messages()


def _show_messages(quiet: bool) -> None:
    log.addHandler(_MESSAGES)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False


def _fail(message: str, status: int) -> int:
    say(f"tokenflow: {message}", sys.stderr)
    return status
