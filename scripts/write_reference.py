"""Writes docs/reference/signatures.md from the commands' help and the public signatures.

What the manual shows is public. So a member or an optional argument is listed only if a section of the
manual names it together with its class or function. A test keeps the page current.
"""

import inspect
import re
from pathlib import Path

import pydantic

import brainyard
from brainyard import cli

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGE = DOCS / "reference" / "signatures.md"
NOT_THE_MANUAL = {PAGE.name, "architecture.md", "benchmarks.md"}
INTRODUCTION = """# Flags and signatures

Every flag and every public Python name. [Commands](commands.md) and [Python](python.md) explain them, and
[Configuration](configuration.md) has the keys. `scripts/write_reference.py` writes this page from the source.
"""


def command_section(name):
    command = cli.app[name]
    summary = inspect.getdoc(command.default_command).partition("\n\nArgs:\n")[0]
    lines = [
        f"### `brainyard {name}`\n",
        f"{as_text(summary)}\n",
        "| Argument | Default | Meaning |\n|---|---|---|",
    ]
    for argument in command.assemble_argument_collection(parse_docstring=True):
        if text := " ".join((argument.parameter.help or "").split()):
            default = argument.field_info.default
            is_shown = default is not False and isinstance(default, int | float | str | Path)
            flag = argument.names[0] if argument.names[0].startswith("-") else argument.names[0].upper()
            lines.append(f"| `{flag}` | {f'`{default}`' if is_shown else ''} | {as_text(text)} |")
    return [*lines, ""]


def as_text(words):
    return words.replace("<", "&lt;")


def names_by_section():
    """For each section of the manual, the names that it shows as code, outside strings."""
    pages = [
        path.read_text(encoding="utf-8") for path in DOCS.rglob("*.md") if path.name not in NOT_THE_MANUAL
    ]
    sections = [section for text in pages for section in re.split(r"\n(?=##+ )", text)]
    code = (" ".join(re.findall(r"```.*?```|`.*?`", section, re.DOTALL)) for section in sections)
    return [set(re.findall(r"\w+", re.sub(r'".*?"', "", each))) for each in code]


def signature(value, shown):
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function):
        return ""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self" and (each.default is each.empty or each.name in shown)
    ]
    text = str(inspect.Signature(parameters)).replace("slice(None, None, None)", "ALL")
    return "" if text == "(*args, **kwargs)" else re.sub(r"<[^>]*>", "...", text)


def members(value):
    """A class's own public members, without those that it has from Python or pydantic."""
    classes = [each for each in getattr(value, "__mro__", ()) if each.__module__.startswith("brainyard.")]
    names = {name for each in classes for name in vars(each)}
    if classes and not issubclass(value, pydantic.BaseModel):  # a model's fields are config keys
        names |= {name for each in classes for name in inspect.get_annotations(each)}
    return {name for name in names if not name.startswith("_")}


def python_row(name, sections):
    value = getattr(brainyard, name)
    shown = set().union(*(names for names in sections if name in names))
    listed = (
        f"`{each}{signature(getattr(value, each, None), shown)}`" for each in sorted(members(value) & shown)
    )
    return f"| `{name}{signature(value, shown)}` | {', '.join(listed)} |"


def page():
    lines = [INTRODUCTION, "## Commands", ""]
    for name in sorted(name for name in cli.app if not name.startswith("-")):
        lines += command_section(name)
    lines += ["## Python", "", "`ALL` stands for every row.", "", "| `brainyard.` | Members |", "|---|---|"]
    sections = names_by_section()
    lines += [python_row(name, sections) for name in sorted(brainyard.__all__, key=str.lower)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
