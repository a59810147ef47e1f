"""Reading and writing YAML, with the spellings that settings need kept apart."""

import io
import re
from collections.abc import Container
from dataclasses import dataclass
from itertools import accumulate, count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import Node
from ruamel.yaml.reader import Reader, ReaderError
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarbool import ScalarBoolean
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, PlainScalarString, ScalarString

from brainyard.core.errors import InputError, JsonObject
from brainyard.core.spelling import AMBIGUOUS_NUMBER, grouping_advice, meaning_of
from brainyard.core.system.files import read_bytes

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**18, 20, 100_000

# Text copied from a web page has no-break spaces where YAML needs plain ones.
_PASTED_SPACES = re.compile(r"(?:^|(?<=:))[ \xa0]+", re.MULTILINE)
# What a backslash and a letter become in double quotes.
_ESCAPES = dict(zip("\0\a\b\t\n\v\f\r\x1b\x85\u2028\u2029\xa0", "0abtnvfreNLP_", strict=True))
# A drive, a start from this folder, an extension, or a character that no lines or columns of text have.
_LIKE_A_PATH = re.compile(
    r"^[A-Za-z]:(?! )|^\.{1,2}[\n\t][a-z]{2}|\w\.[A-Za-z]\w{0,5}\Z|[\0\a\b\v\f\r\x1b\x85\u2028\u2029]\w"
)
_PATH_KEY = re.compile(r"(path|dir|directory|file|filename|folder)s?$", re.IGNORECASE)
_PATH_ADVICE = "In a path, write / or use single quotes."


@dataclass(frozen=True)
class Document:
    """Parsed YAML. `repeats` has the line and name of each key that replaced an earlier one."""

    root: Any
    repeats: list[tuple[int, str]]


class _Decoder(Reader):
    def check_printable(self, data: object) -> None:
        """Leaves this check to the parser, after pasted line ends have become plain ones."""


class _Constructor(RoundTripConstructor):
    """Builds values that know their line numbers, and no Python objects from tags."""

    repeats: list[tuple[int, str]]

    def check_mapping_key(
        self, node: Node, key_node: Node, mapping: Container[object], key: object, value: object
    ) -> bool:
        if key in mapping:
            self.repeats.append((key_node.start_mark.line + 1, str(key)))
        return True

    def number(self, node: Node) -> object:
        """Reads a float. An ambiguous one stays text, until its setting says whether it must be whole."""
        is_ambiguous = AMBIGUOUS_NUMBER.fullmatch(str(node.value))
        return node.value if is_ambiguous else self.construct_yaml_float(node)


_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.number)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_scalar)  # as a run id


class _Representer(RoundTripRepresenter):
    def text(self, text: str) -> Node:
        is_word = meaning_of(text) != text
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="'" if is_word else None)


_Representer.add_representer(str, _Representer.text)


def decoded(data: bytes, source: str) -> str:
    try:
        return str(_Decoder(data).buffer).removeprefix("\ufeff").removesuffix("\0")
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def parse(text: str, source: str) -> Document:
    text = _PASTED_SPACES.sub(lambda match: " " * len(match[0]), text)
    # The parser takes quadratic time on deep brackets. The margin is for brackets inside text.
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[\[\]{}]", text))
    if max(depths, default=0) > 5 * MAX_DEPTH:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.")
    yaml = YAML()
    yaml.Constructor, yaml.preserve_quotes = _Constructor, True
    repeats: list[tuple[int, str]] = []
    yaml.constructor.repeats = repeats
    try:
        return Document(yaml.load("\n".join(line.rstrip() for line in text.splitlines())), repeats)
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(problem) else ""
        hint += " Remove the lines of ``` that were copied with it." * ("'`'" in str(problem))
        hint += f" {_PATH_ADVICE}" * ("escape" in str(problem))
        raise InputError(
            f"{source}{f':{mark.line + 1}' if mark else ''}: not valid YAML: {problem}.{hint}"
        ) from None
    except RecursionError:
        raise InputError(f"{source} is nested more than {MAX_DEPTH} levels deep.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {error}.") from None


def standard_key(written: object, section: tuple[str, ...]) -> str:
    """A key in its standard spelling. A name that the user chose, such as a behaviour's, stays as written."""
    is_users_own = section in (("behaviors",), ("environment_parameters",)) or section[:1] in (
        ("env_args",),
        ("wrappers",),
    )
    is_users_own |= section[-2:] == ("network_settings", "encoders")
    return str(written) if is_users_own else str(written).strip().lower().replace("-", "_")


def read_stored(path: Path) -> JsonObject:
    """The settings in a file that a trainer wrote, as JSON would hold them. They are not checked."""
    visits = count()

    def plain(value: object, section: tuple[str, ...]) -> object:
        if next(visits) > MAX_VALUES or len(section) > MAX_DEPTH:  # aliases let a short file be endless
            raise InputError(f"{path} expands to more than {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
        if isinstance(value, dict):
            named = {standard_key(key, section): each for key, each in value.items()}
            return {key: plain(each, (*section, key)) for key, each in named.items()}
        if isinstance(value, list):
            return [plain(each, (*section, str(index))) for index, each in enumerate(value)]
        if isinstance(value, ScalarBoolean):
            return bool(value)
        return value if isinstance(value, int | float | None) else str(value)

    values = plain(parse(text_of(path), str(path)).root, ())
    if not isinstance(values, dict):
        return {}
    values.pop("format_version", None)
    return values


def text_of(path: Path) -> str:
    return decoded(read_bytes(path, "config file", MAX_BYTES), str(path))


def dump(values: object) -> bytes:
    yaml, stream = YAML(), io.BytesIO()
    yaml.Representer, yaml.width = _Representer, 4096
    yaml.dump(values, stream)
    return stream.getvalue()


def as_argument(text: str, place: str) -> object:
    """The value of parsed text for which no setting gives a type. In quotes it stays text."""
    if isinstance(text, ScalarString) and not isinstance(text, PlainScalarString):
        return str(text)
    if AMBIGUOUS_NUMBER.fullmatch(text):
        raise InputError(f"{place}: {grouping_advice(text)[:-1]}.0.")
    return meaning_of(str(text))


def check_escapes(text: str, key: str, place: str, *, may_have_lines: bool) -> None:
    """Refuses a Windows path in double quotes, where `\\n` is a newline."""
    escaped = next((each for each in text if each in _ESCAPES), None)
    if not (escaped and isinstance(text, DoubleQuotedScalarString)):
        return
    # A no-break space may have been pasted.
    if _LIKE_A_PATH.search(text) or _PATH_KEY.search(key) or not (may_have_lines or escaped == "\xa0"):
        raise InputError(
            f"{place}: in double quotes, \\{_ESCAPES[escaped]} is one special character, not a backslash "
            f"and a letter. {_PATH_ADVICE}"
        )
