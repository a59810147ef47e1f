"""A target: whatever a user names to train on, as something that opens environments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from brainyard.core.errors import InputError
from brainyard.envs.vec_env import VecEnv
from brainyard.games.protocol import Game

EnvArgs = Mapping[str, Any]  # a user's own keyword arguments
Wrappers = Sequence[str | Mapping[str, EnvArgs | None]]  # each a name, or a name with its arguments


class Target(ABC):
    """`PythonTarget` runs in this process, and each engine has a subclass of its own."""

    name: str  # a default run id
    reference: str | None  # the text that names it again, if there is any
    is_live = False  # it is one environment that exists already, and that its owner closes
    is_external = False  # it runs in other programs, which are slow to start and have fixed ports
    is_recording = False  # it is a demonstration, which can only be cloned
    has_second_copy = True  # another environment can be opened beside the first
    speaks_mlagents = False  # so `float_images` and an ML-Agents config's `env_settings` hold for it
    no_workers_reason: str | None = (
        "This game runs in processes of its own, and --num-envs sets their number."
    )

    @abstractmethod
    def open(self, num_envs: int | None, env_args: EnvArgs) -> VecEnv:
        """An environment to train on."""

    @abstractmethod
    def open_visible(self, env_args: EnvArgs) -> VecEnv:
        """One copy, whose `render` gives pictures if it can draw at all."""

    def open_for_evaluation(self, episodes: int, env_args: EnvArgs, *, restart: bool = False) -> VecEnv:
        """An environment sized to play `episodes` in few rounds. Without `restart`, copies rest after one."""
        return self.open(1, env_args)

    def open_apart(self, episodes: int, env_args: EnvArgs, *, visible: bool = False) -> VecEnv:
        """The same, where it can be with a seed for each copy. With `visible` it can draw any of them."""
        return self.open_for_evaluation(episodes, env_args)

    def source_files(self) -> list[Path]:
        """The files that make the game what it is, the main one first. None where they are not known."""
        return []

    def wrapped(self, wrappers: Wrappers | None) -> "Target":
        """The same, with these wrappers around each copy. None stands for the usual ones."""
        if wrappers:
            raise InputError("Only a Gymnasium or PettingZoo environment takes wrappers. Leave them out.")
        return self

    def game(self, env_args: EnvArgs) -> Game | None:
        """The board game that it names, unchecked."""
        return None

    def can_resize(self, env: VecEnv) -> bool:
        """Whether it can give any number of copies, having given `env`."""
        return False

    def training_arguments(self, env_args: EnvArgs, seed: int, log_dir: Path | None) -> EnvArgs:
        """`env_args`, with what it takes from the run."""
        return env_args

    def evaluation_arguments(self, env_args: EnvArgs, seed: int, log_dir: Path, beside: int) -> EnvArgs:
        """The same for an environment that is to run `beside` this many of the training's."""
        return env_args
