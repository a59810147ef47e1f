"""From a model to the routines that every language's brain calls.

observe   adds the newest observations to the stacked frames
think     gives `continuous`, each choice's `scores`, and the next `memory`
begin     gives a search its first `logits` and `values`, and MuZero its `hidden` state
imagine   MuZero's move: from `state` and `action` to those three, `rewards` and `turn`
"""

import math
from dataclasses import replace

import numpy as np

from brainyard.brains.model import Model
from brainyard.brains.model_info import ACTION_MASKS, CONTINUOUS_ACTIONS, RECURRENT_IN, RECURRENT_OUT
from brainyard.brains.search_info import DYNAMICS, PREDICTION, REPRESENTATION, SearchInfo
from brainyard.core.errors import InputError
from brainyard.core.specs import ActionSpec, BehaviorSpec
from brainyard.export.builder import Builder, Value
from brainyard.export.network import Network
from brainyard.export.program import AIM_ERROR, TEMPERATURE, Buffer, Program, Step


def spec_of(model: Model, network: Network) -> BehaviorSpec:
    """The model's spec, with the graph's own branches. ML-Agents' version 2 states only their sum."""
    spec, sizes = model.info.spec, tuple(network.tensors[name].size for name in network.logits()[0])
    if model.is_old and sum(sizes) == spec.actions.mask_size:
        spec = replace(spec, actions=replace(spec.actions, discrete_branches=sizes, starts=()))
    branches = spec.actions.discrete_branches
    if sizes != ((math.prod(branches),) if model.search else branches):
        raise InputError(
            f"{model.source} does not choose its discrete actions as Brainyard's and ML-Agents' models do."
        )
    return spec


class Lowering:
    """Builds a model's `Program`."""

    def __init__(self, model: Model, network: Network) -> None:
        self._model, self._network, self._spec = model, network, spec_of(model, network)
        self._builder = Builder()
        self._buffers: dict[str, Buffer] = {}
        self._states: list[Buffer] = []
        self._routines: dict[str, list[Step]] = {}

    def program(self, *, with_search: bool) -> Program:
        observations = self._observe()
        self._think(observations)
        if with_search and self._model.search:
            self._search(self._model.search, observations)
        return Program.of(self._routines, list(self._buffers.values()), self._states)

    def _buffer(self, name: str, size: int) -> Buffer:
        return self._buffers.setdefault(name, Buffer(size, name))

    def _input(self, name: str, *shape: int) -> Value:
        return self._builder.read(self._buffer(name, math.prod(shape)), shape)

    def _output(self, name: str, value: Value) -> None:
        value.into(self._buffer(name, value.size))

    def _state(self, name: str, *shape: int) -> Value:
        self._states.append(self._buffer(name, math.prod(shape)))
        return self._input(name, *shape)

    def _observe(self) -> list[Value]:
        singles = enumerate(self._spec.with_frames(1).observations)
        newest = [self._input(f"obs_{index}", *each.shape) for index, each in singles]
        if self._spec.frames == 1:
            return newest
        stacks = []
        for index, (spec, frame) in enumerate(zip(self._spec.observations, newest, strict=True)):
            stacks.append(stack := self._state(f"frames_{index}", *spec.shape))
            kept = stack.part(axis := spec.frame_axis, frame.shape[axis], spec.shape[axis])
            self._output(f"frames_{index}", self._builder.join([kept, frame], axis))
        self._routines["observe"] = self._builder.finish()
        return stacks

    def _think(self, observations: list[Value]) -> None:
        model, builder, actions = self._model, self._builder, self._spec.actions
        inputs = dict(zip(model.observation_inputs(), observations, strict=True))
        logits = self._network.logits()[0]
        wanted = [*logits, *[CONTINUOUS_ACTIONS] * bool(actions.continuous_size)]
        if actions.mask_size:
            inputs[ACTION_MASKS] = self._input("legal", actions.mask_size)
        if model.memory_size:
            inputs[RECURRENT_IN] = self._state("memory", model.memory_size)
            wanted.append(RECURRENT_OUT)
        outputs = dict(zip(wanted, self._network.lower(builder, inputs, wanted), strict=True))
        if actions.continuous_size:
            self._output("continuous", self._aimed(outputs[CONTINUOUS_ACTIONS], actions))
        if logits:
            joined = builder.join([outputs[name] for name in logits], 1)
            scores = joined + builder.noise("gumbel", joined.shape, TEMPERATURE)
            self._output("scores", _by_branch(scores, actions) if model.search else scores)
        if model.memory_size:  # last, since the others may still read the old one
            self._output("memory", outputs[RECURRENT_OUT].stored())
        self._routines["think"] = builder.finish()

    def _aimed(self, continuous: Value, actions: ActionSpec) -> Value:
        if not self._model.levels:
            return continuous
        fixed = self._builder.fixed
        error = self._builder.noise("normal", continuous.shape, AIM_ERROR) * fixed(actions.unit_scale[1])
        return (continuous + error).apply("max", fixed(actions.low)).apply("min", fixed(actions.high))

    def _search(self, search: SearchInfo, observations: list[Value]) -> None:
        builder = self._builder
        networks = {name: Network(data, self._model.source) for name, data in search.networks.items()}

        def run(network: str, inputs: dict[str, Value], *outputs: str) -> None:
            for name, value in zip(outputs, networks[network].lower(builder, inputs, outputs), strict=True):
                self._output(name, value)

        state = builder.join([each.reshape(each.size) for each in observations], 0)
        if DYNAMICS in networks:
            run(REPRESENTATION, {"features": state}, "hidden")
            state = self._input("hidden", self._buffers["hidden"].size)
        run(PREDICTION, {"state": state}, "logits", "values")
        self._routines["begin"] = builder.finish()
        if DYNAMICS in networks:
            move = {"state": self._input("state", state.size), "action": self._input("action", 1)}
            run(DYNAMICS, move, "hidden", "rewards", "turn", "logits", "values")
            self._routines["imagine"] = builder.finish()


def _by_branch(joint: Value, actions: ActionSpec) -> Value:
    """As `weakening.scores_by_branch`."""
    table, axes = joint.stored().reshape(*actions.discrete_branches), np.arange(len(actions.starts))
    best = [table.reduce("maxima", np.delete(axes, axis).tolist()) for axis in axes]
    return joint.builder.join([each.reshape(each.size) for each in best], 0)
