"""How a worker makes its own share of a target's environment."""

import pkgutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from brainyard.core.protocols import Env
from brainyard.envs.game_copies import GameCopies
from brainyard.envs.targets import Target, make_env, make_eval_env, resolve

_copies: list[Any] = []  # kept while this process runs the code in them


@dataclass(frozen=True)
class Recipe:
    """`copies` has each post's number, or None where the target fixes it. Later posts have the last."""

    source: Any
    env_args: Mapping[str, Any]
    copies: tuple[int | None, ...] = (None,)
    is_training: bool = True
    opening_moves: int = 0
    file_text: bytes | None = None  # for a worker that finds the target's file missing or changed

    @classmethod
    def of(cls, target: Target, env_args: Mapping[str, Any]) -> "Recipe":
        recipe = cls(target, env_args)
        if not isinstance(target, str):
            return recipe
        if (place := target.strip().rpartition(":")[0]).lower().endswith(".py"):
            recipe = replace(recipe, file_text=Path(place).expanduser().read_bytes())
        elif isinstance(spec := resolve(target), EnvSpec):  # the id may be registered in this process alone
            if str(spec.entry_point).startswith("__main__:"):
                spec = replace(spec, entry_point=pkgutil.resolve_name(str(spec.entry_point)))
            recipe = replace(recipe, source=spec)
        return recipe

    def open(self, post: int) -> Env:
        source, copies = self.source, self.copies[min(post, len(self.copies) - 1)]
        if self.file_text is not None:
            place, _, name = source.strip().rpartition(":")
            if not ((path := Path(place).expanduser()).is_file() and path.read_bytes() == self.file_text):
                sys.path.append(str(path.resolve().parent))  # for what it imports
                _copies.append(folder := tempfile.TemporaryDirectory())
                (copy := Path(folder.name, path.name)).write_bytes(self.file_text)
                source = f"{copy}:{name}"
        if not self.is_training:
            return make_eval_env(source, copies or 1, self.env_args)
        env = make_env(source, copies, self.env_args)
        if isinstance(env, GameCopies):
            env.opening_moves = self.opening_moves
        return env


def shares(total: int, posts: int) -> tuple[int, ...]:
    return tuple(total // posts + (post < total % posts) for post in range(posts))
