"""A brain that runs a model file through onnxruntime."""

import os
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from brainyard.brains.frames import FrameStacker
from brainyard.brains.memory import AgentMemory
from brainyard.brains.model import Model
from brainyard.brains.model_info import (
    CONTINUOUS_ACTIONS,
    DETERMINISTIC,
    DISCRETE_ACTIONS,
    RECURRENT_IN,
    RECURRENT_OUT,
    ModelInfo,
)
from brainyard.brains.sessions import provider_for, read_model
from brainyard.brains.simple import best_choices, idle_actions
from brainyard.brains.watcher import ModelWatcher
from brainyard.core import spaces
from brainyard.core.errors import InputError, refusal_listing
from brainyard.core.readings import reread
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.closing import Closing
from brainyard.core.system.log import log
from brainyard.core.system.timers import Timer

if TYPE_CHECKING:
    from brainyard.brains.searching.brain import SearchBrain


# Larger batches are run in pieces, whose activations stay in the processor's cache.
_MAX_CPU_ROWS = 1024


@dataclass
class _Running:
    """The model in use, and its state. It is swapped whole, so a decision never mixes two models."""

    model: Model
    outputs: dict[str, str]  # the tensor to fetch for each kind of result
    is_deterministic: bool
    memory: AgentMemory
    frames: FrameStacker
    rng: np.random.Generator
    search: "SearchBrain | None"


class OnnxBrain(Closing):
    """A model, ready to decide. `brainyard.load` makes one.

    `problems` lists what was wrong with the last file that it tried.
    """

    def __init__(
        self,
        model: Path | bytes,
        *,
        deterministic: bool | None = None,
        seed: int | None = None,
        device: str = "cpu",
        watch: bool = False,
        simulations: int | None = None,
    ) -> None:
        provider_for(device)
        self.path: str | os.PathLike[str] | None = model if isinstance(model, Path) else None
        self.problems: list[str] = []
        self.timer = Timer()
        self._deterministic, self._seed = deterministic, seed
        self._device, self._simulations = device, simulations
        self._agent: BehaviorSpec | None = None
        self._running: _Running | None = None
        self._watcher = ModelWatcher() if watch else None
        if watch:
            self.is_ready()
        elif not self._take(self._open(model)):
            raise self._refusal(str(self.path or "The model"))

    @property
    def model(self) -> Model:
        return self._current().model

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    @property
    def spec(self) -> BehaviorSpec:
        return self._agent or self.info.spec

    @property
    def searcher(self) -> "SearchBrain | None":
        return self._current().search

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None

    @property
    def memory(self) -> AgentMemory:
        return self._current().memory

    def decide(self, steps: Steps) -> Actions:
        """Actions for a whole batch. If no row asks for one, the model is not run."""
        self.is_ready()
        running = self._current()
        model, actions = running.model, (self._agent or running.model.info.spec).actions
        space = steps.space or (self._agent and self._agent.observation_space)
        if space and space != model.info.spec.observation_space:
            steps = copy(steps)
            steps.observations = reread(steps.observations, space, model.info.spec)
        if (spec := model.info.spec).frames > 1 and _shapes(steps) == [
            each.shape for each in spec.with_frames(1).observations
        ]:
            steps = running.frames.stacked(steps)
        if running.search:
            if (shapes := _shapes(steps)) != (wanted := [each.shape for each in spec.observations]):
                raise InputError(f"{model.source} needs observations of the shapes {wanted}, not {shapes}.")
            with self.timer["search"]:
                return running.search.decide(steps)
        with self.timer["inputs"]:
            memory = running.memory.recall(steps) if model.memory_size else None
            if not steps.n_decisions:
                return idle_actions(actions, len(steps))
            feed = model.feed(steps)
            if memory is not None:
                feed[RECURRENT_IN] = memory[:, None]
        with self.timer["model"]:
            results = dict(zip(running.outputs, self._run(running, feed, len(steps)), strict=True))
        with self.timer["outputs"]:
            if memory is not None:
                running.memory.remember(steps, results[RECURRENT_OUT].reshape(memory.shape))
            discrete = results.get(DISCRETE_ACTIONS)
            if discrete is not None and model.is_old:  # it gives log probabilities, not choices
                noise = 0 if running.is_deterministic else running.rng.gumbel(size=discrete.shape)
                discrete = best_choices(actions, discrete + noise, steps)
            return Actions(results.get(CONTINUOUS_ACTIONS), discrete)

    def act(self, observation: spaces.Nested, action_mask: spaces.Nested = None) -> spaces.Nested:
        """The action for one observation, both in the form that the Gymnasium environment uses."""
        self.is_ready()
        observation_space, action_space = self.spec.observation_space, self.spec.action_space
        if observation_space is None or action_space is None:
            raise InputError("This model was not trained on Gymnasium spaces. Call decide(steps) instead.")
        if action_mask is None:
            action_mask = spaces.find_mask(observation, {})
        try:
            observations = spaces.encode_each(observation_space, [observation])
            masks = None if action_mask is None else [spaces.encode_mask(action_space, action_mask)]
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"This does not fit the model's spaces: {error}") from error
        actions = self.decide(Steps([0], observations, action_masks=masks))
        return spaces.decode_each(action_space, actions.continuous, actions.discrete)[0]

    def bind(self, agent: BehaviorSpec) -> None:
        """Check the model, and every later one, against the agent that it will drive."""
        if self._running and (problems := self._running.model.problems(agent)):
            self.problems, source = problems, self._running.model.source
            if not self._watcher:
                raise self._refusal(source)
            log.warning("%s", self._refusal(source))
            self._running = None
        self._agent = agent

    def reload(self, seed: int | None = None) -> bool:
        """Read `path` again, or unload if it is None. A bad file only sets `problems`, and gives False."""
        self._seed = self._seed if seed is None else seed
        if self.path is None:
            self._running, self.problems = None, []
            return True
        try:
            return self._take(self._open(Path(self.path)))
        except InputError as error:
            self.problems = [str(error)]
            return False

    def is_ready(self) -> bool:
        """Whether a model is loaded. When watching, this first takes up a changed file."""
        if self._watcher and self.path is not None:
            self._watcher.poll(self.path, self._reload_or_refuse)
        return self._running is not None

    def clear_memory(self) -> None:
        if running := self._running:
            running.memory = AgentMemory(running.model.memory_size)
            running.frames = FrameStacker(running.model.info.spec)

    def take_memory(self, other: "OnnxBrain") -> None:
        """Carry on the episodes of another model of the same shape."""
        ours, theirs = self._current(), other._current()
        ours.memory, ours.frames = theirs.memory, theirs.frames

    def close(self) -> None:
        self.path = self._running = None

    def _reload_or_refuse(self) -> None:
        if not self.reload():
            raise self._refusal(str(self.path))

    def _current(self) -> _Running:
        if (running := self._running) is None:
            absence = f"{self.path} does not exist yet" if self.path else "it was unloaded"
            raise InputError(f"This brain has no model: {'; '.join(self.problems) or absence}.")
        return running

    def _open(self, model: Path | bytes) -> Model:
        data, source = (read_model(model), str(model)) if isinstance(model, Path) else (model, "The model")
        return Model(data, source, seed=self._seed, device=self._device)

    def _take(self, model: Model) -> bool:
        """Puts a model to use, unless it has `problems`."""
        # With no agent to check against, a new model must fit wherever the present one does.
        previous = self._running
        problems = model.problems(self._agent or (previous.model.info.spec if previous else None))
        kinds = [kind for kind in (CONTINUOUS_ACTIONS, DISCRETE_ACTIONS) if kind in model.outputs]
        sampled = [kind for kind in kinds if not (model.is_old and kind == DISCRETE_ACTIONS)]
        can_be_deterministic = all(DETERMINISTIC + kind in model.outputs for kind in sampled)
        if self._deterministic and not can_be_deterministic:
            problems.append(
                "the model has no deterministic outputs; export it again, or leave `deterministic` out"
            )
        if self._simulations and not model.search:
            problems.append("the model has no search networks; leave `simulations` out")
        self.problems = problems
        if problems:
            return False
        wanted = model.info.deterministic if self._deterministic is None else self._deterministic
        is_deterministic = can_be_deterministic and wanted
        outputs = {kind: kind for kind in kinds}
        if is_deterministic:
            outputs |= {kind: DETERMINISTIC + kind for kind in sampled}
        if model.memory_size:
            outputs[RECURRENT_OUT] = RECURRENT_OUT
        memory, rng = AgentMemory(model.memory_size), np.random.default_rng(self._seed)
        searcher = self._searcher(model, rng, samples=not wanted)
        frames = FrameStacker(model.info.spec)
        self._running = _Running(model, outputs, is_deterministic, memory, frames, rng, searcher)
        return True

    def _searcher(self, model: Model, rng: np.random.Generator, *, samples: bool) -> "SearchBrain | None":
        if model.search is None or self._simulations == 0:
            return None
        # Here, since only a search needs numba.
        from brainyard.brains.searching.brain import SearchBrain
        from brainyard.brains.searching.networks import SearchNetworks

        networks = SearchNetworks(model.search, model.source, self._device)
        changes: dict[str, object] = {} if self._simulations is None else {"simulations": self._simulations}
        if samples:
            changes["temperature"] = 1.0
        return SearchBrain(networks.world, model.info.spec.actions, networks.settings(**changes), rng)

    def _refusal(self, source: str) -> InputError:
        return refusal_listing(f"{source} cannot be used", self.problems)

    def _run(self, running: _Running, feed: dict[str, np.ndarray], rows: int) -> list[np.ndarray]:
        run, names = running.model.session.run, list(running.outputs.values())
        size = _MAX_CPU_ROWS if self._device.lower() == "cpu" else rows
        try:
            if rows <= size:
                return list(run(names, feed))
            pieces = [
                run(names, {name: values[start : start + size] for name, values in feed.items()})
                for start in range(0, rows, size)
            ]
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(
                f"{running.model.source} could not run on these observations: {error}"
            ) from error
        return [np.concatenate(parts) for parts in zip(*pieces, strict=True)]


def _shapes(steps: Steps) -> list[tuple[int, ...]]:
    return [each.shape[1:] for each in steps.observations]


def load(
    model: str | os.PathLike[str],
    *,
    deterministic: bool | None = None,
    seed: int | None = None,
    device: str = "cpu",
    watch: bool = False,
    simulations: int | None = None,
) -> OnnxBrain:
    """Open a model made by Brainyard or by ML-Agents.

    It plays as it was scored, unless told to be `deterministic` or not. Samples repeat if `seed` is given.
    With `watch=True` the brain follows the file, which need not exist yet.
    A search model searches with its own number of `simulations` unless told another; 0 is its bare policy.
    """
    path = Path(model).expanduser()
    return OnnxBrain(
        path, deterministic=deterministic, seed=seed, device=device, watch=watch, simulations=simulations
    )
