"""Playing episodes to score a brain."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import EnvError, InputError
from brainyard.core.protocols import Brain, Env
from brainyard.core.scores import Score
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import require_fit
from brainyard.core.steps import Steps
from brainyard.envs.targets import Target, is_instance, make_eval_env
from brainyard.runs.folder import RunFolder
from brainyard.training.collector import LocalCollector
from brainyard.training.config import RunConfig, TrainerConfig
from brainyard.training.config_files import layer_of
from brainyard.training.run_settings import target_layer

log = logging.getLogger("brainyard")


class _Round:
    """The first episode of each of the first `wanted` agents to appear.

    Which episodes count is settled before they are played. Counting those that finish first would
    favour short ones.
    """

    def __init__(self, wanted: int) -> None:
        self._wanted = wanted
        self._tracker = EpisodeTracker()
        self.returns: dict[int, float | None] = {}  # by agent id; None while its episode lasts
        self.n_open = 0

    def add(self, steps: Steps) -> None:
        if len(self.returns) < self._wanted:
            for agent in steps.agent_ids.tolist():
                if agent not in self.returns and len(self.returns) < self._wanted:
                    self.returns[agent] = None
                    self.n_open += 1
        self._tracker.add(steps)
        if steps.n_decisions < len(steps):
            self._close(*self._tracker.take_finished()[:2])

    def cut_off(self) -> None:
        self._tracker.take_finished()
        self._close(*self._tracker.unfinished()[:2])

    def _close(self, agents: NDArray[np.int64], returns: NDArray[np.float64]) -> None:
        for agent, total in zip(agents.tolist(), returns.tolist(), strict=True):
            if self.returns.get(agent, 0.0) is None:
                self.returns[agent] = total
                self.n_open -= 1


@dataclass
class Evaluator:
    """Plays in rounds, each from a seeded reset, so that two brains can meet the same episodes."""

    env: Env
    episodes: int
    max_steps: int
    on_step: Callable[[], None] = lambda: None
    _has_warned: bool = field(default=False, init=False)

    def play(self, brains: Mapping[str, Brain], seed: int) -> dict[str, NDArray[np.float64]]:
        """The returns of `episodes` episodes, for each behaviour that appears."""
        returns: dict[str, list[Any]] = {behavior: [] for behavior in brains}
        missing = dict.fromkeys(brains, self.episodes)
        for number in count():
            for behavior, played in self._play_round(brains, missing, derive_seed(seed, number)).items():
                returns[behavior] += played.returns.values()
                missing[behavior] -= len(played.returns)
                if not missing[behavior] or not played.returns:
                    del missing[behavior]
            if not missing:
                break
        return {behavior: np.array(values) for behavior, values in returns.items() if values}

    def _play_round(
        self, brains: Mapping[str, Brain], wanted: Mapping[str, int], seed: int
    ) -> dict[str, _Round]:
        rounds = {behavior: _Round(number) for behavior, number in wanted.items()}
        collector = LocalCollector(self.env, brains, seed, phase="evaluation")
        for _ in range(self.max_steps + 1):
            self.on_step()
            for behavior, (steps, _actions) in collector.exchange().items():
                if behavior in rounds:
                    rounds[behavior].add(steps)
            if all(each.returns and not each.n_open for each in rounds.values()):
                return rounds
        if not self._has_warned and any(each.n_open for each in rounds.values()):
            self._has_warned = True
            log.warning(
                "An evaluation episode did not end within %s steps, and counts with its reward so far. "
                "Give the environment a time limit, or change eval_max_steps.",
                f"{self.max_steps:,}",
            )
        for each in rounds.values():
            each.cut_off()
        return rounds


def evaluate(
    model: str | os.PathLike[str] | OnnxBrain,
    target: Target | os.PathLike[str],
    *,
    episodes: int = 100,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
) -> Score:
    """Score a model's deterministic actions on fresh episodes of a target."""
    layer_of({"seed": seed}).build(TrainerConfig)
    if not isinstance(episodes, int) or not 1 <= episodes <= 1_000_000:
        raise InputError(f"episodes must be a whole number from 1 to 1,000,000, not {episodes!r}.")
    brain = model if isinstance(model, OnnxBrain) else load(model)
    source, layer = target_layer(target)
    config = layer.under(layer_of({"env_args": env_args})).build(RunConfig)
    env = make_eval_env(source, episodes, config.env_args)
    with closing(env) if not is_instance(source) else nullcontext():
        behavior, brains = _cast(brain, env, model)
        returns = Evaluator(env, episodes, config.eval_max_steps).play(
            brains, derive_seed(seed, "eval command")
        )
    if behavior not in returns:
        raise EnvError(f"No agent of behaviour '{behavior}' appeared within {config.eval_max_steps:,} steps.")
    return Score.of(returns[behavior])


def _cast(brain: OnnxBrain, env: Env, model: object) -> tuple[str, dict[str, Brain]]:
    """The behaviour that the model plays, and a brain for each; the others' lie beside its file."""
    if len(env.specs) == 1:
        (behavior,) = env.specs
    elif (behavior := brain.info.behavior) not in env.specs:
        raise InputError(f"The model plays '{behavior}', but the environment has {', '.join(env.specs)}.")
    brains = {behavior: brain}
    for other in env.specs.keys() - {behavior}:
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"The environment also has '{other}'. Name a model file in a run folder.")
        brains[other] = load(RunFolder(Path(model).parent).best_model(other))
    for name, each in brains.items():
        require_fit(each.spec, env.specs[name], f"The model of '{each.info.behavior}'")
    return behavior, dict(brains)
