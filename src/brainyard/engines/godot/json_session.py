"""Godot RL Agents' protocol, version 0.7: a fixed list of agents, which all decide together."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from brainyard.brains.simple import idle_actions
from brainyard.core.errors import InputError, JsonObject
from brainyard.core.samplers import Parameter
from brainyard.core.steps import Actions, Steps, join_steps
from brainyard.engines.godot.session import LAUNCHES, Findings, Session, is_number
from brainyard.engines.godot.spaces import Policy
from brainyard.engines.godot.wire import Link, MalformedError
from brainyard.envs.vec_env import Batches

_USUAL_POLICY = "shared_policy"
_MAX_AGENTS = 100_000
_LAST_OBSERVATION, _TRUNCATED = "terminal_observation", "TimeLimit.truncated"


class JsonSession(Session):
    def __init__(self, link: Link, findings: Findings, launch: int, about: JsonObject) -> None:
        super().__init__(link, findings, launch)
        if not 1 <= (count := int(about["n_agents"])) <= _MAX_AGENTS:
            raise MalformedError(f"{count:,} agents. It needs from 1 to {_MAX_AGENTS:,}")
        # Older plugins have one space for all agents, and no names.
        spaces = [
            x if isinstance(x, list) else [x] * count
            for x in (about["observation_space"], about["action_space"])
        ]
        names = map(str, about.get("agent_policy_names") or [_USUAL_POLICY] * count)
        self._count, self._policies = count, dict[str, Policy]()
        self._agents: dict[str, list[int]] = defaultdict(list)
        for agent, name, seen, done in zip(range(count), names, *spaces, strict=True):
            policy = Policy.of(seen, done)
            findings.add_behavior(name, policy.spec, f"agent {agent}")
            findings.roles.add((name, 0))
            self._policies.setdefault(name, policy)
            self._agents[name].append(agent)
        self._labels = {name: [f"agent {x} of {name!r}" for x in own] for name, own in self._agents.items()}
        self._awaited = ""  # the reply that is due: "step", "reset", or the "stale" step after that
        self._must_reset = False
        self._seen: list[Any] = []

    def reset(self, seed: int) -> None:
        self._must_reset = bool(self._awaited)
        if not self._awaited:
            self._link.send({"type": "reset"})
            self._awaited = "reset"

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        if values:
            raise InputError(
                "Godot RL Agents' protocol has no environment_parameters. Leave them out, or use "
                "Brainyard's addon."
            )

    def answer(self, actions: Mapping[str, Actions]) -> None:
        answers: dict[int, object] = {}
        for name, agents in self._agents.items():
            own, rows = actions[name], slice(-len(agents), None)  # finished rows come first
            answers.update(
                zip(
                    agents,
                    self._policies[name].answers(own.continuous[rows], own.discrete[rows]),
                    strict=True,
                )
            )
        self._link.send({"type": "action", "action": [answers[agent] for agent in range(self._count)]})
        self._awaited = "step"

    def receive(self, frame: JsonObject | bytes) -> Batches | None:
        awaited, self._awaited = self._awaited, ""
        if isinstance(frame, bytes) or frame["type"] != awaited.replace("stale", "step"):
            raise MalformedError("a message out of turn")
        if self._must_reset:
            self.reset(0)
            return None
        if awaited == "reset":
            # The game plays on under the old actions before it listens, and pays for that in the next step.
            specs = self._findings.specs
            self.answer(
                {name: idle_actions(specs[name].actions, len(own)) for name, own in self._agents.items()}
            )
            self._awaited = "stale"
            return None
        if {len(frame[key]) for key in ("obs", "reward", "done")} != {self._count}:
            raise MalformedError(f"a step that does not have all of its {self._count} agents")
        batches = {name: self._steps(name, frame, is_first=awaited == "stale") for name in self._agents}
        self._seen = frame["obs"]
        return batches

    def _steps(self, name: str, frame: JsonObject, *, is_first: bool) -> Steps:
        agents, policy, labels = self._agents[name], self._policies[name], self._labels[name]
        ids = self._first_id + LAUNCHES * np.array(agents)
        observations = policy.observations([frame["obs"][agent] for agent in agents], labels)
        if is_first:
            return Steps(ids, observations)
        rewards = np.array([frame["reward"][agent] for agent in agents], float)
        if not np.isfinite(rewards).all():
            raise MalformedError(f"a reward of NaN or infinity for {labels[np.isfinite(rewards).argmin()]}")
        done = np.array([frame["done"][agent] for agent in agents], bool)
        asking = Steps(ids, observations, rewards * ~done)
        if not len(ended := np.flatnonzero(done)):
            return asking
        infos = [(frame["info"][agents[row]] if frame.get("info") else None) or {} for row in ended]
        # The observation beside `done` is already the next episode's. The one before is nearer the last.
        last = [
            info.get(_LAST_OBSERVATION) or self._seen[agents[row]]
            for row, info in zip(ended, infos, strict=True)
        ]
        is_cut = np.array([bool(info.get(_TRUNCATED)) for info in infos])
        for agent, info in zip(ids[ended].tolist(), infos, strict=True):
            own = {key: float(x) for key, x in info.items() if key != _TRUNCATED and is_number(x)}
            self._findings.episodes[agent] = own
            for key, value in own.items():
                self._findings.record(name, key, value)
        lasts = policy.observations(last, [labels[row] for row in ended])
        return join_steps([Steps(ids[ended], lasts, rewards[ended], ~is_cut, is_cut), asking])
