"""The base of every group of settings: frozen, lenient about spelling, strict about meaning."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from brainyard.core.errors import InputError, did_you_mean

Problem = tuple[tuple[str, ...], str]


class SettingsError(InputError):
    """Keeps each problem with its key path, so that a loader can add the file and line."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(f"{'.'.join(path)}: {text}" for path, text in problems))
        self.problems = problems


def fold_key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    # Other tools' names for our keys. They are only suggested, as their meanings can differ a little.
    known_as: ClassVar[Mapping[str, str]] = {}

    def __init__(self, /, **data: Any) -> None:
        tidy = {key: self._tidy(key, value) for key, value in data.items()}
        try:
            super().__init__(**tidy)
        except ValidationError as error:
            raise SettingsError([self._explain(details) for details in error.errors()]) from None

    @classmethod
    def _tidy(cls, key: str, value: Any) -> Any:
        if key not in cls.model_fields:
            return value
        annotation = cls.model_fields[key].annotation
        options = (annotation, *get_args(annotation))
        if isinstance(value, bool) and bool not in options:
            raise SettingsError(
                [((key,), f"true and false are not allowed here (got {str(value).lower()}).")]
            )
        if not isinstance(value, str):
            return value
        word = value.strip().lower()
        if type(None) in options and word in ("none", "null", "~", ""):
            return None
        if int in options:  # a quoted "1e6"
            try:
                return int(word) if word.isdigit() else float(word)
            except ValueError:
                return value
        return word if _choices(annotation) else value

    @classmethod
    def _explain(cls, details: ErrorDetails) -> Problem:
        path, given = tuple(str(part) for part in details["loc"]), details["input"]
        if details["type"] == "extra_forbidden":
            return path, f"unknown key.{cls.hint_for(path[-1])}"
        text = details["msg"].removeprefix("Value error, ").replace("Input should", "should")
        hint = did_you_mean(str(given), cls.choices_for(path[0]))
        return path[:1], f"{text}, not {given!r:.60}.{hint}"

    @classmethod
    def choices_for(cls, key: str) -> list[str]:
        return _choices(cls.model_fields[key].annotation)

    @classmethod
    def hint_for(cls, key: str) -> str:
        if cls.known_as.get(key) in cls.model_fields:
            return f" Did you mean '{cls.known_as[key]}'?"
        return did_you_mean(key, cls.model_fields) or f" The keys here are {', '.join(cls.model_fields)}."

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some values changed."""
        return type(self)(**{**self.model_dump(exclude_unset=True), **changes})

    def with_defaults(self, **defaults: Any) -> Self:
        """A validated copy in which `defaults` fill the keys that were not given."""
        return type(self)(**{**defaults, **self.model_dump(exclude_unset=True)})


def _choices(annotation: Any) -> list[str]:
    literals = [each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal]
    return [choice for literal in literals for choice in get_args(literal) if isinstance(choice, str)]
