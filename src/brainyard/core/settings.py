"""The base of every group of settings: frozen, lenient about spelling, strict about meaning."""

import os
from collections.abc import Callable, Mapping
from typing import ClassVar, Literal, Self, TypeVar, get_args, get_origin
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from brainyard.core.errors import Problem, SettingsError, did_you_mean
from brainyard.core.spelling import GROUPED_NUMBER, TRUTH_WORDS, grouping_advice


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, protected_namespaces=()
    )

    # Other tools' names for our keys. They are only suggested, as their meanings can differ a little.
    known_as: ClassVar[Mapping[str, str]] = {}

    def __init__(self, /, **data: object) -> None:
        tidy = {key: self._tidy(key, value) for key, value in data.items()}
        try:
            super().__init__(**tidy)
        except ValidationError as error:
            raise SettingsError(
                [each for details in error.errors() for each in self._explain(details)]
            ) from None

    @classmethod
    def _tidy(cls, key: str, value: object) -> object:
        """A value as a person wrote it, in the form that pydantic expects."""
        if key not in cls.model_fields:
            return value
        annotation = cls.model_fields[key].annotation
        options = (annotation, *get_args(annotation))
        if type(None) in options and any(map(_is_group, options)):  # a group may be turned on or off
            switch = TRUTH_WORDS.get(value.lower()) if isinstance(value, str) else value
            if isinstance(switch, bool):
                return {} if switch else None
        if isinstance(value, bool) and bool not in options:
            raise SettingsError(
                [((key,), f"true and false are not allowed here (got {str(value).lower()}).")]
            )
        if isinstance(value, os.PathLike | int | float) and set(options) & {str} and int not in options:
            return str(value)  # a path, or a name such as 2024
        if not isinstance(value, str):
            return value
        word = normalize("NFKC", value).strip().lower()  # a Japanese keyboard types full-width letters
        if type(None) in options and word in ("none", "null", "~", ""):
            return None
        if int in options and float not in options and GROUPED_NUMBER.fullmatch(word):
            raise SettingsError([((key,), grouping_advice(word))])
        if int in options:  # a quoted "1e6"
            try:
                return int(word) if word.isdigit() else float(word)
            except ValueError:
                return value
        return word if _choices(annotation) else value

    @classmethod
    def _explain(cls, details: ErrorDetails) -> list[Problem]:
        path, given = tuple(str(part) for part in details["loc"]), details["input"]
        if isinstance(inner := details.get("ctx", {}).get("error"), SettingsError):  # from a nested group
            return [((*path, *rest), text) for rest, text in inner.problems]
        if details["type"] == "extra_forbidden":
            return [(path, f"unknown key.{cls.hint_for(path[-1])}")]
        if details["type"] == "missing":
            return [(path, f"the key {path[-1]} is needed.")]
        text = details["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if details["type"] in ("model_type", "dict_type"):
            text = "should hold indented 'key: value' lines"
        if details["type"] == "int_from_float" and GROUPED_NUMBER.fullmatch(written := f"{given:.3f}"):
            text += f" (for thousands, write {written.replace('.', '')})"
        if given is None:
            return [(path[:1], f"{text}, but has no value.")]
        hint = did_you_mean(str(given), cls.choices_for(path[0])) if path else ""
        return [(path[:1], f"{text}, not {given!r:.60}.{hint}")]

    @classmethod
    def choices_for(cls, key: str) -> list[str]:
        return _choices(cls.model_fields[key].annotation)

    @classmethod
    def hint_for(cls, key: str) -> str:
        if cls.known_as.get(key) in cls.model_fields:
            return f" Did you mean '{cls.known_as[key]}'?"
        return did_you_mean(key, cls.model_fields) or f" The keys here are {', '.join(cls.model_fields)}."

    def replace(self, **changes: object) -> Self:
        """A validated copy with some values changed."""
        return type(self)(**{**self.model_dump(exclude_unset=True), **changes})

    def with_defaults(self, **defaults: object) -> Self:
        """A validated copy in which `defaults` fill the keys that were not given."""
        return type(self)(**{**defaults, **self.model_dump(exclude_unset=True)})


def _is_group(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Settings)


Group = TypeVar("Group", bound=Settings)
Given = TypeVar("Given")


def nested(group: type[Group], values: object, *path: str) -> Group:
    """Builds a group whose kind depends on another key. Its problems are reported under `path`."""
    if isinstance(values, group):
        return values
    if not isinstance(values, Mapping | None):
        raise SettingsError([(path, f"should hold indented 'key: value' lines, not {values!r:.60}.")])
    try:
        return group(**values or {})
    except SettingsError as error:
        raise SettingsError([((*path, *rest), text) for rest, text in error.problems]) from None


def build_each(build: Callable[[str, Given], Group], named: Mapping[str, Given]) -> dict[str, Group]:
    """Builds a group for each name, and reports the problems of all at once."""
    built, problems = {}, []
    for name, values in named.items():
        try:
            built[name] = build(name, values)
        except SettingsError as error:
            problems += error.problems
    if problems:
        raise SettingsError(problems)
    return built


def _choices(annotation: object) -> list[str]:
    literals = [each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal]
    return [choice for literal in literals for choice in get_args(literal) if isinstance(choice, str)]
