"""The spaces and JSON values of Godot RL Agents' protocol, as specs and arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import WRONG_SHAPE, JsonObject
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from brainyard.engines.godot.wire import MalformedError

MAX_NUMBERS = 2**24  # in one observation, and in an agent's actions
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Policy:
    """One policy's spaces. Each action key is an actuator, so the spec keeps their order."""

    spec: BehaviorSpec
    one_hot: frozenset[str]  # the keys of its discrete observations

    @classmethod
    def of(cls, observation_space: JsonObject, action_space: JsonObject) -> "Policy":
        observations = tuple(
            ObservationSpec(_shape(key, each), key) for key, each in observation_space.items()
        )
        kinds = [(each["action_type"], int(each["size"])) for each in action_space.values()]
        if unknown := {kind for kind, _ in kinds} - {"continuous", "discrete"}:
            raise MalformedError(f"the action_type {unknown.pop()!r}, which must be continuous or discrete")
        check_sizes(sum(size for _, size in kinds), *(each.size for each in observations))
        sizes = tuple((size, 0) if kind == "continuous" else (0, 1) for kind, size in kinds)
        branches = tuple(size for kind, size in kinds if kind == "discrete")
        actions = ActionSpec(sum(reals for reals, _ in sizes), branches)
        spec = BehaviorSpec(observations, actions, actuators=tuple(action_space), actuator_sizes=sizes)
        return cls(
            spec, frozenset(key for key, each in observation_space.items() if each["space"] == "discrete")
        )

    def observations(self, seen: Sequence[Any], names: Sequence[str]) -> list[NDArray[np.float32]]:
        """An array for each observation, with a row for each agent. `names` are theirs, for errors."""
        try:
            return [self._decoded(each, seen) for each in self.spec.observations]
        except WRONG_SHAPE:
            for name, own in zip(names, seen, strict=True):
                for each in self.spec.observations:
                    self._explain(name, each, own)
            raise

    def answers(self, continuous: np.ndarray, discrete: np.ndarray) -> list[dict[str, object]]:
        columns, reals, choices = [], 0, 0
        for size, is_discrete in self.spec.actuator_sizes:
            column = (
                discrete[:, choices]
                if is_discrete
                else continuous[:, reals : reals + size].astype(float).round(7)
            )
            columns.append(column.tolist())
            reals, choices = reals + size, choices + is_discrete
        return [dict(zip(self.spec.actuators, row, strict=True)) for row in zip(*columns, strict=True)]

    def _decoded(self, spec: ObservationSpec, seen: Sequence[Any]) -> NDArray[np.float32]:
        values = [each[spec.name] for each in seen]
        if spec.is_image:  # declared with its channels first, but sent with them last
            channels, height, width = spec.shape
            pixels = np.array([np.frombuffer(bytes.fromhex(each), np.uint8) for each in values])
            planes = pixels.reshape(len(values), height, width, channels).transpose(0, 3, 1, 2)
            return np.ascontiguousarray(planes / np.float32(255))
        with np.errstate(over="ignore"):
            numbers = np.array(values, np.float32).reshape(len(values), -1)  # null becomes NaN
        if not np.isfinite(numbers).all():
            raise ValueError("it holds NaN or infinity")
        if spec.name in self.one_hot:
            numbers = (numbers.reshape(len(values), 1) == np.arange(spec.size)).astype(np.float32)
            if not numbers.any(axis=1).all():
                raise ValueError(f"it must be a whole number from 0 to {spec.size - 1}")
        if numbers.shape[1] != spec.size:
            raise ValueError(f"it has {numbers.shape[1]} numbers, but its space says {spec.size}")
        return numbers

    def _explain(self, agent: str, spec: ObservationSpec, seen: Any) -> None:
        try:
            self._decoded(spec, [seen])
        except WRONG_SHAPE as error:
            reason = error if isinstance(seen, dict) and spec.name in seen else "get_obs() gave no such key"
            raise MalformedError(f"a wrong observation {spec.name!r} for {agent}: {reason}") from None


def check_sizes(*sizes: int) -> None:
    if max(sizes) > MAX_NUMBERS:
        raise MalformedError(f"a space of {max(sizes):,} numbers, and the limit is {MAX_NUMBERS:,}")


def _shape(key: str, space: JsonObject) -> tuple[int, ...]:
    sizes = tuple(map(int, np.ravel(space["size"])))
    if "2d" not in key or len(sizes) != 3:
        return (math.prod(sizes),)
    return sizes if sizes[0] in _CHANNELS else (sizes[2], *sizes[:2])
