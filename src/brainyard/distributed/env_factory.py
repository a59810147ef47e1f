"""How a worker makes its own share of a target's environment."""

import pkgutil
from dataclasses import dataclass, replace

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from brainyard.core.errors import InputError
from brainyard.distributed.user_code import UserCode
from brainyard.envs.game_vec_env import with_opening_moves
from brainyard.envs.python_target import PythonTarget
from brainyard.envs.target import EnvArgs, Target, Wrappers
from brainyard.envs.vec_env import VecEnv
from brainyard.envs.wrappers import with_frames
from brainyard.play.seating import Seating


@dataclass(frozen=True)
class EnvFactory:
    """What a worker needs to open its environment.

    `copies` has each slot's number, or None where the target fixes it. Later slots have the last.
    The `source` is pickled apart: loading it imports the user's modules, which `code` must first set up.
    """

    source: bytes
    env_args: EnvArgs
    code: UserCode | None
    seating: Seating
    copies: tuple[int | None, ...] = (None,)
    is_training: bool = True
    opening_moves: int | None = None
    frames: int = 1
    wrappers: Wrappers | None = None

    @classmethod
    def of(
        cls, target: Target, env_args: EnvArgs, code: UserCode | None = None, seating: Seating | None = None
    ) -> "EnvFactory":
        assert isinstance(target, PythonTarget)
        source = target.source  # an id may be registered in this process alone
        if isinstance(source, EnvSpec) and str(source.entry_point).startswith("__main__:"):
            source = replace(source, entry_point=pkgutil.resolve_name(str(source.entry_point)))
        try:
            pickled = cloudpickle.dumps(source)
        except Exception as error:  # a user's object may raise anything
            raise InputError(
                f"The target cannot be sent to a worker ({error}). Name it as file.py:NAME."
            ) from error
        return cls(
            pickled, env_args, code and code.with_sources(), seating or Seating(), wrappers=target.wrappers
        )

    def open(self, slot: int) -> VecEnv:
        if self.code:
            self.code.install()
        target = PythonTarget(cloudpickle.loads(self.source), self.wrappers)
        copies = self.copies[min(slot, len(self.copies) - 1)]
        if self.is_training:
            env = with_opening_moves(target.open(copies, self.env_args), self.opening_moves)
        else:
            env = target.open_for_evaluation(copies or 1, self.env_args)
        return with_frames(self.seating.applied(env), self.frames)


def shares(total: int, slots: int) -> tuple[int, ...]:
    return tuple(total // slots + (slot < total % slots) for slot in range(slots))
