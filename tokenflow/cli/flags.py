"""Settings as command-line flags."""

import argparse
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from tokenflow.settings.adapting import Adapting
from tokenflow.settings.base import Flag, Settings
from tokenflow.settings.chatting import Chatting, Templating
from tokenflow.settings.comparing import Comparing
from tokenflow.settings.editing import Editing
from tokenflow.settings.encoding import Encoding, Sampling
from tokenflow.settings.reading import Choosing, Inputs, Reading
from tokenflow.settings.running import Running, Saving
from tokenflow.settings.selecting import Cutoff, Selecting
from tokenflow.settings.sharding import Layout, Limits, Sharding, Writing
from tokenflow.settings.splitting import Splitting
from tokenflow.settings.training import Balancing, Distilling, Extending, Training

# In the order of --help, which puts first what a command is for.
HEADINGS: dict[str, tuple[type[Settings], ...]] = {
    "changing a vocabulary": (Adapting, Editing),
    "what to compare": (Comparing,),
    "the vocabulary to learn": (Training,),
    "validation, order and rows": (Sharding,),
    "shard formats and markers": (Layout,),
    "reading the input": (Inputs, Reading),
    "leaving documents out": (Choosing, Limits),
    "chats": (Templating, Chatting),
    "cutting text into chunks": (Splitting,),
    "which chunks to learn from": (Cutoff, Selecting),
    "tokens that span words": (Distilling,),
    "equal cost for each language": (Balancing,),
    "building on another tokenizer": (Extending,),
    "other ways to encode": (Encoding, Sampling),
    "an output that already exists": (Saving, Writing),
    "where and how the job runs": (Running,),
}


def add_settings(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    """Add a flag for each setting, under the heading of the group that defines it."""
    fields = dict(settings.model_fields)
    for heading, groups in HEADINGS.items():
        section = parser.add_argument_group(heading)
        for group in groups:
            for name in _own_names(group) if issubclass(settings, group) else ():
                if name in fields:
                    _add_flag(section, name, fields.pop(name))
    for name, field in fields.items():
        _add_flag(parser, name, field)
    parser.set_defaults(setting_names=list(settings.model_fields))


def _own_names(group: type[Settings]) -> list[str]:
    inherited = {name for base in group.__bases__ for name in getattr(base, "model_fields", ())}
    return [name for name in group.model_fields if name not in inherited]


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user typed, still as text: the settings' own parser reads them."""
    return {name: getattr(args, name) for name in args.setting_names if hasattr(args, name)}


def add_inputs(parser: argparse.ArgumentParser, what: str = "text", required: bool = True) -> None:
    help = f"{what}: a file, folder, glob or URL"
    parser.add_argument("inputs", nargs="+" if required else "*", metavar="INPUT", help=help)


def _add_flag(section: Any, name: str, field: FieldInfo) -> None:
    flag = next((item for item in field.metadata if isinstance(item, Flag)), Flag())
    if flag.hidden:
        return
    spelled = name.replace("_", "-")
    options: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS, "help": _help(field)}
    if field.annotation in (bool, bool | None):
        action = "store_true" if field.default is False else argparse.BooleanOptionalAction
        section.add_argument(f"--{spelled}", action=action, **options)
    elif flag.repeated_as:
        either = section.add_mutually_exclusive_group()
        either.add_argument(
            f"--{flag.repeated_as}", action="append", metavar=flag.metavar, **options
        )
        if field.default:
            options["help"] = f"have no {name.replace('_', ' ')}"
            either.add_argument(f"--no-{spelled}", action="store_const", const=[], **options)
    else:
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        metavar = flag.metavar or "|".join(choices) or "N"
        section.add_argument(f"--{spelled}", metavar=metavar, **options)


def _help(field: FieldInfo) -> str:
    text = field.description or ""
    if not field.is_required() and field.default and field.annotation is not bool:
        defaults = field.default if isinstance(field.default, tuple) else [field.default]
        text += f" (default: {', '.join(map(str, defaults))})"
    return text.replace("%", "%%")
