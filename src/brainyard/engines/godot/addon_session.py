"""Our addon's form of the protocol. `addon/byte_link.gd` is its other side, and describes it."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import JsonObject
from brainyard.core.samplers import Parameter, Sampler
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from brainyard.core.statistics import REWARD_PART
from brainyard.core.steps import Actions, Ids, Steps
from brainyard.engines.godot.session import Findings, Session, is_number
from brainyard.engines.godot.spaces import check_sizes
from brainyard.engines.godot.wire import BINARY, Link, MalformedError, reported_error
from brainyard.envs.vec_env import Batches

ADDON_VERSION = 1
_TERMINATED, _TRUNCATED = 1, 2


class AddonSession(Session):
    def __init__(self, link: Link, findings: Findings, launch: int) -> None:
        super().__init__(link, findings, launch)
        self.agents: dict[int, str] = {}  # each one's path in the scene, by id
        self._behaviors: list[str] = []  # as the game numbers them
        self._asking: Batches | None = None
        self._is_playing = False
        self._next_seed: int | None = None  # of a reset that waits for the game's turn to end

    def reset(self, seed: int) -> None:
        self._asking, self._next_seed = None, seed if self._is_playing else None
        if not self._is_playing:
            self._link.send({"type": "reset", "seed": seed % 2**31})
            self._is_playing = True

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        plain = {name: asdict(x) if isinstance(x, Sampler) else x for name, x in values.items()}
        self._link.send({"type": "parameters", "values": plain})

    def answer(self, actions: Mapping[str, Actions]) -> None:
        parts = [BINARY]
        for name, steps in (self._asking or {}).items():
            rows = np.concatenate([actions[name].continuous, actions[name].discrete], axis=1, dtype="<f4")
            parts.append(rows[len(steps) - steps.n_decisions :].tobytes())  # finished rows come first
        self._link.send(b"".join(parts))
        self._asking, self._is_playing = None, True

    def heuristic(self, ids: Ids) -> NDArray[np.float32]:
        """What these waiting agents' own scripts would do. It is empty if the game has gone."""
        self._link.send({"type": "heuristic", "ids": ids.tolist()})
        while not self._link.is_closed:
            for frame in self._link.receive():
                if isinstance(frame, bytes):
                    return np.frombuffer(frame[len(BINARY) :], "<f4")
                self._note(frame)
        return np.empty(0, np.float32)

    def receive(self, frame: JsonObject | bytes) -> Batches | None:
        if not isinstance(frame, bytes):
            self._note(frame)
            return None
        self._is_playing = False
        if self._next_seed is not None:
            self.reset(self._next_seed)
        elif batches := self._batches(frame):
            self._asking = batches
        else:  # it only shows that it is alive
            self.answer({})
        return self._asking

    def _note(self, message: JsonObject) -> None:
        kind, findings = message["type"], self._findings
        if kind == "agent":
            name, path = str(message["behavior"]), str(message["path"])
            findings.add_behavior(name, _spec_of(message), path)
            findings.roles.add((name, int(message["team"])))
            findings.scripted |= {name} if message["has_heuristic"] else set()
            self.agents[int(message["id"])] = path
            if name not in self._behaviors:
                self._behaviors.append(name)
        elif kind == "left":
            for agent in message["ids"]:
                self.agents.pop(int(agent), None)
        elif kind == "statistics":
            for behavior, name, total, count in message["sums"]:
                if is_number(total):
                    findings.record(str(behavior), str(name), total, float(count))
        elif kind == "episodes":
            for behavior, agent, total, parts, sums in message["ended"]:
                means = {str(name): x / count for name, (x, count) in sums.items() if is_number(x)}
                parts = {REWARD_PART + name: float(x) for name, x in parts.items() if is_number(x)}
                findings.end_episode(
                    str(behavior), int(agent), total if is_number(total) else 0.0, parts, means
                )
        elif kind == "error":
            raise reported_error(message)
        else:
            raise MalformedError(f"a message of the unknown type {kind!r}")

    def _batches(self, frame: bytes) -> Batches:
        whole, numbers = np.frombuffer(frame, "<i4"), np.frombuffer(frame, "<f4")
        batches, at = {}, 1
        while at < len(whole):
            name, count = self._behaviors[whole[at]], int(whole[at + 1])
            spec, first = self._findings.specs[name], at + 2 + 3 * count
            ends = [*accumulate([1, *(each.size for each in spec.observations), spec.actions.mask_size])]
            ids, teams, endings = whole[at + 2 : first].reshape(count, 3).T
            rows = numbers[first : (at := first + count * ends[-1])].reshape(count, ends[-1])
            masks = rows[:, ends[-2] :] if spec.actions.mask_size else None
            seen = [np.ascontiguousarray(rows[:, start:end]) for start, end in pairwise(ends[:-1])]
            is_ended = endings == _TERMINATED, endings == _TRUNCATED
            batches[name] = steps = Steps(
                ids, seen, rows[:, 0], *is_ended, action_masks=masks, team_ids=teams
            )
            if not np.isfinite(rows).all():
                row, column = np.argwhere(~np.isfinite(rows))[0]
                part = int(np.searchsorted(ends, column, "right")) - 1
                what = (
                    f"{spec.observations[part].name!r} at index {column - ends[part]}" if column else "reward"
                )
                raise MalformedError(f"NaN or infinity in the {what} of {self._path(steps, row)}")
            for branch, choices in enumerate(spec.actions.branch_slices if masks is not None else ()):
                assert steps.action_masks is not None
                if not (can_go_on := steps.action_masks[:, choices].any(axis=1) | steps.done).all():
                    agent = self._path(steps, int(can_go_on.argmin()))
                    raise MalformedError(f"a mask that leaves {agent} no choice in branch {branch}")
        return batches

    def _path(self, steps: Steps, row: int) -> str:
        return self.agents.get(int(steps.agent_ids[row]), "an agent that has left")


def _spec_of(agent: JsonObject) -> BehaviorSpec:
    observations = tuple(
        ObservationSpec((each["size"],), str(each["name"]), geometry=each["geometry"])
        for each in agent["observations"]
    )
    continuous, branches = int(agent["continuous_size"]), tuple(map(int, agent["discrete_branches"]))
    check_sizes(continuous + sum(branches), *(each.size for each in observations))
    return BehaviorSpec(observations, ActionSpec(continuous, branches))
