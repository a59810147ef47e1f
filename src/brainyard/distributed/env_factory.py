"""How a worker makes its own share of a target's environment."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.distributed.user_code import UserCode
from brainyard.envs.game_vec_env import GameVecEnv
from brainyard.envs.targets import Target, make_env, make_eval_env, resolve
from brainyard.play.seating import Seating


@dataclass(frozen=True)
class EnvFactory:
    """`copies` has each post's number, or None where the target fixes it. Later posts have the last.

    The `source` is pickled apart: loading it imports the user's modules, which `code` must first set up.
    """

    source: bytes | InputError
    env_args: Mapping[str, Any]
    code: UserCode | None
    seating: Seating
    copies: tuple[int | None, ...] = (None,)
    is_training: bool = True
    opening_moves: int = 0

    @classmethod
    def of(
        cls,
        target: Target,
        env_args: Mapping[str, Any],
        code: UserCode | None = None,
        seating: Seating | None = None,
    ) -> "EnvFactory":
        source = resolve(target)  # an id may be registered in this process alone
        if isinstance(source, EnvSpec) and str(source.entry_point).startswith("__main__:"):
            source = replace(source, entry_point=pkgutil.resolve_name(str(source.entry_point)))
        try:
            pickled: bytes | InputError = cloudpickle.dumps(source)
        except Exception as error:  # a user's object may raise anything. It matters only if workers are used
            pickled = InputError(f"The target cannot be sent to a worker ({error}). Name it as file.py:NAME.")
        return cls(pickled, env_args, code and code.with_sources(), seating or Seating())

    def open(self, post: int) -> Env:
        if isinstance(self.source, InputError):
            raise self.source
        if self.code:
            self.code.install()
        source, copies = cloudpickle.loads(self.source), self.copies[min(post, len(self.copies) - 1)]
        if not self.is_training:
            return self.seating.applied(make_eval_env(source, copies or 1, self.env_args))
        env = make_env(source, copies, self.env_args)
        if isinstance(env, GameVecEnv):
            env.opening_moves = self.opening_moves
        return self.seating.applied(env)


def shares(total: int, posts: int) -> tuple[int, ...]:
    return tuple(total // posts + (post < total % posts) for post in range(posts))
