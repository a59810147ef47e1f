"""The Python files that a game is written in."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from gymnasium.envs.registration import EnvSpec

from brainyard.core.system.files import is_installed

_MAX_FILES = 1000


def files_behind(source: object) -> list[Path]:
    """The file that defines a class, a function or an object, and those of the user's that it imports."""
    if isinstance(source, EnvSpec | partial):
        return files_behind(source.entry_point if isinstance(source, EnvSpec) else source.func)
    source = source if callable(source) else getattr(source, "unwrapped", source)
    name = source.partition(":")[0] if isinstance(source, str) else getattr(source, "__module__", "")
    if not (file := getattr(sys.modules.get(name), "__file__", None)) or not file.endswith(".py"):
        return []
    files = [Path(file).resolve()]
    if is_installed(files[0]):
        return files
    root = files[0].parents[min(name.count(".") + (files[0].stem == "__init__"), len(files[0].parents) - 1)]
    for each in files:
        files += [x for x in dict.fromkeys(_imported(each, root)) if x not in files][
            : _MAX_FILES - len(files)
        ]
    return files


def _imported(file: Path, root: Path) -> Iterator[Path]:
    with suppress(OSError, SyntaxError, ValueError, IndexError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                places = [root.joinpath(*each.name.split(".")) for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = (file.parents[node.level - 1] if node.level else root).joinpath(
                    *(node.module or "").split(".")
                )
                places = [base, *(base / each.name for each in node.names)]
            else:
                continue
            for place in places:
                yield from filter(Path.is_file, (place / "__init__.py", Path(f"{place}.py")))
