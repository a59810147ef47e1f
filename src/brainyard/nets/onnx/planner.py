"""A planner as ONNX: a graph for each search network, and the bare policy that carries them."""

from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np
import onnx

from brainyard.brains.model_info import ACTION_MASKS, observation_name
from brainyard.brains.search_info import DYNAMICS, PREDICTION, REPRESENTATION, SEARCH_KEY, SearchInfo
from brainyard.brains.searching.joint_actions import JointActions
from brainyard.core.specs import BehaviorSpec
from brainyard.nets.graph import BATCH, Graph, Tensor, join
from brainyard.nets.normalizer import Normalizer
from brainyard.nets.onnx.policy import add_choices, add_version
from brainyard.nets.onnx.sampling import Categorical, masked
from brainyard.nets.planner import Planner
from brainyard.nets.weights import named_arrays


@dataclass(frozen=True)
class PlannerExport:
    """Writes the networks as ONNX, with the normaliser in front of them."""

    planner: Planner
    normalizer: Normalizer | None

    def search_networks(self) -> dict[str, bytes]:
        planner, graphs = self.planner, {PREDICTION: self._graph()}
        n_features, width = planner.representation.entry.weight.shape
        graph, players = graphs[PREDICTION], planner.n_players
        if planner.dynamics:
            hidden = graph.input("state", [width])
        else:
            hidden = self._hidden(graph.input("state", [n_features]))
        self._add_prediction(graph, hidden)
        if planner.dynamics:
            graph = graphs[REPRESENTATION] = self._graph()
            graph.output("hidden", self._hidden(graph.input("features", [n_features])), (BATCH, width))
            graph = graphs[DYNAMICS] = self._graph()
            inputs = graph.input("state", [width]), graph.input("action", [], onnx.TensorProto.INT64)
            hidden, turns, rewards = planner.dynamics.to_onnx(*inputs)
            graph.output("hidden", hidden, (BATCH, width))
            graph.output("rewards", planner.support.to_onnx(rewards, players), (BATCH, players))
            graph.output("turn", turns.apply("ArgMax", axis=1, keepdims=0), (BATCH,), onnx.TensorProto.INT64)
            self._add_prediction(graph, hidden)
        return {name: each.model().SerializeToString() for name, each in graphs.items()}

    def model(self, spec: BehaviorSpec, search: SearchInfo) -> onnx.ModelProto:
        """The bare policy under ML-Agents' names, with `search` in its metadata."""
        graph, joint = self._graph(), JointActions(spec.actions)
        inputs = [graph.input(observation_name(i), each.shape) for i, each in enumerate(spec.observations)]
        features = join([each.apply("Flatten", axis=1) for each in inputs])
        logits = self.planner.prediction.to_onnx(self._hidden(features))[0]
        if self.planner.n_outcomes:
            logits = logits.split([self.planner.n_actions, self.planner.n_outcomes])[0]
        legal = graph.input(ACTION_MASKS, [spec.actions.mask_size])
        has_branches = len(spec.actions.discrete_branches) > 1
        if has_branches:
            columns = [graph.constant(each, np.int64) for each in joint.mask_columns.T]
            legal = reduce(mul, [legal.apply("Gather", each, axis=1) for each in columns])
        policy = Categorical(masked(logits, legal))
        choices = [policy.sample(), policy.likeliest()]
        if has_branches:
            table = graph.constant(joint.choices, np.int64)
            choices = [table.apply("Gather", each).apply("Squeeze", axes=[1]) for each in choices]
        add_version(graph)
        add_choices(graph, spec.actions, *choices)
        model = graph.model()
        onnx.helper.set_model_props(model, {SEARCH_KEY: search.to_json()})
        return model

    def _add_prediction(self, graph: Graph, hidden: Tensor) -> None:
        planner, players = self.planner, self.planner.n_values
        logits, values = planner.prediction.to_onnx(hidden)
        graph.output("logits", logits, (BATCH, planner.prediction.n_actions))
        graph.output("values", planner.support.to_onnx(values, players), (BATCH, players))

    def _graph(self) -> Graph:
        return Graph(named_arrays(self.planner, "planner.") | named_arrays(self.normalizer, "normalizer."))

    def _hidden(self, features: Tensor) -> Tensor:
        features = self.normalizer.to_onnx(features) if self.normalizer else features
        return self.planner.represent_onnx(features)
