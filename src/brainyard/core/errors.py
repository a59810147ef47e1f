"""Errors whose message is enough for a user, so commands show them without a traceback."""

import difflib
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

# JSON from a user's file, and what comes of reading it if its shape is not the expected one.
JsonObject: TypeAlias = Mapping[str, Any]
WRONG_SHAPE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

Problem = tuple[tuple[str, ...], str]  # a key path, and what is wrong there


class BrainyardError(Exception):
    """Something failed. The message names the cause."""


class InputError(BrainyardError, ValueError):
    """An argument, setting or file is wrong. The message names the fix."""


class SettingsError(InputError):
    """Keeps each problem with its key path, so that a loader can add the file and line."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__("\n".join(f"{'.'.join(path)}: {text}" for path, text in problems))
        self.problems = problems


class EnvError(BrainyardError):
    """The environment raised, or gave data that cannot be learned from."""


class EnvClosedError(EnvError):
    """The environment was closed from its own side, as when the Editor leaves Play mode."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest known word; empty if none is close."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[close[0]]}'?" if close else ""


def describe(error: BaseException) -> str:
    """One line for an exception from a user's code: what it was and where it was raised."""
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or isinstance(error, SyntaxError):  # a syntax error names its own place
        return text
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"


def too_new(source: object, version: object) -> InputError:
    return InputError(f"{source} has format version {version}. Upgrade Brainyard to open it.")


def refusal_listing(heading: str, problems: Iterable[str]) -> InputError:
    return InputError(f"{heading}:" + "".join(f"\n  - {problem}" for problem in problems))
