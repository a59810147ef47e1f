"""A model's whole distribution over actions, read from the graph that ships."""

from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from brainyard.brains.model import Model
from brainyard.brains.model_info import CONTINUOUS_ACTIONS, RECURRENT_IN, RECURRENT_OUT
from brainyard.brains.sessions import open_session, with_outputs
from brainyard.core.steps import Steps
from brainyard.export.network import Network

Floats = NDArray[np.float32]
_NOISE = "inspected_noise"
_NUMBERS_AT_ONCE, _ROWS_AT_ONCE = 2**22, 2048


class Choices(NamedTuple):
    """A row for each decision. The branches lie side by side, as in a mask."""

    probabilities: Floats
    continuous: Floats  # in the environment's units


class PolicyReader:
    """Runs a model with its Gaussian noise as an input, and its logits as further outputs.

    A search model gives its network's first impression, and DQN gives 1 for its best action.
    """

    def __init__(self, model: Model) -> None:
        self.spec, self._model = model.info.spec, model
        network = Network(model.data, model.source)
        self._logits, self._is_greedy = network.logits()
        if [network.tensors[name].size for name in self._logits] != [*self.spec.actions.discrete_branches]:
            self._logits = []  # one choice among all combinations, or a layout that is not known
        graph, size = network.model.graph, self.spec.actions.continuous_size
        draws = [node for node in graph.node if node.op_type == "RandomNormalLike"]
        for node in draws:
            node.CopyFrom(onnx.helper.make_node("Identity", [_NOISE], list(node.output)))
        if draws:
            graph.input.append(
                onnx.helper.make_tensor_value_info(_NOISE, onnx.TensorProto.FLOAT, ["batch", size])
            )
        self._takes_noise = bool(draws)
        unseen = [name for name in self._logits if name not in {each.name for each in graph.output}]
        self._session = open_session(with_outputs(network.model.SerializeToString(), unseen), model.source)

    def memories(self, episode: Steps) -> Floats:
        """What it remembered at each of one episode's decisions."""
        memory = np.zeros((len(episode), self._model.memory_size), np.float32)
        for row in range(1, len(episode) if memory.size else 0):
            before = slice(row - 1, row)
            memory[row] = self._run([RECURRENT_OUT], episode.rows(before), memory[before], 0.0)[0].ravel()
        return memory

    def choices(self, steps: Steps, memory: Floats, deviations: float = 0.0) -> Choices:
        """The continuous actions are those of a sample that lies `deviations` from the mean."""
        size = min(
            _ROWS_AT_ONCE, max(1, _NUMBERS_AT_ONCE // sum(each.size for each in self.spec.observations))
        )
        parts = (slice(start, start + size) for start in range(0, len(steps), size))
        pieces = [self._choices(steps.rows(part), memory[part], deviations) for part in parts]
        return Choices(*map(np.concatenate, zip(*pieces, strict=True)))

    def _choices(self, steps: Steps, memory: Floats, deviations: float) -> Choices:
        actions, nothing = self.spec.actions, np.zeros((len(steps), 0), np.float32)
        names = [*self._logits, *[CONTINUOUS_ACTIONS] * bool(actions.continuous_size)]
        outputs, branches = self._run(names, steps, memory, deviations) if names else [], [nothing]
        for logits, part in zip(outputs[: len(self._logits)], actions.branch_slices, strict=False):
            logits = np.where(
                True if steps.action_masks is None else steps.action_masks[:, part], logits, -np.inf
            )
            weights = np.exp(logits - logits.max(axis=1, keepdims=True))
            if self._is_greedy:
                weights = np.arange(logits.shape[1]) == logits.argmax(axis=1, keepdims=True)
            branches.append(weights / weights.sum(axis=1, keepdims=True))
        return Choices(
            np.hstack(branches, dtype=np.float32), outputs[-1] if actions.continuous_size else nothing
        )

    def _run(self, names: list[str], steps: Steps, memory: Floats, deviations: float) -> list[Floats]:
        feed = self._model.feed(steps)
        if memory.size:
            feed[RECURRENT_IN] = memory[:, None]
        if self._takes_noise:
            feed[_NOISE] = np.full((len(steps), self.spec.actions.continuous_size), deviations, np.float32)
        outputs: list[Floats] = self._session.run(names, feed)
        return outputs
