"""From `Actions` and `Steps` to the bytes that ML-Agents reads."""

import json

import numpy as np
from numpy.typing import NDArray

from brainyard.agents.parts import Rows
from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from brainyard.core.steps import Steps
from brainyard.engines.unity.images import encode_pngs, padded_mapping
from brainyard.engines.unity.wire import (
    GOAL,
    PLAIN_AXIS,
    SPATIAL_AXIS,
    VARIABLE_AXIS,
    Message,
    messages,
    varint,
)

_AXIS_KINDS = {1: [PLAIN_AXIS], 2: [PLAIN_AXIS, PLAIN_AXIS], 3: [PLAIN_AXIS, SPATIAL_AXIS, SPATIAL_AXIS]}


class ActionEncoder:
    """Writes an ActionList with no Python per agent: every Action has the same length.

    A choice is padded to the width of the largest, which protobuf's varints allow.
    """

    def __init__(self, spec: ActionSpec) -> None:
        branches = spec.discrete_branches
        width = len(varint(max(branches, default=1) - 1))
        self._shifts = 7 * np.arange(width)
        self._continues = np.array([0x80] * (width - 1) + [0])
        floats, choices = 4 * spec.continuous_size, width * len(branches)
        first = _field(messages.Action, "continuous", bytes(floats)) if floats else b""
        second = _field(messages.Action, "discrete", bytes(choices)) if choices else b""
        self._row = np.frombuffer(_field(messages.ActionList, "actions", first + second), np.uint8)
        floats_end = len(self._row) - len(second)
        self._floats = slice(floats_end - floats, floats_end)
        self._choices = slice(len(self._row) - choices, None) if choices else None

    def encode(self, continuous: NDArray[np.float32], discrete: NDArray[np.int64]) -> bytes:
        rows = np.empty((len(continuous), len(self._row)), np.uint8)
        rows[:] = self._row
        rows[:, self._floats] = np.ascontiguousarray(continuous, "<f4").view(np.uint8)
        if self._choices and len(rows):
            digits = (discrete[:, :, None] >> self._shifts) & 0x7F | self._continues
            rows[:, self._choices] = digits.reshape(len(rows), -1)
        return rows.tobytes()


def _field(message: Message, name: str, payload: bytes) -> bytes:
    return varint(message.DESCRIPTOR.fields_by_name[name].number << 3 | 2) + varint(len(payload)) + payload


def layout_of(spec: BehaviorSpec) -> str:
    """The sensors' geometry and the actuators as JSON, since ML-Agents' messages have no field for them."""
    geometry = [each.geometry for each in spec.observations]
    return json.dumps(
        {"geometry": geometry, "actuators": spec.actuators, "actuator_sizes": spec.actuator_sizes}
    )


def describe_behavior(name: str, spec: ActionSpec, layout: str = "") -> Message:
    if spec != ActionSpec(spec.continuous_size, spec.discrete_branches):
        raise InputError(
            f"{name!r} has bounds or starts of its own, but ML-Agents' actions lie between -1 and 1, and "
            "its choices count from 0. Rescale them in the environment."
        )
    branches = spec.discrete_branches
    sizes = {"continuous": spec.continuous_size, "branch_count": len(branches), "branches": branches}
    return messages.Behavior(name=name, is_training=True, actions=sizes, layout=layout)


class AgentEncoder:
    """Writes one behaviour's rows as Agent messages. Images are channels-first floats, or PNGs."""

    def __init__(self, spec: BehaviorSpec, *, png: bool = False, id_offset: int = 0) -> None:
        self._id_offset = id_offset
        self._sensors = [(each, _describe(each, png and each.is_image)) for each in spec.observations]
        self._heads = [_float_head(*sensor) for sensor in self._sensors]

    def encode(self, steps: Steps, rows: Rows) -> bytes:
        """These rows as an AgentList."""
        parts = [self._observations(index, values[rows]) for index, values in enumerate(steps.observations)]
        agents = messages.AgentList()
        add = agents.agents.add
        ids, rewards = (steps.agent_ids[rows] + self._id_offset).tolist(), steps.rewards[rows].tolist()
        made = [add(id=each, reward=reward) for each, reward in zip(ids, rewards, strict=True)]
        for agent, *observations in zip(made, *parts, strict=True):
            agent.MergeFromString(b"".join(observations))
        if steps.n_decisions < len(steps):
            for row in np.flatnonzero(steps.done[rows]):
                made[row].done, made[row].interrupted = True, not steps.terminated[rows][row]
        for name, column in (("group_id", steps.group_ids), ("group_reward", steps.group_rewards)):
            for agent, value in zip(made, column[rows].tolist(), strict=True) if column is not None else ():
                setattr(agent, name, value)
        if steps.action_masks is not None:
            for agent, forbidden in zip(made, ~steps.action_masks[rows], strict=True):
                agent.forbidden = forbidden.tobytes()
        data: bytes = agents.SerializeToString()
        return data

    def _observations(self, index: int, values: NDArray[np.float32]) -> list[bytes]:
        """One `observations` field for each row."""
        spec, described = self._sensors[index]
        if described.is_png:
            head = described.SerializeToString()
            pngs = (_field(messages.Observation, "pngs", encode_pngs(image)) for image in values)
            return [_field(messages.Agent, "observations", head + each) for each in pngs]
        data, size, head = values.tobytes(), 4 * spec.size, self._heads[index]
        return [head + data[start : start + size] for start in range(0, len(data), size)]


def _float_head(spec: ObservationSpec, described: Message) -> bytes:
    """All of an `observations` field but its floats, which come last."""
    floats = _field(messages.Observation, "floats", _field(messages.Floats, "packed", bytes(4 * spec.size)))
    return _field(messages.Agent, "observations", described.SerializeToString() + floats)[: -4 * spec.size]


def _describe(spec: ObservationSpec, is_png: bool) -> Message:
    return messages.Observation(
        name=spec.name,
        shape=spec.shape,
        axis_kinds=[VARIABLE_AXIS, PLAIN_AXIS] if spec.is_entity_list else _AXIS_KINDS[len(spec.shape)],
        kind=GOAL if spec.is_goal else 0,
        is_png=is_png,
        channel_mapping=padded_mapping(spec.shape[0]) if is_png else [],
    )
