"""Copies of a PettingZoo environment, parallel or turn-based, as one `Env`."""

import importlib.util
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from brainyard.core.errors import EnvError, InputError, did_you_mean
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Ids
from brainyard.core.system.extras import import_extra
from brainyard.envs.gym.spaces import behavior_spec
from brainyard.envs.pettingzoo_games import ParallelGame, Report, TurnGame
from brainyard.envs.rows import Row, answers, make_row, to_steps
from brainyard.envs.time_limits import discount_within
from brainyard.envs.user_code import import_module
from brainyard.envs.vec_env import Batches, EnvCapabilities, SpacesVecEnv, VecEnv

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


class PettingZooVecEnv(SpacesVecEnv):
    """Agents whose names differ only in a final number, and whose spaces match, are one behaviour."""

    def __init__(self, envs: Sequence[Any], *, restart: bool = True) -> None:
        self._envs, self._restart = list(envs), restart
        first = self._envs[0]
        if not getattr(first, "possible_agents", None):
            raise InputError("A PettingZoo environment must list its possible_agents.")
        self._title = type(first.unwrapped).__name__
        self._names = list(first.possible_agents)
        self._seats = {name: seat for seat, name in enumerate(self._names)}
        specs = [
            behavior_spec(first.observation_space(name), first.action_space(name)) for name in self._names
        ]
        self._behaviors = _behavior_names(self._names, specs)
        takes_turns = hasattr(first, "last")
        self._games = [TurnGame(env) if takes_turns else ParallelGame(env) for env in self._envs]
        self._rows: dict[str, list[Row]] = {}
        self._asked: dict[int, Row] = {}  # each playing agent's latest row
        self.num_envs = len(self._envs)
        capabilities = EnvCapabilities(
            self.num_envs,
            discount=discount_within(getattr(first.unwrapped, "max_cycles", None)),
            frames_per_second=getattr(first, "metadata", {}).get("render_fps"),
            has_copies=True,
            is_resizable=True,
            takes_turns=takes_turns,
        )
        super().__init__(dict(zip(self._behaviors, specs, strict=True)), capabilities)

    @property
    def agent_counts(self) -> Mapping[str, int]:
        return {name: count * self.num_envs for name, count in Counter(self._behaviors).items()}

    def reset(self, seed: int) -> Batches:
        self._asked.clear()
        return self._batches(
            [row for copy in range(self.num_envs) for row in self._start(copy, derive_seed(seed, copy))]
        )

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        moves: dict[int, dict[Any, Any]] = {}
        for behavior, asked in self._rows.items():
            for row, action in answers(self._specs[behavior], asked, actions[behavior]):
                copy, seat = divmod(row[0], len(self._names))
                moves.setdefault(copy, {})[self._names[seat]] = action
        rows: list[Row] = []
        for copy, move in sorted(moves.items()):
            rows += self._rows_of(copy, reports := self._games[copy].play(move))
            if self._restart and all(report.is_last for report in reports):
                rows += self._start(copy, None)
        return self._batches(rows)

    def alone(self, copy: int) -> VecEnv | None:
        return PettingZooVecEnv([self._envs[copy]]) if copy < self.num_envs else None

    def locate(self, ids: Ids) -> tuple[Ids, Ids]:
        return divmod(ids, len(self._names))

    def render(self) -> Any:
        return self._envs[0].render()

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _start(self, copy: int, seed: int | None) -> list[Row]:
        reports = self._games[copy].start(seed)
        if all(report.is_last for report in reports):
            raise EnvError(
                f"After {self._title}.reset(), no agent is playing. Fill `agents` there, and clear their "
                "terminations and truncations."
            )
        return self._rows_of(copy, reports)

    def _rows_of(self, copy: int, reports: list[Report]) -> list[Row]:
        rows = []
        for report in reports:
            if (seat := self._seats.get(report.name)) is None:
                raise EnvError(f"{self._title} has the agent {report.name!r}. Add it to possible_agents.")
            agent = copy * len(self._names) + seat
            observation, earlier = report.observation, self._asked.pop(agent, None)
            if observation is None and not report.is_last:
                raise EnvError(
                    f"{self._title} gave no observation for {report.name!r}, who is still playing. Give one "
                    "for each of `agents`, or set the agent's termination."
                )
            if observation is None and earlier:
                observation = earlier[1]
            if observation is not None:  # or it has finished before its first turn
                spec, mask = self._specs[self._behaviors[seat]], earlier[5] if earlier else None
                rows.append(row := make_row(spec, agent, observation, *report[2:], mask))
                if not report.is_last:
                    self._asked[agent] = row
        return rows

    def _batches(self, rows: list[Row]) -> Batches:
        self._rows = {}
        for row in rows:
            self._rows.setdefault(self._behaviors[row[0] % len(self._names)], []).append(row)
        return {behavior: to_steps(self._specs[behavior], own) for behavior, own in self._rows.items()}


def _behavior_names(names: list[Any], specs: list[BehaviorSpec]) -> list[str]:
    stems = [re.sub(r"[_\- ]?\d+$", "", str(name)) or "agent" for name in names]
    kinds = Counter(stem for stem, _ in set(zip(stems, specs, strict=True)))
    return [stem if kinds[stem] == 1 else str(name) for stem, name in zip(stems, names, strict=True)]
