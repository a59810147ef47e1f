"""Settings from YAML files, flags and arguments, each remembering where it was written."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from brainyard.core.errors import InputError, Problem, SettingsError
from brainyard.core.files import read_text

if TYPE_CHECKING:
    from brainyard.core.settings import Settings

CONFIG_FORMAT_VERSION = 1
MAX_CONFIG_BYTES = 2**18
MAX_VALUES = 100_000
MAX_DEPTH = 20

KeyPath = tuple[str, ...]
SomeSettings = TypeVar("SomeSettings", bound="Settings")
# Text copied from a web page has no-break spaces where YAML needs plain ones.
_PASTED_SPACES = re.compile(r"(?:^|(?<=:))[ \xa0]+", re.MULTILINE)
_SECTIONS = ("hyperparameters", "network_settings", "behaviors", "env_args", "environment_parameters")


@dataclass(frozen=True)
class Layer:
    values: dict[str, Any] = field(default_factory=dict)
    places: dict[KeyPath, str] = field(default_factory=dict)  # "file:line: full.key.path" or a flag

    def under(self, top: "Layer") -> "Layer":
        """These values, with those of `top` laid over them."""
        values = dict(self.values)
        if isinstance(own := values.get("behaviors"), dict):
            # A later setting for all behaviours beats an earlier one for a single behaviour.
            values["behaviors"] = {
                name: settings if is_bot(settings) else _without(settings, top.values)
                for name, settings in own.items()
            }
        return Layer(_merged(values, top.values), {**self.places, **top.places})

    def only(self, keys: Iterable[str]) -> "Layer":
        return Layer({key: self.values[key] for key in keys if key in self.values}, self.places)

    def section(self, *path: str) -> "Layer":
        values = self.values
        for key in path:
            values = values.get(key, {})
        places = {key[len(path) :]: place for key, place in self.places.items() if key[: len(path)] == path}
        return Layer(values or {}, places)

    def build(self, settings: type[SomeSettings]) -> SomeSettings:
        with self.naming_places():
            return settings(**self.values)

    @contextmanager
    def naming_places(self) -> Iterator[None]:
        try:
            yield
        except SettingsError as error:
            raise self.error(error.problems) from None

    def error(self, problems: list[Problem]) -> InputError:
        return InputError(
            "\n".join(f"{self.places.get(path, '.'.join(path))}: {text}" for path, text in problems)
        )


def is_bot(behavior: Any) -> bool:
    """Whether a behaviour's settings name a script or a model in place of a learner."""
    algo = str(behavior.get("algo")).strip().lower() if isinstance(behavior, dict) else ""
    return algo in ("heuristic", "random") or algo.endswith(".onnx")


def _merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in top.items():
        both_nest = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_nest else value
    return merged


def _without(values: Any, given: Mapping[str, Any]) -> Any:
    if not isinstance(values, dict):
        return values
    return {
        key: _without(value, given.get(key, {}))
        for key, value in values.items()
        if isinstance(given.get(key, {}), dict)
    }


def read_layer(path: Path) -> Layer:
    text = read_text(path, "config file", MAX_CONFIG_BYTES)
    document = _parse(text, str(path))
    if not isinstance(document, Mapping | None):
        raise InputError(f"{path} must hold 'key: value' lines, with a space after each colon.")
    layer = layer_of(document or {}, str(path))
    comment = re.match(r"# format_version: (\d+)", text)
    version = layer.values.pop("format_version", comment[1] if comment else CONFIG_FORMAT_VERSION)
    if str(version) not in map(str, range(1, CONFIG_FORMAT_VERSION + 1)):
        raise layer.error([(("format_version",), f"version {version} is unknown here. Upgrade Brainyard.")])
    return layer


def assignment_layer(assignment: str) -> Layer:
    """One `--set a.b=value`. The value is YAML."""
    keys, equals, text = assignment.partition("=")
    if not equals or not keys.strip():
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as hyperparameters.learning_rate=3e-4.")
    return dotted_layer(keys, _parse(text, f"--set {keys}"), "--set")


def dotted_layer(keys: str, value: Any, source: str) -> Layer:
    for key in reversed(keys.split(".")):
        value = {key.strip(): value}
    return layer_of(value, source)


def layer_of(values: Mapping[str, Any], source: str = "") -> Layer:
    reader = _Reader(source)
    return Layer(reader.plain(values, ()), reader.places)


def dump_yaml(values: Mapping[str, Any], *, version_as_comment: bool = False) -> bytes:
    yaml = YAML()
    yaml.width = 4096
    stream = io.BytesIO()
    stream.write(b"# " if version_as_comment else b"")
    yaml.dump({"format_version": CONFIG_FORMAT_VERSION, **values}, stream)
    return stream.getvalue()


def _parse(text: str, source: str) -> Any:
    text = _PASTED_SPACES.sub(lambda match: " " * len(match[0]), text)
    # The parser takes quadratic time on deep brackets. The margin is for brackets inside text.
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[\[\]{}]", text))
    if max(depths, default=0) > 5 * MAX_DEPTH:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.")
    try:
        # The round-trip loader builds no Python objects from tags, and keeps line numbers.
        return YAML().load("\n".join(line.rstrip() for line in text.splitlines()))
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(problem) else ""
        hint += " In a path, write / or use single quotes." * ("escape" in str(problem))
        raise InputError(
            f"{source}{f':{mark.line + 1}' if mark else ''}: not valid YAML: {problem}.{hint}"
        ) from None
    except RecursionError:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {error}.") from None


class _Reader:
    """Copies a document into plain values, folding the spelling of keys and noting their lines."""

    def __init__(self, source: str) -> None:
        self.places: dict[KeyPath, str] = {}
        self._source = source
        self._budget = MAX_VALUES

    def plain(self, value: Any, path: KeyPath) -> Any:
        self._budget -= 1
        if self._budget < 0 or len(path) > MAX_DEPTH:
            raise InputError(
                f"{self._source or 'The config'} expands to more than {MAX_VALUES:,} values "
                f"or {MAX_DEPTH} levels."
            )
        if isinstance(value, Mapping):
            return self._mapping(value, path)
        if isinstance(value, list | tuple):
            return [self.plain(item, (*path, str(index))) for index, item in enumerate(value)]
        if value is None:
            is_empty_section = (path[-1] in _SECTIONS and path[0] != "env_settings") or path[:-1] == (
                "behaviors",
            )
            return {} if is_empty_section else None
        if isinstance(value, ScalarBoolean | bool | np.bool_):
            return bool(value)
        for kinds, convert in (
            (int | np.integer, int),
            (float | np.floating, float),
            (str | os.PathLike, str),
        ):
            if isinstance(value, kinds):
                return convert(value)
        found = f"the tag {value.tag}" if isinstance(value, TaggedScalar) else type(value).__name__
        place = self.places.get(path, ".".join(path))
        raise InputError(f"{place}: a config holds only text, numbers, lists and mappings, not {found}.")

    def _mapping(self, mapping: Mapping[Any, Any], path: KeyPath) -> dict[Any, Any]:
        is_users_own = path in (("behaviors",), ("environment_parameters",)) or path[:1] == ("env_args",)
        is_users_own |= path[-2:] == ("network_settings", "encoders")
        lines = getattr(getattr(mapping, "lc", None), "data", None) or {}
        plain: dict[Any, Any] = {}
        for written, value in mapping.items():
            key = str(written) if is_users_own else str(written).strip().lower().replace("-", "_")
            source = f"{self._source}:{lines[written][0] + 1}:" if written in lines else self._source
            place = self.places[*path, key] = f"{source} {'.'.join((*path, key))}".strip()
            if key in plain:
                raise InputError(f"{place}: this key is given twice.")
            is_numbered = path[:1] == ("env_args",) and isinstance(written, int)
            plain[int(written) if is_numbered else key] = self.plain(value, (*path, key))
        return plain
