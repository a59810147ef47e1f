"""Copies of a PettingZoo environment, parallel or turn-based, as one `Env`.

Games differ in how an agent ends: with a flag, by leaving `agents`, or both. `ParallelGame` and `TurnGame`
take either, and give reports in which every agent that has played finishes exactly once.
"""

import re
import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from brainyard.core.errors import EnvError, InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.spaces import Nested
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions
from brainyard.envs.gym.single import check_reset, check_result
from brainyard.envs.gym.spaces import behavior_spec
from brainyard.envs.info_statistics import InfoStatistics
from brainyard.envs.rows import Row, answers, make_row, snapshot, to_steps
from brainyard.envs.vec_env import Batches, CopiesVecEnv, EnvCapabilities, VecEnv, discount_within

PettingZooEnv: TypeAlias = Any  # a user's `ParallelEnv` or `AECEnv`
Moves = dict[Hashable, Nested]  # by agent name
_EVERYONE = "__all__"  # RLlib's key


def is_pettingzoo(env: object) -> bool:
    library = sys.modules.get("pettingzoo")  # whoever made one has imported it
    return library is not None and isinstance(env, library.ParallelEnv | library.AECEnv)


class Report(NamedTuple):
    """What a game says of one agent. One that has finished may have no observation."""

    name: Hashable
    observation: Nested
    reward: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Nested]

    @property
    def is_last(self) -> bool:
        return bool(self.terminated or self.truncated)


class ParallelGame:
    def __init__(self, env: PettingZooEnv) -> None:
        self._env = env
        self._finished: set[Hashable] = set()

    def start(self, seed: int | None) -> list[Report]:
        check_result(self._env.unwrapped, "reset", result := _reset(self._env, seed))
        self._finished.clear()
        observations, infos = result
        return [
            Report(name, observations.get(name), 0.0, False, False, infos.get(name) or {})
            for name in self._env.agents
        ]

    def play(self, moves: Moves) -> list[Report]:
        acted = list(moves)
        check_result(self._env.unwrapped, "step", result := self._env.step(moves))
        observations, rewards, terminations, truncations, infos = result
        reports, present = [], dict.fromkeys(self._env.agents)
        for name in {**dict.fromkeys(acted), **present}:  # also those who have just joined
            terminated = terminations.get(name) or terminations.get(_EVERYONE)
            truncated = truncations.get(name) or truncations.get(_EVERYONE)
            terminated = terminated or (not truncated and name not in present)
            own = (observations.get(name), rewards.get(name, 0.0), bool(terminated), bool(truncated))
            report = Report(name, *own, infos.get(name) or {})
            is_back = not report.is_last and name in terminations and name in observations
            if name not in self._finished or is_back:
                (self._finished.add if report.is_last else self._finished.discard)(name)
                reports.append(report)
        return reports


class TurnGame:
    def __init__(self, env: PettingZooEnv) -> None:
        self._env = env
        self._playing: dict[Hashable, None] = {}  # in the order in which they joined

    def start(self, seed: int | None) -> list[Report]:
        _reset(self._env, seed)
        self._playing = dict.fromkeys(self._env.agents)
        return self._until_a_turn()

    def play(self, moves: Moves) -> list[Report]:
        self._env.step(*moves.values())
        return self._until_a_turn()

    def _until_a_turn(self) -> list[Report]:
        """A report for each agent that has finished, and then for the one whose turn it is."""
        env, reports = self._env, list[Report]()
        for _ in range(2 * len(env.possible_agents) + 1):
            if all(map(self._is_out, env.agents)):
                return reports + [self._last_report(name) for name in list(self._playing)]
            reports += [self._last_report(name) for name in list(self._playing) if name not in env.agents]
            if not self._is_out(name := env.agent_selection):
                self._playing[name] = None
                observation, reward, terminated, truncated, info = env.last()
                return [*reports, Report(name, observation, reward, terminated, truncated, info or {})]
            if name in self._playing:
                reports.append(self._last_report(name))
            env.step(None)
        raise EnvError(
            f"In {type(env.unwrapped).__name__}, it stays the turn of {env.agent_selection!r}, who has "
            "finished. For such an agent, step() must only call self._was_dead_step(action)."
        )

    def _is_out(self, name: Hashable) -> bool:
        env = self._env
        return bool(name not in env.agents or env.terminations.get(name) or env.truncations.get(name))

    def _last_report(self, name: Hashable) -> Report:
        env, observation = self._env, None
        del self._playing[name]
        with suppress(Exception):  # the game may have forgotten this agent
            observation = env.observe(name)
        truncated = bool(env.truncations.get(name) and not env.terminations.get(name))
        reward = env._cumulative_rewards.get(name, 0.0)
        return Report(name, observation, reward, not truncated, truncated, env.infos.get(name) or {})


def _reset(env: PettingZooEnv, seed: int | None) -> Any:
    try:
        return env.reset(seed=seed)
    except TypeError:
        check_reset(env.unwrapped, with_options=env is not env.unwrapped, returns=not hasattr(env, "last"))
        raise


class PettingZooVecEnv(CopiesVecEnv):
    """Copies of one game. Agents whose names differ only in a final number are one behaviour, if alike."""

    def __init__(self, envs: Sequence[PettingZooEnv], *, restart: bool = True) -> None:
        first, self._envs, self._restart = envs[0], envs, restart
        if not getattr(first, "possible_agents", None):
            raise InputError("A PettingZoo environment must list its possible_agents.")
        self._title = type(first.unwrapped).__name__
        self._names = list(first.possible_agents)
        self._seats = {name: seat for seat, name in enumerate(self._names)}
        self._n_seats = len(self._names)
        specs = [behavior_spec(first.observation_space(x), first.action_space(x)) for x in self._names]
        self._behaviors = _behavior_names(self._names, specs)
        takes_turns = hasattr(first, "last")
        self._games = [TurnGame(env) if takes_turns else ParallelGame(env) for env in self._envs]
        self._rows: dict[str, list[Row]] = {}
        self._asked: dict[int, Row] = {}  # each playing agent's latest row
        self._infos = InfoStatistics()
        capabilities = EnvCapabilities(
            len(envs),
            discount=discount_within(getattr(first.unwrapped, "max_cycles", None)),
            frames_per_second=getattr(first, "metadata", {}).get("render_fps"),
            has_copies=True,
            is_resizable=True,
            takes_turns=takes_turns,
        )
        super().__init__(dict(zip(self._behaviors, specs, strict=True)), capabilities)
        self._agent_counts = {name: count * self.num_envs for name, count in Counter(self._behaviors).items()}

    def reset(self, seed: int) -> Batches:
        self._asked.clear()
        self._infos.restart()
        starts = [self._start(copy, derive_seed(seed, copy)) for copy in range(self.num_envs)]
        return self._batches([row for rows in starts for row in rows])

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        moves: dict[int, Moves] = {}
        for behavior, asked in self._rows.items():
            for row, action in answers(self._specs[behavior], asked, actions[behavior]):
                copy, seat = divmod(row[0], self._n_seats)
                moves.setdefault(copy, {})[self._names[seat]] = action
        rows: list[Row] = []
        for copy, move in sorted(moves.items()):
            rows += self._rows_of(copy, reports := self._games[copy].play(move))
            if self._restart and all(report.is_last for report in reports):
                rows += self._start(copy, None)
        return self._batches(rows)

    def alone(self, copy: int) -> VecEnv | None:
        return PettingZooVecEnv([self._envs[copy]]) if copy < self.num_envs else None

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
            agent = copy * self._n_seats + seat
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
                rows.append(row := make_row(spec, agent, (snapshot(observation), *report[2:]), mask))
                self._infos.add(agent, report.info, report.is_last)
                if not report.is_last:
                    self._asked[agent] = row
        return rows

    def _batches(self, rows: list[Row]) -> Batches:
        self._rows = {}
        for row in rows:
            self._rows.setdefault(self._behaviors[row[0] % self._n_seats], []).append(row)
        return {behavior: to_steps(self._specs[behavior], own) for behavior, own in self._rows.items()}


def _behavior_names(names: list[Hashable], specs: list[BehaviorSpec]) -> list[str]:
    stems = [re.sub(r"[_\- ]?\d+$", "", str(name)) or "agent" for name in names]
    kinds = Counter(stem for stem, _ in set(zip(stems, specs, strict=True)))
    return [stem if kinds[stem] == 1 else str(name) for stem, name in zip(stems, names, strict=True)]
