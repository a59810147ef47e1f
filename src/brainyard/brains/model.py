"""An opened model, ours or ML-Agents', and everything about it that can fail to fit an agent."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from brainyard.brains.levels import Levels
from brainyard.brains.model_info import (
    ACTION_MASKS,
    CONTINUOUS_ACTIONS,
    DETERMINISTIC,
    DISCRETE_ACTIONS,
    METADATA_KEY,
    RECURRENT_IN,
    RECURRENT_OUT,
    ModelInfo,
    observation_name,
)
from brainyard.brains.search_info import SearchInfo
from brainyard.brains.sessions import open_session, provider_for, with_outputs
from brainyard.core.errors import InputError, JsonObject
from brainyard.core.readings import read_as
from brainyard.core.specs import ActionSpec, BehaviorSpec, ObservationSpec, list_mismatches
from brainyard.core.steps import Steps

_TYPES = {"tensor(float)": "float32", "tensor(int64)": "int64"}
_MAX_INPUT_SIZE = 2**26
# Version 2 joins all vectors into one input, and gives log-probabilities in place of choices.
_OLD_VERSION, _VERSION = 2, 3
_JOINED_VECTORS, _IMAGE = "vector_observation", "visual_observation_"


class Model:
    """A model's bytes, its onnxruntime session, and what it says about itself."""

    def __init__(self, data: bytes, source: str, *, seed: int | None = None, device: str = "cpu") -> None:
        self.data, self.source = data, source
        self.session = open_session(data, source, seed, provider_for(device))
        self.inputs = {each.name: tuple(each.shape[1:]) for each in self.session.get_inputs()}
        self.outputs: set[str] = {each.name for each in self.session.get_outputs()}
        self.memory_size: int = self.inputs[RECURRENT_IN][-1] if self.inputs.get(RECURRENT_IN) else 0
        self.version, self._declared_memory = _VERSION, self.memory_size
        about = self.session.get_modelmeta()
        self.search = SearchInfo.from_metadata(about.custom_metadata_map, source)
        self.levels = Levels.from_metadata(about.custom_metadata_map, source, searches=bool(self.search))
        if self.levels:
            unseen = [name for name in self.levels.logits if name not in self.outputs]
            self.session = open_session(with_outputs(data, unseen), source, seed, provider_for(device))
        if METADATA_KEY in about.custom_metadata_map or about.producer_name == "brainyard":
            self.info = ModelInfo.from_metadata(about.custom_metadata_map, source)
        else:
            self.info = ModelInfo(PurePath(source).stem, self._read_ml_agents_spec(), step=None)

    @property
    def is_old(self) -> bool:
        return self.version == _OLD_VERSION

    @property
    def has_deterministic_outputs(self) -> bool:
        return all(DETERMINISTIC + kind in self.outputs for kind in self.sampled_outputs)

    @property
    def sampled_outputs(self) -> list[str]:
        """The actions that the graph samples itself."""
        kinds = (CONTINUOUS_ACTIONS,) if self.is_old else (CONTINUOUS_ACTIONS, DISCRETE_ACTIONS)
        return [kind for kind in kinds if kind in self.outputs]

    @property
    def plays_deterministically(self) -> bool:
        """Unless it is told otherwise."""
        return self.info.deterministic and self.has_deterministic_outputs

    def problems(self, agent: BehaviorSpec | None = None) -> list[str]:
        """What is wrong with the model itself, and every way in which it does not fit `agent`."""
        spec, problems = self.info.spec, []
        if self.version not in (_OLD_VERSION, _VERSION):
            problems.append(f"the model has version {self.version}, but only versions 2 and 3 can run")
        if self.is_old and self.memory_size:
            problems.append("the model has memory and version 2; memory needs version 3, so export it again")
        gives_memory = RECURRENT_OUT in self.outputs
        if self._declared_memory != self.memory_size or bool(self.memory_size) != gives_memory:
            problems.append(
                f"the model declares a memory of {self._declared_memory}, but its {RECURRENT_IN} and "
                f"{RECURRENT_OUT} do not both have that size"
            )
        masks = self.inputs.get(ACTION_MASKS, (0,))
        if masks != (spec.actions.mask_size,):
            problems.append(
                f"the model has {spec.actions.mask_size} discrete choices, "
                f"but takes masks for {math.prod(masks)}"
            )
        taken = [self.inputs[name] for name in self.observation_inputs()]
        if taken != (declared := [each.shape for each in spec.observations]):
            problems.append(f"the model declares observations of the shapes {declared}, but takes {taken}")
        known = {*self.observation_inputs(), ACTION_MASKS, RECURRENT_IN}
        unknown = [name for name in self.inputs if name not in known]
        problems += [f"the model has an input {name!r} that no agent can fill" for name in unknown]
        if agent:
            agent = agent.with_frames(spec.frames) if agent.frames == 1 else agent  # a brain stacks them
            seen = _as_old_models_see(agent) if self.is_old else read_as(agent, spec)
            problems += list_mismatches(spec, seen, ("the model", "the agent"))
        return problems

    def feed(self, steps: Steps) -> dict[str, np.ndarray]:
        """The graph's inputs for a batch, apart from the memory."""
        feed: dict[str, np.ndarray]
        if self.is_old:
            vectors = [each for each in steps.observations if each.ndim == 2]
            images = [each for each in steps.observations if each.ndim > 2]
            ordered = [*images, np.hstack(vectors)] if vectors else images
            feed = dict(zip(self.observation_inputs(), ordered, strict=True))
        else:
            feed = {observation_name(index): each for index, each in enumerate(steps.observations)}
        if size := self.info.spec.actions.mask_size:
            masks = np.ones((len(steps), size), bool) if steps.action_masks is None else steps.action_masks
            feed[ACTION_MASKS] = masks.astype(np.float32)
        return feed

    def tensors(self) -> dict[str, list[JsonObject]]:
        """The name, type and shape of the graph's `inputs` and `outputs`."""
        outputs = [each for each in self.session.get_outputs() if each.name in self.outputs]
        sides = {"inputs": self.session.get_inputs(), "outputs": outputs}
        return {
            side: [
                {"name": each.name, "type": _TYPES.get(each.type, each.type), "shape": each.shape}
                for each in listed
            ]
            for side, listed in sides.items()
        }

    def observation_inputs(self) -> list[str]:
        if self.is_old:
            names = [*(f"{_IMAGE}{index}" for index in range(len(self.inputs))), _JOINED_VECTORS]
        else:
            names = [observation_name(index) for index in range(len(self.inputs))]
        return [name for name in names if name in self.inputs]

    def _read_ml_agents_spec(self) -> BehaviorSpec:
        """The spec of an ML-Agents model. Its sizes are outputs, so it is run once, as Unity does."""
        try:
            constants = self._run_once()
            self.version = int(constants["version_number"].item())
            self._declared_memory = int(constants["memory_size"].item())
            sizes: list[list[int]] = [
                constants[f"{kind[:-1]}_output_shape"].astype(int).ravel().tolist()
                if kind in self.outputs
                else []
                for kind in (CONTINUOUS_ACTIONS, DISCRETE_ACTIONS)
            ]
            observations = tuple(ObservationSpec(self.inputs[name]) for name in self.observation_inputs())
            return BehaviorSpec(observations, ActionSpec(sum(sizes[0]), tuple(sizes[1])))
        except Exception as error:  # onnxruntime's errors share no base class
            reason = f"it has no output {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise InputError(f"{self.source} is not a Brainyard or ML-Agents model: {reason}.") from error

    def _run_once(self) -> Mapping[str, np.ndarray]:
        if not all(isinstance(size, int) for shape in self.inputs.values() for size in shape):
            raise ValueError("only the batch axis of an input may vary")
        if sum(math.prod(shape) for shape in self.inputs.values()) > _MAX_INPUT_SIZE:
            raise ValueError(f"its inputs hold over {_MAX_INPUT_SIZE:,} numbers")
        names = sorted(self.outputs)
        feed = {name: np.ones((1, *shape), np.float32) for name, shape in self.inputs.items()}
        # In a session of its own, so that the seeded one's first sample is still to come.
        return dict(zip(names, open_session(self.data, self.source).run(names, feed), strict=True))


def _as_old_models_see(agent: BehaviorSpec) -> BehaviorSpec:
    vectors = sum(each.size for each in agent.observations if len(each.shape) == 1)
    observations = [each for each in agent.observations if len(each.shape) > 1]
    joined = agent.actions
    if joined.mask_size:
        joined = replace(joined, discrete_branches=(joined.mask_size,), starts=())
    return BehaviorSpec((*observations, *([ObservationSpec((vectors,))] if vectors else [])), joined)
