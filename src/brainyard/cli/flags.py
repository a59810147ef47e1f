"""The flags that several commands share, and how messages speak of flags."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter, Token

from brainyard.core.errors import InputError
from brainyard.core.spelling import GROUPED_NUMBER, grouping_advice

_UNITY_FLAGS = ("base-port", "timeout-wait", "max-lifetime-restarts", "restarts-rate-limit-n", "float-images")
# The config key that does a flag's job, for a command that lacks the flag.
_KEYS = {
    **{f"--{flag}": f"env_args.{flag.replace('-', '_')}" for flag in _UNITY_FLAGS},
    "--algo": "trainer_type",
    "--demos": "hyperparameters.demo_path",
    "--env": "target: unity:PATH",
    "--initialize-from": "initialize_from",
    "--num-envs": "num_envs",
}
_FLAG = re.compile(rf"(?<![^ (])({'|'.join(_KEYS)})(?![\w-])(=| (?=\d))?")


def _count(_: object, tokens: Sequence[Token]) -> float:
    """Reads a count as a float, so that 5e5 may be written."""
    if GROUPED_NUMBER.fullmatch(text := tokens[0].value):
        raise ValueError(grouping_advice(text))
    return float(text)


Count = Annotated[float | None, Parameter(converter=_count)]
Device = Annotated[str, Parameter(help="Where to learn: auto, cpu, gpu, or gpu:N for one of several.")]
EpisodeSeed = Annotated[int, Parameter(help="The same seed gives the same episodes.")]
FloatImages = Annotated[
    Literal["channels_last", "channels_first"] | None,
    Parameter(
        help="The order of Unity's uncompressed images. "
        "By default the package version or the pictures tell it."
    ),
]
Force = Annotated[bool, Parameter(help="Replace the run. Its best model moves to a previous-N folder.")]
Json = Annotated[bool, Parameter(help="Print the result as one JSON object.")]
Level = Annotated[
    str | None,
    Parameter(help="How well the model plays: easy, medium, hard, or from 0 to 1. See `brainyard levels`."),
]
Overrides = Annotated[list[str] | None, Parameter(name="--set")]
Resume = Annotated[bool, Parameter(help="Continue the run from its newest checkpoint.")]
Turns = Annotated[
    bool,
    Parameter(
        help="With --human, the game waits for each of your keys, and 0 makes the choice that had none."
    ),
]


def given(**flags: object) -> dict[str, Any]:
    """The flags that the user wrote. The others are None or False."""
    return {name: value for name, value in flags.items() if value is not None and value is not False}


def check_page_name(output: Path | None) -> None:
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output {output}: the name must end in .html.")


def refuse(reason: str, **flags: object) -> None:
    """Raises an error if any of these flags was given."""
    for name in given(**flags):
        raise InputError(f"--{name.replace('_', '-')} {reason}. Leave it out.")


def with_config_keys(message: str, command: App | None) -> str:
    """`message`, with a config key in place of each flag that the command lacks."""
    if command is None or not _FLAG.search(message):
        return message
    own = {name for argument in command.assemble_argument_collection() for name in argument.names}

    def respelled(match: re.Match[str]) -> str:
        return match[0] if match[1] in own else f"the config's {_KEYS[match[1]]}{': ' if match[2] else ''}"

    return _FLAG.sub(respelled, message)
