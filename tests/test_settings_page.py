"""docs/settings.md says what the settings say. `python -m tests.test_settings_page` rewrites it."""

import argparse
from collections import defaultdict
from importlib import import_module
from pathlib import Path

from tokenflow.cli.main import COMMANDS

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
MARK = "## Commands\n"


def row(*cells):
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def argument(action):
    shape = {"*": "[{}...]", "+": "{}...", "?": "[{}]"}.get(action.nargs, "{}")
    return shape.format(action.metavar or action.dest)


def tables():
    usage = MARK + "\n| Command | Does |\n|---|---|\n"
    takers, sections = defaultdict(list), defaultdict(list)
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"tokenflow.cli.{name}").add_arguments(parser)
        arguments = map(argument, parser._get_positional_actions())
        usage += row(f"`tokenflow {' '.join([name, *arguments])}`", summary)
        for group in parser._action_groups:
            for action in (action for action in group._group_actions if action.option_strings):
                value = (
                    ""
                    if action.nargs == 0
                    else action.metavar or "|".join(action.choices or [action.dest.upper()])
                )
                flag = f"`{', '.join(action.option_strings)} {value}`".replace(" `", "`")
                key = flag, (action.help or "").replace("%%", "%").replace("<", "&lt;")
                if key not in takers:
                    sections[group.title].append(key)
                takers[key].append(name)
    for title, keys in sections.items():
        usage += f"\n## {title.capitalize()}\n\n"
        commands = {key: ", ".join(takers[key]) for key in keys}
        if len(set(commands.values())) == 1:
            usage += f"For {commands[keys[0]]}.\n\n| Flag | Meaning |\n|---|---|\n"
            usage += "".join(row(*key) for key in keys)
        else:
            usage += "| Flag | Meaning | Commands |\n|---|---|---|\n"
            usage += "".join(row(*key, commands[key]) for key in keys)
    return usage


def test_the_page_is_current():
    assert MARK + PAGE.read_text(encoding="utf-8").partition(MARK)[2] == tables()


if __name__ == "__main__":
    PAGE.write_text(
        PAGE.read_text(encoding="utf-8").partition(MARK)[0] + tables(), encoding="utf-8"
    )
