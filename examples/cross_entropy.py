"""A whole learner: the cross-entropy method, with a linear policy for one discrete branch."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import brainyard


class Settings(brainyard.LearnerSettings):
    episodes: int = 64  # in each optimisation step
    elite_share: float = 0.2
    learning_rate: float = 1.0


class CrossEntropy:
    """Plays some episodes, and then imitates the best of them."""

    def __init__(self, spec, settings, network, *, seed):
        if len(spec.observations) != 1 or spec.actions.continuous_size or len(spec.actions.starts) != 1:
            raise brainyard.InputError("This learner takes one observation and one discrete branch.")
        self.spec, self.settings, self.rng = spec, settings, np.random.default_rng(seed)
        self.weight = np.zeros((spec.observations[0].size, spec.actions.mask_size), np.float32)
        self.playing, self.played = {}, []

    def brain(self, training):
        def choose(steps):
            logits = steps.observations[0].reshape(len(steps), -1) @ self.weight
            logits += training * self.rng.gumbel(size=logits.shape)
            if steps.action_masks is not None:
                logits[~steps.action_masks] = -np.inf
            return brainyard.Actions(discrete=logits.argmax(axis=1)[:, None] + self.spec.actions.starts)

        return brainyard.HeuristicBrain(choose)

    def observe(self, steps, actions, progress):
        for row, agent in enumerate(steps.agent_ids):
            episode = self.playing.setdefault(agent, {"reward": 0.0, "seen": [], "chosen": []})
            episode["reward"] += steps.rewards[row]
            if steps.done[row]:
                self.played.append(self.playing.pop(agent))
            else:  # a copy, since an environment may reuse its arrays
                episode["seen"].append(steps.observations[0][row].flatten())
                episode["chosen"].append(actions.discrete[row, 0] - self.spec.actions.starts[0])
        return self.imitate_the_best() if len(self.played) >= self.settings.episodes else None

    def imitate_the_best(self):
        ranked, self.played = sorted(self.played, key=lambda episode: -episode["reward"]), []
        elite = ranked[: max(1, round(self.settings.elite_share * len(ranked)))]
        seen, chosen = (np.concatenate([episode[key] for episode in elite]) for key in ("seen", "chosen"))
        for _ in range(20):
            logits = seen @ self.weight
            shares = np.exp(logits - logits.max(axis=1, keepdims=True))
            errors = np.eye(shares.shape[1])[chosen] - shares / shares.sum(axis=1, keepdims=True)
            self.weight += self.settings.learning_rate * seen.T @ errors / len(seen)
        return {"elite_reward": float(np.mean([episode["reward"] for episode in elite]))}

    def state(self):
        return brainyard.LearnerState({"weight": self.weight.copy()}, {"rng": self.rng.bit_generator.state})

    def restore(self, state, *, weights_only=False):
        self.weight = state.arrays["weight"].copy()
        if not weights_only:
            self.rng.bit_generator.state = state.values["rng"]

    def export(self):
        node, tensor = helper.make_node, helper.make_tensor_value_info
        nodes = [
            node("Flatten", ["obs_0"], ["flat"]),
            node("MatMul", ["flat", "weight"], ["logits"]),
            node("Log", ["action_masks"], ["penalty"]),
            node("Add", ["logits", "penalty"], ["allowed"]),
            node("ArgMax", ["allowed"], ["choice"], axis=1),
            node("Add", ["choice", "starts"], ["discrete_actions"]),
        ]
        inputs = [
            tensor("obs_0", TensorProto.FLOAT, ["batch", *self.spec.observations[0].shape]),
            tensor("action_masks", TensorProto.FLOAT, ["batch", self.spec.actions.mask_size]),
        ]
        outputs = [tensor("discrete_actions", TensorProto.INT64, ["batch", 1])]
        arrays = {"weight": self.weight, "starts": np.array(self.spec.actions.starts, np.int64)}
        constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
        graph = helper.make_graph(nodes, "policy", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=4)


ALGORITHM = brainyard.Algorithm(Settings, CrossEntropy)
