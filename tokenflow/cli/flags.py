"""Settings as command-line flags."""

import argparse
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from tokenflow.settings.base import Flag, Settings


def add_settings(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    """Add a flag for each setting, under the heading of the group that defines it."""
    names = []
    for group in settings.__mro__:
        if not issubclass(group, Settings):
            continue
        section = parser.add_argument_group(group.__name__.lower())
        inherited = {name for base in group.__bases__ for name in getattr(base, "model_fields", ())}
        for name in group.model_fields:
            if name not in inherited and name not in names:
                _add_flag(section, name, settings.model_fields[name])
                names.append(name)
    parser.set_defaults(setting_names=names)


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
    if field.annotation is bool:
        action = argparse.BooleanOptionalAction if field.default else "store_true"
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
