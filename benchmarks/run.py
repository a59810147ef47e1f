"""Runs the benchmarks in turn, and writes each one's output into docs/reference/benchmarks.md.

    python benchmarks/run.py                 all of them, which takes many hours
    python benchmarks/run.py speed suite     a folder, a script, or a script and its arguments in quotes
    python benchmarks/run.py --check         only that every script imports, and has its place on the page

The page lists them: a block runs from `<!-- python -m benchmarks.FOLDER.SCRIPT ... -->` to `<!-- end -->`.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference" / "benchmarks.md"
BLOCK = re.compile(r"<!-- python -m benchmarks\.(.*?) -->\n.*?<!-- end -->", re.DOTALL)


def as_markdown(output):
    """Each table, and each other line, becomes a paragraph."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    text = ""
    for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        continues_a_table = before.startswith("|") and line.startswith("|") and not after.startswith("|---")
        text += ("\n" if continues_a_table else "\n\n") + line
    return text.strip()


def with_figures(page, command, output):
    block = f"<!-- python -m benchmarks.{command} -->\n{as_markdown(output)}\n\n<!-- end -->"
    return BLOCK.sub(lambda old: block if old[1] == command else old[0], page)


def is_named(command, name):
    return bool(re.search(rf"(^|\.){re.escape(name)}($|[. ])", command))


def chosen(commands, names):
    for name in names:
        if not any(is_named(command, name) for command in commands):
            raise SystemExit(f"No benchmark is called {name!r}. They are:\n  " + "\n  ".join(commands))
    return [each for each in commands if not names or any(is_named(each, name) for name in names)]


def measure(commands):
    failed = []
    for command in commands:
        print(command, file=sys.stderr, flush=True)
        python = [sys.executable, "-X", "utf8", "-m", *shlex.split(f"benchmarks.{command}")]
        done = subprocess.run(python, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8")
        print(done.stdout, flush=True)
        if done.returncode:
            failed.append(command)
        else:
            page = with_figures(PAGE.read_text(encoding="utf-8"), command, done.stdout)
            PAGE.write_text(page, encoding="utf-8", newline="\n")
    if failed:
        raise SystemExit(f"These failed, and keep their old figures: {', '.join(failed)}")


def check(commands):
    scripts = {f"{path.parent.name}.{path.stem}": path for path in ROOT.glob("benchmarks/*/[a-z]*.py")}
    with_tables = {name for name, path in scripts.items() if "    print_header(" in path.read_text("utf-8")}
    if unmatched := with_tables ^ {command.split()[0] for command in commands}:
        raise SystemExit(f"These have a table or a block in {PAGE.name}, but not both: {sorted(unmatched)}")
    imports = "\n".join(f"import benchmarks.{name}" for name in scripts)
    sys.exit(subprocess.run([sys.executable, "-c", imports], cwd=ROOT).returncode)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    commands = BLOCK.findall(PAGE.read_text(encoding="utf-8"))
    if options.check:
        check(commands)
    else:
        measure(chosen(commands, options.names))


if __name__ == "__main__":
    main()
