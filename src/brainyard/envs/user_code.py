"""Finding the object that `file.py:name` or `module:name` means."""

import importlib
import importlib.util
import sys
import zlib
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from brainyard.core.errors import InputError, describe, did_you_mean


def import_module(place: str) -> ModuleType:
    """A file or a module, either of which may import its neighbours as a script could."""
    is_file = place.lower().endswith(".py")
    path = Path(place).expanduser()
    if is_file and not path.is_file():
        hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*.py")))
        raise InputError(f"There is no file {place}.{hint}")
    folder = str(path.resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        return _import_file(path.resolve()) if is_file else importlib.import_module(place)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise InputError(f"There is no module '{place}'. For a file, write {place}.py:NAME.") from error
        raise InputError(f"Importing {place} failed with {describe(error)}") from error


def _import_file(path: Path) -> ModuleType:
    # Under its own name where that is free, so that worker processes can import it too.
    name = path.stem if path.stem.isidentifier() else "_"
    taken = sys.modules.get(name) or importlib.util.find_spec(name)
    origin = getattr(taken, "__file__", None) or getattr(taken, "origin", None)
    if taken and (not origin or Path(origin).resolve() != path):
        name = f"{name}_{zlib.crc32(bytes(path)):x}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def find_attribute(module: ModuleType, name: str, place: str) -> Any:
    try:
        return attrgetter(name)(module)
    except AttributeError:
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        options = " To give it options, name a YAML config that has target and env_args."
        hint = options if "(" in name else did_you_mean(name, public)
        raise InputError(f"{place} defines no '{name}'.{hint}") from None


def reference_to(factory: Any) -> str | None:
    """The `file.py:name` or `module:name` that finds this callable again, if there is one."""
    module = sys.modules.get(getattr(factory, "__module__", ""))
    name = getattr(factory, "__qualname__", "<unnamed>")
    if module is None or "<" in name:
        return None
    file = getattr(module, "__file__", None)
    if module.__package__:
        return f"{module.__name__}:{name}"
    return f"{file}:{name}" if file and file.endswith(".py") else None
