"""The user's modules as the trainer's process has them, for workers that would import them afresh.

A script may have changed a module since it was imported, and its file may be edited during the run.
"""

import importlib.abc
import importlib.util
import random
import site
import sys
import sysconfig
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from gymnasium.envs.registration import EnvSpec

from brainyard.core.errors import InputError
from brainyard.envs.lookup import look_up
from brainyard.envs.python_target import PythonTarget
from brainyard.envs.target import Target

# Each worker needs its own.
_RANDOM_SOURCES = (random.Random, np.random.Generator, np.random.RandomState)
Place = tuple[str, ...]  # a global's name, or a class's and its attribute's


class Value(NamedTuple):
    """A global or attribute. `data` is None if it cannot be pickled, and `code` is a function's checksum."""

    kind: str
    data: bytes | None
    code: int | None


@dataclass(frozen=True)
class UserCode:
    """The user's modules: `values` has their globals and class attributes, `sources` their paths and text."""

    values: Mapping[str, Mapping[Place, Value]]
    sources: Mapping[str, tuple[str, bytes]] = field(default_factory=dict)

    @classmethod
    def before_building(cls, target: Target) -> "UserCode":
        """The modules' values, taken before an environment has left traces in them."""
        assert isinstance(target, PythonTarget)
        modules = _users_modules()
        if (own := _module_of(target.given)) in sys.modules:
            modules[own] = sys.modules[own]
        return cls({name: _values_of(module) for name, module in modules.items()})

    def with_sources(self) -> "UserCode":
        """The same with the modules' texts, read once the target has imported what it needs."""
        sources = {}
        for name, module in _users_modules().items():
            with suppress(OSError):
                sources[name] = str(module.__file__), Path(str(module.__file__)).read_bytes()
        return replace(self, sources=sources)

    def install(self) -> None:
        """In a worker: from now on these modules are imported as they were."""
        if not any(isinstance(each, _Importer) for each in sys.meta_path):
            sys.meta_path.insert(0, _Importer(self))
            for name in self.values.keys() & sys.modules.keys():
                _restore(sys.modules[name], self.values[name])
            folders = {str(Path(path).parent) for name, (path, _) in self.sources.items() if "." not in name}
            sys.path += sorted(folders - set(sys.path))


class _Importer(importlib.abc.MetaPathFinder):
    def __init__(self, code: UserCode) -> None:
        self._code, self._depth = code, 0
        self._waiting: list[ModuleType] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in self._code.sources:
            file, text = self._code.sources[name]
        elif name in self._code.values:  # an installed module
            found = importlib.machinery.PathFinder.find_spec(name, path)
            if not (found and found.origin and isinstance(found.loader, SourceFileLoader)):
                return None
            file, text = found.origin, Path(found.origin).read_bytes()
        else:
            return None
        return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file, text, self))

    def run(self, module: ModuleType, code: CodeType) -> None:
        """Runs a module. Values are restored after the outermost import, as they may need any of it."""
        self._depth += 1
        try:
            exec(code, vars(module))
            self._waiting.append(module)
        finally:
            self._depth -= 1
        while not self._depth and self._waiting:
            _restore(each := self._waiting.pop(0), self._code.values.get(each.__name__, {}))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes, importer: _Importer) -> None:
        super().__init__(name, path)
        self._text, self._importer = text, importer

    def exec_module(self, module: ModuleType) -> None:
        self._importer.run(module, compile(self._text, self.path, "exec", dont_inherit=True))


def _users_modules() -> dict[str, ModuleType]:
    """The modules that are neither Python's own nor installed. A script's objects are pickled whole."""
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    installed = (*folders, str(Path(__file__).parents[1]) + str(Path("/")))
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and not (file.startswith(installed) or "site-packages" in file or name.endswith("_main__"))
    }


def _module_of(target: object) -> str:
    """The name of the module that defines the target, wherever that is installed."""
    if isinstance(target, str):
        return target.rpartition(":")[0] or _module_of(look_up(target))
    if isinstance(target, EnvSpec | partial):
        return _module_of(target.entry_point if isinstance(target, EnvSpec) else target.func)
    name = str(getattr(target, "__module__", ""))
    return "" if name == "__main__" else name


def _members(module: ModuleType) -> Iterator[tuple[Place, Any]]:
    for name, value in list(vars(module).items()):
        if name.startswith(("__", "@")) or isinstance(value, (ModuleType, *_RANDOM_SOURCES)):
            continue
        yield (name,), value
        if isinstance(value, type) and value.__module__ == module.__name__ and not issubclass(value, Enum):
            for key, member in list(vars(value).items()):
                is_special = key.startswith("__") and type(member) is not FunctionType
                if not (is_special or key.startswith("_abc_") or isinstance(member, _RANDOM_SOURCES)):
                    yield (name, key), member


def _values_of(module: ModuleType) -> dict[Place, Value]:
    return {place: _value_of(member, module) for place, member in _members(module)}


def _value_of(member: Any, module: ModuleType) -> Value:
    function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    function = function.fget if isinstance(function, property) else function
    if isinstance(function, FunctionType) and function.__globals__ is vars(module):
        # A test runner's loader rewrites functions, so only their names can be compared.
        is_plain = isinstance(module.__loader__, SourceFileLoader)
        return Value(function.__qualname__, None, _checksum(function.__code__) if is_plain else None)
    try:
        return Value(type(member).__qualname__, cloudpickle.dumps(member), None)
    except Exception:  # a user's object may raise anything
        return Value(type(member).__qualname__, None, None)


def _checksum(code: CodeType) -> int:
    constants = [
        _checksum(x) if isinstance(x, CodeType) else sorted(map(repr, x)) if isinstance(x, frozenset) else x
        for x in code.co_consts
    ]
    return zlib.crc32(code.co_code + repr((constants, code.co_names)).encode())


def _restore(module: ModuleType, values: Mapping[Place, Value]) -> None:
    members = dict(_members(module)) if values else {}
    for place, wanted in values.items():
        present = _value_of(members[place], module) if place in members else None
        if wanted.data is None:
            if present is None or present.kind != wanted.kind or wanted.code not in (None, present.code):
                raise InputError(
                    f"{'.'.join((module.__name__, *place))} is not what importing its module gives, and "
                    "cannot be sent to a worker. Set it up where the environment is made, or use --workers 0."
                )
        elif present != wanted:
            owner = module if len(place) == 1 else getattr(module, place[0])
            _assign(owner, place[-1], members.get(place), cloudpickle.loads(wanted.data))


def _assign(owner: Any, name: str, old: Any, new: Any) -> None:
    """Sets a member, in place where that is possible, since other names may refer to the same object."""
    is_alike = type(old) is type(new) and old is not new
    if is_alike and isinstance(old, dict | set):
        old.clear()
        old.update(new)
    elif is_alike and isinstance(old, list):
        old[:] = new
    elif is_alike and isinstance(old, np.ndarray) and _fits(old, new):
        old[...] = new
    elif is_alike and hasattr(old, "__dict__") and not (callable(old) or isinstance(old, Enum)):
        vars(old).update(vars(new))
    else:
        setattr(owner, name, new)


def _fits(old: np.ndarray, new: np.ndarray) -> bool:
    return old.flags.writeable and (old.shape, old.dtype) == (new.shape, new.dtype)
