"""A brain that runs a model file through onnxruntime."""

import os
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from brainyard.brains.frames import FrameStacker
from brainyard.brains.levels import NO_LEVELS, Level, level_number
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
from brainyard.brains.one_agent import action_of, steps_of
from brainyard.brains.sessions import provider_for, read_model
from brainyard.brains.simple import best_choices, idle_actions
from brainyard.brains.watcher import ModelWatcher
from brainyard.brains.weakening import Weakening, intention_size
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
    intentions: AgentMemory  # what each agent keeps to between looks, at a level that is slow to react
    full_search: "SearchBrain | None"
    # How it plays at its level.
    search: "SearchBrain | None" = None
    weakening: Weakening | None = None

    def at_level(self, level: float) -> "_Running":
        model, search, weakening = self.model, self.full_search, None
        if level < 1 and model.levels:
            handicap = model.levels.handicap(level, searches=bool(search))
            if search:
                search = search.weakened(handicap)
            else:
                samples = not self.is_deterministic
                weakening = Weakening(model, model.levels, handicap, self.rng, samples=samples)
        return replace(self, search=search, weakening=weakening)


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
        level: Level | None = None,
    ) -> None:
        provider_for(device)
        self._level = level_number(level)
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

    @property
    def intentions(self) -> AgentMemory:
        return self._current().intentions

    @property
    def level(self) -> float:
        """How well it plays, from 0 to 1. It may be set at any time, also to a level's name."""
        return self._level

    @level.setter
    def level(self, level: Level | None) -> None:
        if (number := level_number(level)) == self._level:
            return
        if running := self._running:
            if number < 1 and not running.model.levels:
                raise refusal_listing(f"{running.model.source} cannot play at level {level}", [NO_LEVELS])
            fresh = AgentMemory(running.intentions.size)
            self._running = replace(running, intentions=fresh).at_level(number)
        self._level = number

    def decide(self, steps: Steps) -> Actions:
        """Actions for a whole batch. If no row asks for one, the model is not run."""
        self.is_ready()
        running = self._current()
        model, actions = running.model, (self._agent or running.model.info.spec).actions
        space = steps.space or (self._agent and self._agent.observation_space)
        if space and space != model.info.spec.observation_space:
            steps = copy(steps)
            steps.observations = reread(steps.observations, space, model.info.spec)
        if (spec := model.info.spec).frames > 1 and _shapes(steps) == running.frames.single_shapes:
            steps = running.frames.stacked(steps)
        if running.search:
            if (shapes := _shapes(steps)) != (wanted := [each.shape for each in spec.observations]):
                raise InputError(f"{model.source} needs observations of the shapes {wanted}, not {shapes}.")
            with self.timer["search"]:
                return running.search.decide(steps)
        with self.timer["inputs"]:
            memory = running.memory.recall(steps) if model.memory_size else None
            intentions = running.intentions.recall(steps) if running.weakening else None
            if not steps.n_decisions:
                return idle_actions(actions, len(steps))
            feed = model.feed(steps)
            if memory is not None:
                feed[RECURRENT_IN] = memory[:, None]
        with self.timer["model"]:
            results = self._run(running, feed, len(steps))
        with self.timer["outputs"]:
            if running.weakening and intentions is not None:
                chosen, looks = running.weakening.decide(results, steps, actions, intentions)
                if running.weakening.handicap.delay:
                    running.intentions.remember(steps, intentions)
                if memory is not None:
                    memory[looks] = results[RECURRENT_OUT].reshape(memory.shape)[looks]
                    running.memory.remember(steps, memory)
                return chosen
            if memory is not None:
                running.memory.remember(steps, results[RECURRENT_OUT].reshape(memory.shape))
            discrete = results.get(DISCRETE_ACTIONS)
            if discrete is not None and model.is_old:  # it gives log probabilities, not choices
                noise = 0 if running.is_deterministic else running.rng.gumbel(size=discrete.shape)
                discrete = best_choices(actions, discrete + noise, steps)
            return Actions(results.get(CONTINUOUS_ACTIONS), discrete)

    def act(self, observation: spaces.Nested, action_mask: spaces.Nested = None) -> spaces.Nested:
        """One agent's action. For a Gymnasium environment's model, both have that environment's own form.

        Any other takes a list with an array for each observation, and gives `continuous` and `discrete`.
        """
        self.is_ready()
        return action_of(self.spec, self.decide(steps_of(self.spec, observation, action_mask)))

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
            running.intentions = AgentMemory(running.intentions.size)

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
        if self._deterministic and not model.has_deterministic_outputs:
            problems.append(
                "the model has no deterministic outputs; export it again, or leave `deterministic` out"
            )
        if self._simulations and not model.search:
            problems.append("the model has no search networks; leave `simulations` out")
        if self._level < 1 and not model.levels:
            problems.append(NO_LEVELS)
        self.problems = problems
        if problems:
            return False
        is_deterministic = (
            model.plays_deterministically if self._deterministic is None else self._deterministic
        )
        outputs = {kind: kind for kind in (CONTINUOUS_ACTIONS, DISCRETE_ACTIONS) if kind in model.outputs}
        if is_deterministic:
            outputs |= {kind: DETERMINISTIC + kind for kind in model.sampled_outputs}
        if model.memory_size:
            outputs[RECURRENT_OUT] = RECURRENT_OUT
        memory, rng = AgentMemory(model.memory_size), np.random.default_rng(self._seed)
        searcher = self._searcher(model, rng, samples=not is_deterministic)
        frames, intentions = (
            FrameStacker(model.info.spec),
            AgentMemory(intention_size(model.info.spec.actions)),
        )
        running = _Running(model, outputs, is_deterministic, memory, frames, rng, intentions, searcher)
        self._running = running.at_level(self._level)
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

    def _run(self, running: _Running, feed: dict[str, np.ndarray], rows: int) -> dict[str, np.ndarray]:
        outputs = running.outputs
        if running.weakening:
            outputs = outputs | {name: name for name in running.weakening.logits}
        run, names = running.model.session.run, list(outputs.values())
        size = _MAX_CPU_ROWS if self._device.lower() == "cpu" else rows
        try:
            if rows <= size:
                return dict(zip(outputs, run(names, feed), strict=True))
            pieces = [
                run(names, {name: values[start : start + size] for name, values in feed.items()})
                for start in range(0, rows, size)
            ]
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(
                f"{running.model.source} could not run on these observations: {error}"
            ) from error
        return {name: np.concatenate(parts) for name, *parts in zip(outputs, *pieces, strict=True)}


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
    level: Level | None = None,
) -> OnnxBrain:
    """Open a model made by Brainyard or by ML-Agents.

    It plays as it was scored, unless told to be `deterministic` or not. Samples repeat if `seed` is given.
    With `watch=True` the brain follows the file, which need not exist yet.
    A search model searches with its own number of `simulations` unless told another; 0 is its bare policy.
    `level` is easy, medium, hard or a number from 0 to 1, once `brainyard levels` has measured them.
    """
    path = Path(model).expanduser()
    return OnnxBrain(
        path,
        deterministic=deterministic,
        seed=seed,
        device=device,
        watch=watch,
        simulations=simulations,
        level=level,
    )
