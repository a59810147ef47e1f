"""Runs the benchmarks in turn, and writes each one's output into docs/reference/benchmarks.md.

    python benchmarks/run.py                 all of them, which takes many hours
    python benchmarks/run.py search board    those whose command starts with one of these

The page lists them: a block runs from `<!-- script.py arguments -->` to `<!-- end -->`.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "reference" / "benchmarks.md"
BLOCK = re.compile(r"<!-- (\w+\.py.*?) -->\n.*?<!-- end -->", re.DOTALL)


def as_markdown(output):
    """Each table, and each other line, becomes a paragraph."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    text = ""
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        continues_a_table = before.startswith("|") and line.startswith("|") and not after.startswith("|---")
        text += ("\n" if continues_a_table else "\n\n") + line
    return text.strip()


def with_figures(page, command, output):
    block = f"<!-- {command} -->\n{as_markdown(output)}\n\n<!-- end -->"
    return BLOCK.sub(lambda old: block if old[1] == command else old[0], page)


def main(starts):
    commands = BLOCK.findall(PAGE.read_text(encoding="utf-8"))
    if unknown := [start for start in starts if not any(each.startswith(start) for each in commands)]:
        raise SystemExit(f"No benchmark starts with {unknown[0]!r}. They are:\n  " + "\n  ".join(commands))
    failed = []
    for command in (each for each in commands if each.startswith(tuple(starts) or "")):
        print(command, file=sys.stderr, flush=True)
        script, *arguments = shlex.split(command)
        python = [sys.executable, "-X", "utf8", HERE / script]
        done = subprocess.run([*python, *arguments], stdout=subprocess.PIPE, encoding="utf-8")
        print(done.stdout, flush=True)
        if done.returncode:
            failed.append(command)
        else:
            PAGE.write_text(with_figures(PAGE.read_text(encoding="utf-8"), command, done.stdout), "utf-8")
    if failed:
        raise SystemExit(f"These failed, and keep their old figures: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
