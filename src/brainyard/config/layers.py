"""Settings from YAML files, flags and arguments, each remembering where it was written."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.scalarbool import ScalarBoolean

from brainyard.config.players import bot_named
from brainyard.core.errors import InputError, Problem, SettingsError
from brainyard.core.spelling import AMBIGUOUS_NUMBER
from brainyard.core.system.log import log
from brainyard.runs import yaml_text
from brainyard.runs.yaml_text import MAX_DEPTH, MAX_VALUES

if TYPE_CHECKING:
    from brainyard.core.settings import Settings


CONFIG_FORMAT_VERSION = 3

KeyPath = tuple[str, ...]
SomeSettings = TypeVar("SomeSettings", bound="Settings")
_SECTIONS = ("hyperparameters", "network_settings", "behaviors", "env_args", "environment_parameters")


@dataclass(frozen=True)
class Layer:
    """Settings from one or more sources, not yet checked."""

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


def overlaid(base: Layer, *layers: Layer) -> Layer:
    """Each layer over those before it."""
    for layer in layers:
        if layer.values.get("eval_threshold", 0) is None:  # no threshold, so nothing to confirm
            base = base.under(layer_of({"confirm_threshold": False}))
        base = base.under(layer)
    return base


def is_bot(behavior: Any) -> bool:
    """Whether a behaviour's settings name a script or a model in place of a learner."""
    return isinstance(behavior, dict) and bot_named(behavior.get("algo")) is not None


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


def read_layer(path: Path, *, last_wins: Callable[[Layer], bool] = lambda _: False) -> Layer:
    """`last_wins` says whether a file of this form may give a key twice."""
    text = yaml_text.text_of(path)
    document = yaml_text.parse(text, str(path))
    if not isinstance(document.root, Mapping | None):
        raise InputError(f"{path} must hold 'key: value' lines, with a space after each colon.")
    root, comment = document.root or {}, re.match(r"# format_version: (\d+)", text)
    stated = root.get("format_version", comment and comment[1])
    layer = _Reader(str(path), is_yaml=True, version=stated and str(stated)).layer(root)
    version = layer.values.pop("format_version", comment[1] if comment else CONFIG_FORMAT_VERSION)
    if str(version) not in map(str, range(1, CONFIG_FORMAT_VERSION + 1)):
        raise layer.error([(("format_version",), f"version {version} is unknown here. Upgrade Brainyard.")])
    for line, key in document.repeats:
        if not last_wins(layer):
            raise InputError(f"{path}:{line}: not valid YAML: {key} is a duplicate key. Keep only one.")
        log.warning("%s:%d: %s is given twice. The last one holds, as in ML-Agents.", path, line, key)
    return layer


def read_header(path: Path) -> dict[str, str]:
    """What a written config says of itself in its first lines: its version, and `dump_yaml`'s notes."""
    text = yaml_text.text_of(path)
    return dict(re.findall(r"^(?:# |(?=format_version))(\w+): (\w+)\s*$", text, re.MULTILINE))


def assignment_layer(assignment: str) -> Layer:
    """One `--set a.b=value`. The value is YAML."""
    keys, equals, text = assignment.partition("=")
    if not equals or not keys.strip():
        raise InputError(f"--set {assignment}: write KEY=VALUE, such as hyperparameters.learning_rate=3e-4.")
    document = yaml_text.parse(text, f"--set {keys}")
    if document.repeats:
        raise InputError(f"--set {keys}: {document.repeats[0][1]} is a duplicate key. Keep only one.")
    return _Reader("--set", is_yaml=True).layer(_nested(keys, document.root))


def dotted_layer(keys: str, value: Any, source: str) -> Layer:
    return layer_of(_nested(keys, value), source)


def _nested(keys: str, value: Any) -> Any:
    for key in reversed(keys.split(".")):
        value = {key.strip(): value}
    return value


def layer_of(values: Mapping[str, Any], source: str = "") -> Layer:
    return _Reader(source).layer(values)


def dump_yaml(values: Mapping[str, Any], *, notes: Mapping[str, str] | None = None) -> bytes:
    """With `notes`, they and the version are comments, for a reader that would refuse them as keys."""
    version = {"format_version": CONFIG_FORMAT_VERSION}
    if notes is None:
        return yaml_text.dump({**version, **values})
    comments = "".join(f"# {key}: {value}\n" for key, value in {**version, **notes}.items())
    return comments.encode() + yaml_text.dump(values)


class _Reader:
    """Copies a document into plain values, folding the spelling of keys and noting their lines.

    `version` is the format version that a file states, as those do that Brainyard wrote.
    """

    def __init__(self, source: str, *, is_yaml: bool = False, version: str | None = None) -> None:
        self.places: dict[KeyPath, str] = {}
        self._source, self._is_yaml, self._version = source, is_yaml, version
        self._budget = MAX_VALUES

    def layer(self, values: Mapping[str, Any]) -> Layer:
        return Layer(self.plain(values, ()), self.places)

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
        if isinstance(value, str) and self._is_yaml:
            return self._text(value, path)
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

    def _text(self, text: str, path: KeyPath) -> Any:
        if self._version == "1":  # it wrote the text "off" with no quotes
            return float(text) if type(text) is str and AMBIGUOUS_NUMBER.fullmatch(text) else str(text)
        key = next(path[:end] for end in range(len(path), 0, -1) if path[:end] in self.places)
        is_argument = path[0] == "env_args" or (path[0] == "wrappers" and len(path) > 3)
        if not (is_argument and self._version):
            yaml_text.check_escapes(text, key[-1], self.places[key], may_have_lines=is_argument)
        if is_argument and path[1:2] != ("arguments",):  # those are a Unity build's command line
            return yaml_text.as_argument(text, self.places[key])
        return str(text)

    def _mapping(self, mapping: Mapping[Any, Any], path: KeyPath) -> dict[Any, Any]:
        lines = getattr(getattr(mapping, "lc", None), "data", None) or {}
        plain: dict[Any, Any] = {}
        for written, value in mapping.items():
            key = yaml_text.standard_key(written, path)
            source = f"{self._source}:{lines[written][0] + 1}:" if written in lines else self._source
            place = self.places[*path, key] = f"{source} {'.'.join((*path, key))}".strip()
            if key in plain:
                raise InputError(f"{place}: this key is given twice.")
            is_numbered = path[:1] == ("env_args",) and isinstance(written, int)
            plain[int(written) if is_numbered else key] = self.plain(value, (*path, key))
        return plain
