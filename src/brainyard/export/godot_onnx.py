"""A model in the layout that Godot RL Agents' own .NET inference reads."""

from itertools import accumulate, pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from brainyard.brains.model import Model
from brainyard.brains.model_info import ACTION_MASKS, CONTINUOUS_ACTIONS, DETERMINISTIC
from brainyard.core.errors import refusal_listing
from brainyard.core.system.log import log
from brainyard.export.network import Network
from brainyard.export.writer import SIGNATURE

_BATCH = "batch_size"


def for_godot(model: Model) -> bytes:
    """It has an input for each key of the observation, and `output` has the actions' keys in order.

    A discrete key gives its logits. A continuous one gives its means, and unless all keys are continuous,
    as many numbers again, which the game skips.
    """
    _check(model)
    if not model.info.deterministic and model.info.spec.actions.continuous_size:
        log.warning(
            "%s was scored by sampling, which the plugin cannot do for continuous actions. It may play worse "
            "there. With --to gdscript it plays as it was scored.",
            model.source,
        )
    network, spec = Network(model.data, model.source), model.info.spec
    graph, actions, (logits, is_greedy) = network.model.graph, spec.actions, network.logits()
    nodes: list[onnx.NodeProto] = []
    constants = list(graph.initializer)

    def node(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [name := f"godot/{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return name

    def constant(values: object, kind: type = np.float32) -> str:
        constants.append(
            numpy_helper.from_array(np.array(values, kind), name := f"godot/constant_{len(constants)}")
        )
        return name

    # The keys are the user's, so the graph's own tensors get out of their way.
    renamed = {name: f"godot/{name}" for name in network.tensors} | {"": ""}
    for weight in constants:
        weight.name = renamed[weight.name]
    pairs = zip(model.observation_inputs(), spec.observations, strict=True)
    renamed |= {name: each.name for name, each in pairs}
    if actions.mask_size:  # all legal, for any size of batch
        column = node("Mul", node("Unsqueeze", "state_ins", axes=[1]), constant([0]))
        renamed[ACTION_MASKS] = node("Add", column, constant([[1] * actions.mask_size]))
    means = DETERMINISTIC + CONTINUOUS_ACTIONS
    for each in network.needed_for([*logits, *[means] * bool(actions.continuous_size)], with_constants=True):
        each.input[:], each.output[:] = (
            [renamed[name] for name in names] for names in (each.input, each.output)
        )
        nodes.append(each)
    parts, branches = [], iter(logits)
    for start, end in pairwise([0, *accumulate(reals for reals, _ in spec.actuator_sizes)]):
        if start == end:
            # The game may be set to sample, which a greedy policy must not.
            parts.append(node("Mul", renamed[next(branches)], constant([1e6 if is_greedy else 1])))
        else:
            parts += [node("Slice", renamed[means], axes=[1], starts=[start], ends=[end])] * (
                2 if logits else 1
            )
    nodes += [
        helper.make_node("Concat", parts, ["output"], axis=1),
        helper.make_node("Identity", ["state_ins"], ["state_outs"]),
    ]
    width = actions.mask_size + actions.continuous_size * (2 if logits else 1)
    inputs: dict[str, list[str | int]] = {each.name: [_BATCH, each.size] for each in spec.observations}
    inputs["state_ins"] = [_BATCH]
    outputs: dict[str, list[str | int]] = {"output": [_BATCH, width], "state_outs": [_BATCH]}
    sides = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in side.items()]
        for side in (inputs, outputs)
    ]
    used = {name for each in nodes for name in each.input}
    whole = helper.make_graph(
        nodes, "policy", sides[0], sides[1], [each for each in constants if each.name in used]
    )
    onnx.checker.check_model(
        written := helper.make_model(
            whole,
            producer_name=SIGNATURE,
            opset_imports=network.model.opset_import,
            ir_version=network.model.ir_version,
        )
    )
    data: bytes = written.SerializeToString()
    return data


def _check(model: Model) -> None:
    spec, problems = model.info.spec, []
    if not spec.actuator_sizes or any(choices > (not reals) for reals, choices in spec.actuator_sizes):
        problems.append("it was not trained in a project with Godot RL Agents' plugin")
    if model.memory_size or spec.frames > 1:
        problems.append("the plugin keeps no memory or stacked frames")
    if any(len(each.shape) > 1 or not each.name for each in spec.observations):
        problems.append("the plugin feeds only flat, named observations")
    if model.search:
        problems.append("the plugin cannot search")
    if problems:
        raise refusal_listing(f"{model.source} does not suit --to godot-onnx, so use --to gdscript", problems)
