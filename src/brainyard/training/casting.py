"""Choosing a brain for each behaviour of an environment, to score it, check it or watch it."""

import os
from pathlib import Path

from brainyard.agents.scene import Scene
from brainyard.brains.keyboard import KeyboardBrain, Keys, Pressed
from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.brains.simple import RandomBrain
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain, Env
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps
from brainyard.runs.folder import RunFolder

# A model, or one of the words "random" and "heuristic".
Player = str | os.PathLike[str] | OnnxBrain


def behavior_of(info: ModelInfo, env: Env) -> str:
    if len(env.specs) == 1:
        return next(iter(env.specs))
    if info.behavior not in env.specs:
        raise InputError(
            f"The model plays '{info.behavior}', but the environment has {', '.join(env.specs)}."
        )
    return info.behavior


def heuristic_of(env: Env, behavior: str) -> Brain | None:
    return env.heuristic(behavior) if isinstance(env, Scene) else None


def random_brain(env: Env, behavior: str, seed: int) -> Brain:
    return RandomBrain(env.specs[behavior].actions, derive_seed(seed, "random", behavior))


def frame_rate(env: Env) -> float:
    return float(getattr(env, "frames_per_second", None) or 30)


def cast(player: Player, env: Env, seed: int, *, watch: bool = False) -> tuple[str, dict[str, Brain]]:
    """The behaviour that `player` plays (for a word, the first), and a brain for every behaviour.

    A model's fellow players are the best models beside its file, or else their heuristics.
    """
    if player == "random":
        return next(iter(env.specs)), {name: random_brain(env, name, seed) for name in env.specs}
    lead = next(iter(env.specs))
    models: dict[str, OnnxBrain] = {}
    if player != "heuristic":
        brain = player if isinstance(player, OnnxBrain) else load(player, seed=seed)
        lead = behavior_of(brain.info, env)
        models[lead] = brain
        for name in env.specs.keys() - {lead} if brain.path else ():
            if (path := RunFolder(Path(brain.path or "").parent).best_model(name)).is_file():
                models[name] = load(path, seed=seed)
    brains: dict[str, Brain] = {}
    for name, spec in env.specs.items():
        if model := models.get(name):
            model.bind(spec)
            if watch and model.path:
                model = load(model.path, seed=seed, watch=True)
                model.bind(spec)
            brains[name] = model
        elif heuristic := heuristic_of(env, name):
            brains[name] = heuristic
        else:
            where = "" if player == "heuristic" else f", and no {name}-best.onnx lies beside the model"
            raise InputError(f"Behaviour '{name}' has no heuristic{where}.")
    return lead, brains


class HumanLead:
    """The keys steer the first agent to appear, and `others` decides for the rest."""

    def __init__(self, env: Env, behavior: str, others: Brain, pressed: Pressed | None = None) -> None:
        actions = env.specs[behavior].actions
        self.keyboard = (
            env.keyboard(behavior, pressed)
            if isinstance(env, Scene)
            else KeyboardBrain(actions, Keys.default(actions), pressed)
        )
        self._others = others
        self._agent: int | None = None

    def decide(self, steps: Steps) -> Actions:
        if self._agent is None:
            self._agent = int(steps.agent_ids[0])
        actions, pressed, rows = (
            self._others.decide(steps),
            self.keyboard.decide(steps),
            steps.agent_ids == self._agent,
        )
        actions.continuous[rows], actions.discrete[rows] = pressed.continuous[rows], pressed.discrete[rows]
        return actions

    def __str__(self) -> str:
        return str(self.keyboard.keys)
