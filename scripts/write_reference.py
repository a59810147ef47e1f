"""Writes docs/reference/signatures.md from the commands' help and the public signatures."""

import inspect
import re
from pathlib import Path

import brainyard
from brainyard import cli

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference" / "signatures.md"
INTRODUCTION = """# Reference

Every flag and every public Python name, written from the source by `scripts/write_reference.py`.
[Commands](commands.md) and [Python](python.md) explain them, and
[Configuration](configuration.md) has the keys.
"""


def command_section(name):
    command = cli.app[name]
    summary, _, parameters = inspect.getdoc(command.default_command).partition("\n\nParameters\n----------\n")
    helps = dict(re.findall(r"^(\w+)\n((?:    .*\n?)+)", parameters, re.MULTILINE))
    rows = []
    for argument in command.assemble_argument_collection():
        if text := " ".join(helps.get(argument.field_info.name, "").split()):
            default = argument.field_info.default
            is_shown = default is not False and isinstance(default, int | float | str | Path)
            flag = argument.names[0] if argument.names[0].startswith("-") else argument.names[0].upper()
            rows.append(f"| `{flag}` | {f'`{default}`' if is_shown else ''} | {as_text(text)} |")
    return [f"### `brainyard {name}`\n", f"{as_text(summary)}\n", "| | Default | |\n|---|---|---|", *rows, ""]


def as_text(words):
    return words.replace("<", "&lt;")


def signature(place, value, public):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function):
        return ""
    shown = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and (each.default is each.empty or f"{place}({each.name})" in public)
    ]
    text = str(inspect.Signature(shown)).replace("slice(None, None, None)", "ALL")
    return "" if text == "(*args, **kwargs)" else re.sub(r"<[^>]*>", "...", text)


def python_row(name, public):
    value = getattr(brainyard, name)
    members = sorted(each.partition(".")[2] for each in public if re.fullmatch(rf"{name}\.\w+", each))
    listed = (f"`{each}{signature(f'{name}.{each}', getattr(value, each), public)}`" for each in members)
    return f"| `{name}{signature(name, value, public)}` | {', '.join(listed)} |"


def page():
    public = set((ROOT / "tests" / "public_surface.txt").read_text().splitlines())
    lines = [INTRODUCTION, "## Commands", ""]
    for name in sorted(name for name in cli.app if not name.startswith("-")):
        lines += command_section(name)
    lines += ["## Python", "", "`ALL` stands for every row.", "", "| `brainyard.` | Members |", "|---|---|"]
    lines += [python_row(name, public) for name in sorted(brainyard.__all__, key=str.lower)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
