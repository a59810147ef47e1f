"""One PettingZoo game, as reports in which every agent that has played finishes exactly once.

Games differ in how an agent ends: with a flag, by leaving `agents`, or both. Either is enough here.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from brainyard.core.errors import EnvError
from brainyard.envs.signatures import check_reset, check_result

_EVERYONE = "__all__"  # RLlib's key


class Report(NamedTuple):
    """An agent that has finished may have no observation."""

    name: Any
    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Mapping[str, Any]

    @property
    def is_last(self) -> bool:
        return bool(self.terminated or self.truncated)


class ParallelGame:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._finished: set[Any] = set()

    def start(self, seed: int | None) -> list[Report]:
        check_result(self._env.unwrapped, "reset", result := _reset(self._env, seed))
        self._finished.clear()
        observations, infos = result
        return [
            Report(name, observations.get(name), 0.0, False, False, infos.get(name) or {})
            for name in self._env.agents
        ]

    def play(self, moves: dict[Any, Any]) -> list[Report]:
        acted = list(moves)
        check_result(self._env.unwrapped, "step", result := self._env.step(moves))
        observations, rewards, terminations, truncations, infos = result
        reports, present = [], dict.fromkeys(self._env.agents)
        for name in {**dict.fromkeys(acted), **present}:  # also those who have just joined
            terminated, truncated = (
                each.get(name) or each.get(_EVERYONE) for each in (terminations, truncations)
            )
            terminated = terminated or (not truncated and name not in present)
            own = (observations.get(name), rewards.get(name, 0.0), bool(terminated), bool(truncated))
            report = Report(name, *own, infos.get(name) or {})
            is_back = not report.is_last and name in terminations and name in observations
            if name not in self._finished or is_back:
                (self._finished.add if report.is_last else self._finished.discard)(name)
                reports.append(report)
        return reports


class TurnGame:
    def __init__(self, env: Any) -> None:
        self._env = env
        self._playing: dict[Any, None] = {}  # in the order in which they joined

    def start(self, seed: int | None) -> list[Report]:
        _reset(self._env, seed)
        self._playing = dict.fromkeys(self._env.agents)
        return self._until_a_turn()

    def play(self, moves: dict[Any, Any]) -> list[Report]:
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
                *outcome, info = env.last()
                return [*reports, Report(name, *outcome, info or {})]  # type: ignore[call-arg]
            if name in self._playing:
                reports.append(self._last_report(name))
            env.step(None)
        raise EnvError(
            f"In {type(env.unwrapped).__name__}, it stays the turn of {env.agent_selection!r}, who has "
            "finished. For such an agent, step() must only call self._was_dead_step(action)."
        )

    def _is_out(self, name: Any) -> bool:
        env = self._env
        return bool(name not in env.agents or env.terminations.get(name) or env.truncations.get(name))

    def _last_report(self, name: Any) -> Report:
        env, observation = self._env, None
        del self._playing[name]
        with suppress(Exception):  # the game may have forgotten this agent
            observation = env.observe(name)
        truncated = bool(env.truncations.get(name) and not env.terminations.get(name))
        reward = env._cumulative_rewards.get(name, 0.0)
        return Report(name, observation, reward, not truncated, truncated, env.infos.get(name) or {})


def _reset(env: Any, seed: int | None) -> Any:
    try:
        return env.reset(seed=seed)
    except TypeError:
        check_reset(env.unwrapped, with_options=env is not env.unwrapped, returns=not hasattr(env, "last"))
        raise
