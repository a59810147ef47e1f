"""Copies of a PettingZoo environment, parallel or turn-based, as one `Env`."""

import importlib.util
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.extras import import_extra
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Ids, Steps
from brainyard.envs.gym_spaces import behavior_spec
from brainyard.envs.rows import Row, answers, make_row, to_steps
from brainyard.envs.time_limits import discount_within
from brainyard.envs.user_code import import_module

_FAMILIES = ("mpe2", *(f"pettingzoo.{family}" for family in ("classic", "butterfly", "sisl", "atari")))


def is_pettingzoo(env: object) -> bool:
    library = sys.modules.get("pettingzoo")  # whoever made one has imported it
    return library is not None and isinstance(env, library.ParallelEnv | library.AECEnv)


def find_factory(name: str) -> Callable[..., Any]:
    """The parallel form, where there is one, of a module such as `mpe2.simple_v3` or `tictactoe_v3`."""
    import_extra("pettingzoo", "pettingzoo")
    if "/" in name:
        return _registered(name)
    module = import_module(_full_name(name))
    factory: Callable[..., Any] | None = getattr(module, "parallel_env", None) or getattr(module, "env", None)
    if factory is None:
        raise InputError(
            f"{module.__name__} has no parallel_env() and no env(). Name one environment's module."
        )
    return factory


def _registered(name: str) -> Callable[..., Any]:
    """PettingZoo's newer releases have a registry, with ids such as `classic/tictactoe-v3`."""
    library = importlib.import_module("pettingzoo")
    for kind in ("parallel", "aec"):
        if name in getattr(library, f"{kind}_registry", ()):
            return partial(library.make, kind, name)
    hint = did_you_mean(name, getattr(library, "aec_registry", ()))
    raise InputError(f"PettingZoo has no environment '{name}'.{hint}")


def _full_name(name: str) -> str:
    for candidate in (name, f"pettingzoo.{name}", *(f"{family}.{name}" for family in _FAMILIES)):
        try:
            if importlib.util.find_spec(candidate):
                return candidate
        except (ImportError, ValueError):
            continue
    return name


class PettingZooCopies:
    """Agents whose names differ only in a final number, and whose spaces match, are one behaviour."""

    def __init__(self, envs: Sequence[Any], *, restart: bool = True) -> None:
        self._envs, self._restart = list(envs), restart
        first = self._envs[0]
        if not getattr(first, "possible_agents", None):
            raise InputError("A PettingZoo environment must list its possible_agents.")
        self._names = list(first.possible_agents)
        self._seats = {name: seat for seat, name in enumerate(self._names)}
        specs = [
            behavior_spec(first.observation_space(name), first.action_space(name)) for name in self._names
        ]
        self._behaviors = _behavior_names(self._names, specs)
        self.takes_turns = hasattr(first, "last")
        self._rows: dict[str, list[Row]] = {}
        self.specs = dict(zip(self._behaviors, specs, strict=True))
        self.num_envs = len(self._envs)
        self.agent_counts = {name: count * self.num_envs for name, count in Counter(self._behaviors).items()}
        self.discount = discount_within(getattr(first.unwrapped, "max_cycles", None))
        self.frames_per_second = getattr(first, "metadata", {}).get("render_fps")

    def reset(self, seed: int) -> Mapping[str, Steps]:
        return self._batches(
            [row for copy in range(self.num_envs) for row in self._start(copy, derive_seed(seed, copy))]
        )

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        moves: dict[int, dict[Any, Any]] = {}
        for behavior, asked in self._rows.items():
            for agent, action in answers(self.specs[behavior], asked, actions[behavior]):
                copy, seat = divmod(agent, len(self._names))
                moves.setdefault(copy, {})[self._names[seat]] = action
        rows: list[Row] = []
        for copy, move in sorted(moves.items()):
            rows += self._play(copy, move)
            if self._restart and not self._envs[copy].agents:
                rows += self._start(copy, None)
        return self._batches(rows)

    def copies_and_seats(self, ids: Ids) -> tuple[Ids, Ids]:
        return divmod(ids, len(self._names))

    def render(self) -> Any:
        return self._envs[0].render()

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _start(self, copy: int, seed: int | None) -> list[Row]:
        env = self._envs[copy]
        result = env.reset(seed=seed)
        if self.takes_turns:
            return list(self._until_a_turn(copy))
        observations, infos = result
        return [
            self._row(copy, name, observations[name], 0.0, False, False, infos.get(name, {}))
            for name in env.agents
        ]

    def _play(self, copy: int, move: dict[Any, Any]) -> list[Row]:
        env = self._envs[copy]
        if self.takes_turns:
            env.step(*move.values())
            return list(self._until_a_turn(copy))
        observations, rewards, terminated, truncated, infos = env.step(move)
        outcomes: tuple[tuple[Any, Any], ...] = (
            (rewards, 0.0),
            (terminated, False),
            (truncated, False),
            (infos, {}),
        )
        return [
            self._row(
                copy, name, observations[name], *(each.get(name, default) for each, default in outcomes)
            )
            for name in dict.fromkeys((*move, *env.agents))  # those who acted, and those who have just joined
        ]

    def _until_a_turn(self, copy: int) -> Iterator[Row]:
        """A row for each agent that has finished, and then for the one whose turn it is."""
        env = self._envs[copy]
        while env.agents:
            row = self._row(copy, env.agent_selection, *env.last())
            yield row
            if not (row[3] or row[4]):
                return
            env.step(None)

    def _row(self, copy: int, name: Any, *outcome: Any) -> Row:
        return make_row(copy * len(self._names) + self._seats[name], *outcome)

    def _batches(self, rows: list[Row]) -> Mapping[str, Steps]:
        self._rows = {}
        for row in rows:
            self._rows.setdefault(self._behaviors[row[0] % len(self._names)], []).append(row)
        return {behavior: to_steps(self.specs[behavior], own) for behavior, own in self._rows.items()}


def _behavior_names(names: list[Any], specs: list[BehaviorSpec]) -> list[str]:
    stems = [re.sub(r"[_\- ]?\d+$", "", str(name)) or "agent" for name in names]
    kinds = Counter(stem for stem, _ in set(zip(stems, specs, strict=True)))
    return [stem if kinds[stem] == 1 else str(name) for stem, name in zip(stems, names, strict=True)]
