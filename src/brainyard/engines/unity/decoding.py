"""From a player's agents to `Steps`, and from its actions' bytes to `Actions`."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import WRONG_SHAPE, InputError
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec
from brainyard.core.steps import Actions, Steps
from brainyard.engines.unity.float_order import FloatOrder
from brainyard.engines.unity.images import PngDecoder
from brainyard.engines.unity.wire import GOAL, PLAIN_AXIS, MalformedError, Message, messages, parse

_SCALARS = attrgetter("id", "reward", "done", "interrupted", "group_id", "group_reward")
MAX_OBSERVATION_SIZE = 2**24
MAX_ACTIONS = 2**20
_MAX_BATCH_SIZE = 2**30


@dataclass(frozen=True)
class ImageLayout:
    """How images arrive. With `in_shape`, channels come first in their stated shape, as from package 3.0."""

    in_shape: bool
    floats: FloatOrder


def action_spec(behavior: Message) -> ActionSpec:
    sizes, old = behavior.actions, tuple(behavior.old_action_sizes)
    continuous, branches = sizes.continuous, tuple(sizes.branches)
    if not continuous and not branches:
        continuous, branches = (sum(old), ()) if behavior.old_is_continuous else (0, old)
    if continuous + sum(branches) > MAX_ACTIONS:
        raise InputError(f"It has more than {MAX_ACTIONS:,} actions.")
    return ActionSpec(continuous, branches)


def _with_layout(spec: BehaviorSpec, text: str) -> BehaviorSpec:
    try:
        layout, data = json.loads(text), spec.to_dict()
        for observation, geometry in zip(data["observations"], layout["geometry"], strict=True):
            observation["geometry"] = geometry
        return BehaviorSpec.from_dict(data | {key: layout[key] for key in ("actuators", "actuator_sizes")})
    except WRONG_SHAPE as error:
        raise InputError(f"Its layout does not fit its sensors and actions ({error!r:.80}).") from None


class AgentDecoder:
    """Reads one behaviour's AgentLists. Every agent has the sensors of the `first`.

    Sensors of size 0 are left out. `id_offset` keeps the agents and groups of several players apart.
    """

    def __init__(
        self, behavior: Message, first: Message, layout: ImageLayout, *, team: int = 0, id_offset: int = 0
    ) -> None:
        self._layout, self._team, self._id_offset = layout, team, id_offset
        sensors = [each for each in first.observations if math.prod(each.shape)]
        self.spec = BehaviorSpec(tuple(map(self._observation_spec, sensors)), action_spec(behavior))
        self.spec = _with_layout(self.spec, behavior.layout) if behavior.layout else self.spec
        # Both are keyed by the sensor's place.
        self._pngs: dict[int, PngDecoder] = {}
        self._floats: dict[int, ObservationSpec] = {}
        for index, (sensor, spec) in enumerate(zip(sensors, self.spec.observations, strict=True)):
            if sensor.is_png:
                self._pngs[index] = PngDecoder(spec.shape, sensor.channel_mapping, sensor.name)
            else:
                self._floats[index] = spec
        self._float_bytes = [4 * spec.size for spec in self._floats.values()]
        self._float_images = [index for index, spec in self._floats.items() if spec.is_image]
        self._size = sum(spec.size for spec in self.spec.observations)

    def _observation_spec(self, observation: Message) -> ObservationSpec:
        shape = tuple(observation.shape)
        if len(shape) == 3 and not self._layout.in_shape:
            shape = (shape[2], *shape[:2])
        if math.prod(shape) > MAX_OBSERVATION_SIZE:
            raise InputError(f"Sensor {observation.name!r:.80} has over {MAX_OBSERVATION_SIZE:,} numbers.")
        if observation.is_png and len(shape) != 3:
            raise MalformedError(f"a PNG observation has the shape {shape}")
        is_list = len(shape) == 2 and observation.axis_kinds[:1] != [PLAIN_AXIS]
        return ObservationSpec(shape, observation.name, observation.kind == GOAL, is_list)

    def decode(self, data: bytes) -> Steps:
        agents = parse(messages.AgentList, data).agents
        if not agents:
            raise MalformedError("a list of agents holds something else")
        if len(agents) * self._size > _MAX_BATCH_SIZE:
            raise MalformedError(f"its {len(agents):,} agents have over 4 GiB of observations")
        columns = parse(messages.AgentColumns, data).all
        ids, rewards, done, interrupted, groups, group_rewards = zip(*map(_SCALARS, agents), strict=True)
        terminated = truncated = None
        if any(done):
            truncated = np.logical_and(done, interrupted)
            terminated = truncated ^ done
        has_groups, offset = any(groups) or any(group_rewards), self._id_offset
        return Steps(
            np.add(ids, offset, dtype=np.int64) if offset else ids,
            self._observations(columns.observations, len(agents)),
            rewards,
            terminated,
            truncated,
            action_masks=self._legal(agents, columns.forbidden) if self.spec.actions.mask_size else None,
            team_ids=np.full(len(agents), self._team) if self._team else None,
            group_ids=np.where(groups, np.add(groups, offset, dtype=np.int64), 0) if has_groups else None,
            group_rewards=group_rewards if has_groups else None,
        )

    def _observations(self, columns: Message, count: int) -> list[NDArray[np.float32]]:
        packed, pngs = columns.floats.packed[:], columns.pngs[:]
        if list(map(len, packed)) != self._float_bytes * count or len(pngs) != len(self._pngs) * count:
            shapes = [each.shape for each in self.spec.observations]
            raise MalformedError(
                f"not every agent has observations of the shapes {shapes}. Give all agents of a behaviour "
                "the same sensors"
            )
        floats = np.frombuffer(b"".join(packed), "<f4").reshape(count, sum(self._float_bytes) // 4)
        arrays, start = {}, 0
        for index, spec in self._floats.items():
            arrays[index] = floats[:, start : start + spec.size].reshape(count, *spec.shape)
            start += spec.size
        if self._float_images:
            arranged = self._layout.floats.arranged([arrays[index] for index in self._float_images])
            arrays.update(zip(self._float_images, arranged, strict=True))
        arrays = {index: np.array(each, order="C") for index, each in arrays.items()}
        for number, (index, decoder) in enumerate(self._pngs.items()):
            arrays[index] = decoder.decode(pngs[number :: len(self._pngs)])
        return [arrays[index] for index in range(len(arrays))]

    def _legal(self, agents: Sequence[Message], masks: Sequence[bytes]) -> NDArray[np.bool_]:
        size = self.spec.actions.mask_size
        if not masks:
            return np.ones((len(agents), size), bool)
        if len(masks) != len(agents):  # an agent may leave its mask out
            masks = [agent.forbidden or bytes(size) for agent in agents]
        if set(map(len, masks)) != {size}:
            raise MalformedError(f"an action mask does not have {size} entries")
        return np.asarray(np.frombuffer(b"".join(masks), np.uint8).reshape(-1, size) == 0)


def decode_actions(actions: Sequence[Message], spec: ActionSpec) -> Actions:
    """Reads Action messages, in their present form or in that from before hybrid actions."""
    size, branches, count = spec.continuous_size, len(spec.discrete_branches), len(actions)
    try:
        if count and not (actions[0].continuous or actions[0].discrete):
            values = np.frombuffer(b"".join([each.old_values for each in actions]), "<f4")
            values = values.reshape(count, size + branches)
            return Actions(values[:, :size], values[:, size:])
        continuous = np.frombuffer(b"".join([each.continuous for each in actions]), "<f4")
        discrete = np.reshape([each.discrete[:] for each in actions], (count, branches)) if branches else None
        return Actions(continuous.reshape(count, size), discrete)
    except ValueError:
        raise MalformedError(f"not every action has {size} numbers and {branches} choices") from None
