"""Advice in the terms of the command that was run."""

import re

from cyclopts import App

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


def with_config_keys(message: str, command: App | None) -> str:
    """`message`, with a config key in place of each flag that the command lacks."""
    if command is None or not _FLAG.search(message):
        return message
    own = {name for argument in command.assemble_argument_collection() for name in argument.names}

    def respelled(match: re.Match[str]) -> str:
        return match[0] if match[1] in own else f"the config's {_KEYS[match[1]]}{': ' if match[2] else ''}"

    return _FLAG.sub(respelled, message)
