"""A model of every kind, with no weight left at its initial value, where a mistake could hide."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
from board_games import Pile
from dice_games import Miner
from outside_data import UNITY_DATA

import brainyard
from brainyard import ActionSpec, BehaviorSpec, LearnerState, NetworkSettings, ObservationSpec
from brainyard.brains.levels import Handicap, Levels
from brainyard.brains.model import Model
from brainyard.brains.model_info import ModelInfo
from brainyard.evaluation.calibration import with_levels
from brainyard.export.network import Network
from brainyard.learners.registry import BUILT_IN
from brainyard.learners.settings import Situation
from brainyard.runs.best_file import stamped


def spec(*observations, frames=1, **actions):
    specs = tuple(
        each if isinstance(each, ObservationSpec) else ObservationSpec(each) for each in observations
    )
    return BehaviorSpec(specs, ActionSpec(**actions)).with_frames(frames)


HYBRID = {
    "continuous_size": 2,
    "low": (0, -np.inf),
    "high": (0.3, 6),
    "discrete_branches": (3, 1, 4),
    "starts": (-1, 0, 7),
}
ENTITIES = [ObservationSpec(shape, is_entity_list=True) for shape in ((4, 3), (2, 5))]
MEMORY = {"memory": {"memory_size": 12, "sequence_length": 4}}
CAMERA = {"vis_encode_type": "simple", "downscale": 2, "normalize_images": True}
PUCT = {"simulations": 24, "search": "puct", "normalization": "siblings"}
THREE = {"discrete_branches": (3,)}
# The algorithm, the spec or the game, and the settings of the network and of the learner.
OURS = {
    "hybrid": ("ppo", spec((5,), (2, 3), (1,), **HYBRID), {"hidden_units": [45, 18], "layer_norm": True}),
    "ml-agents style": ("ppo", spec((5,), continuous_size=3), {"style": "ml-agents"}),
    "memory": ("ppo", spec((4,), **HYBRID), MEMORY),
    "frames": ("ppo", spec((3,), (2, 2), (1, 5, 6), frames=3, **THREE), {"vis_encode_type": "match3"}),
    "goal": ("ppo", spec((4,), ObservationSpec((3,), is_goal=True), **THREE), {"activation": "swish"}),
    "attention": ("poca", spec((3,), *ENTITIES, **HYBRID), {}),
    "camera": ("ppo", spec((2, 23, 26), **THREE), CAMERA),
    "nature": ("ppo", spec((1, 36, 37), (2,), continuous_size=1), {"vis_encode_type": "nature_cnn"}),
    "resnet": ("ppo", spec((1, 15, 16), **THREE), {"vis_encode_type": "resnet"}),
    "sac": ("sac", spec((4,), **{**HYBRID, "low": (0, -2)}), MEMORY),
    "dqn": ("dqn", spec((6,), discrete_branches=(4,)), {}),
    "alphazero": ("alphazero", "tic-tac-toe", {}, {"simulations": 60}),
    "three players": ("alphazero", Pile(17, 3, again=(9,)), {}, {"simulations": 40}),
    "muzero": ("muzero", "tic-tac-toe", {}, {"simulations": 30}),
    "gumbel": ("muzero", spec((3,), (2,), discrete_branches=(2, 3), starts=(1, -1)), {}, {"simulations": 24}),
    "puct": ("muzero", spec((3,), frames=2, **THREE), {}, PUCT),
}  # fmt: skip
SEARCHERS = [name for name, (algo, *_) in OURS.items() if algo.endswith("zero")]
# Their policies have nothing new to export.
WITH_CHANCE = {
    "dice": ("alphazero", "pig(goal=6)", {}, {"simulations": 60}),
    "points": ("alphazero", Miner(), {}, {"simulations": 60}),
    # Its values are not squashed, whose rounding would change the order in which most outcomes are tried.
    "afterstates": (
        "muzero",
        spec((3,), **THREE),
        {},
        {"simulations": 24, "learns_chance": True, "value_bound": 1},
    ),
    "mmd": ("mmd", "leduc-poker", {}),
    "mmd with memory": ("mmd", "leduc-poker", MEMORY),
}
KINDS = OURS | WITH_CHANCE
UNITYS = [path.name for path in sorted(UNITY_DATA.glob("models/*.onnx"))]


def rules_of(kind):
    game = KINDS[kind][1]
    return None if isinstance(game, BehaviorSpec) else brainyard.new_board(game).rules


@cache
def model_of(kind):
    if kind not in KINDS:
        return Model((UNITY_DATA / "models" / kind).read_bytes(), kind)
    algo, own, network, settings = (*KINDS[kind], {})[:4]
    own = rules.spec if (rules := rules_of(kind)) else own
    situation = Situation(own, rules=rules, has_memory="memory" in network)
    settings = BUILT_IN[algo].settings(buffer_size=4096, **settings).fitted(situation)
    network = settings.fitted_network(NetworkSettings(**{"hidden_units": 16, **network}), situation)
    learner = BUILT_IN[algo].create(situation, settings, network, 0)
    learner.restore(_scrambled(learner.state()))
    info = ModelInfo(kind, own, 1, algo=algo, deterministic=algo != "mmd")
    return Model(stamped(learner.export(), info), kind)


def _scrambled(state):
    rng = np.random.default_rng(0)

    def moved(name, array):
        noise = rng.normal(0, 0.3 / max(1, array.size // max(array.shape, default=1)) ** 0.5, array.shape)
        return np.asarray(array + (abs(noise) if "observed" in name else noise), array.dtype)

    floats = {name: moved(name, array) for name, array in state.arrays.items() if array.dtype.kind == "f"}
    return LearnerState({**state.arrays, **floats}, state.values)


def with_ladder(model, lowest):
    """The model, with levels that go evenly from this handicap to none."""
    logits, is_greedy = Network(model.data, model.source).logits()
    top = Handicap(simulations=model.search.settings["simulations"] if model.search else 0)
    levels = Levels((lowest, top), (lowest, top), tuple(logits), is_greedy)
    return Model(with_levels(model.data, levels), model.source)


def renamed(model, **changes):
    return Model(
        stamped(onnx.load_model_from_string(model.data), replace(model.info, **changes)), model.source
    )
