"""The targets `unity`, which is the Editor, and `unity:PATH`, which is a build."""

from collections.abc import Sequence
from pathlib import Path

from brainyard.core.errors import InputError
from brainyard.engines.builds import files_of_build
from brainyard.engines.unity.env import UnityEnv
from brainyard.engines.unity.side_channels import GreetingOnly, SideChannel
from brainyard.engines.unity.wire import BASE_PORT
from brainyard.envs.target import EnvArgs, Target


class UnityTarget(Target):
    is_external = speaks_mlagents = True

    def __init__(self, text: str, side_channels: Sequence[SideChannel] = ()) -> None:
        self.name, self.reference = text.strip().rpartition(":")[2], text
        self._build, self._side_channels = text.partition(":")[2] or None, side_channels
        self.has_second_copy = self._build is not None

    def open(self, num_envs: int | None, env_args: EnvArgs) -> UnityEnv:
        return UnityEnv(self._build, **{**env_args, "num_envs": num_envs or 1})

    def open_visible(self, env_args: EnvArgs) -> UnityEnv:
        raise InputError(
            "Unity draws its own window. Watch a model there with `brainyard learn --inference`."
        )

    def source_files(self) -> list[Path]:
        return files_of_build(self._build) if self._build else []

    def training_arguments(self, env_args: EnvArgs, seed: int, log_dir: Path | None) -> EnvArgs:
        return {"seed": seed, "log_dir": log_dir, "side_channels": self._side_channels, **env_args}

    def evaluation_arguments(self, env_args: EnvArgs, seed: int, log_dir: Path, beside: int) -> EnvArgs:
        return {
            **env_args,
            "base_port": int(env_args.get("base_port", BASE_PORT)) + beside,
            "seed": seed,
            "log_dir": log_dir,
            "log_name": "Evaluation",
            "side_channels": [GreetingOnly(each) for each in self._side_channels],
        }
