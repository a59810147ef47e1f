"""A scene: every agent of a game, and the brains that decide for them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brainyard.agents.batch import AgentBatch
from brainyard.agents.parts import Rows
from brainyard.agents.population import Population
from brainyard.agents.sensors import Sensor
from brainyard.agents.spatial_sensors import RayBatch
from brainyard.brains.keyboard import KeyboardBrain, Keys, Pressed
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.simple import HeuristicBrain
from brainyard.brains.teams import Role, SplitBrain, Teams, roles_in, teams_from
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.protocols import Brain
from brainyard.core.samplers import Parameter, Sampler
from brainyard.core.specs import BehaviorSpec
from brainyard.core.statistics import part_of
from brainyard.core.steps import Actions, Steps, largest_group
from brainyard.core.system.log import log
from brainyard.core.system.timers import Timer

# Answers a step's batches, or gives None once it has stopped training.
TrainerHook = Callable[[Mapping[str, Steps]], Mapping[str, Actions] | None]

# As an `Env`, a scene where nobody asks gives an empty answer after this many steps, so limits still apply.
_MAX_SILENT_STEPS = 1000


class SingleAgent:
    """What a scene asks of an `Agent`, which is its one subclass."""

    behavior: str | None = None

    def _join(self, scene: "Scene", behavior: str, others: Population | None) -> Population:
        """Enter the behaviour's population, or start it if there are no `others`."""
        raise NotImplementedError

    def _leave(self) -> None:
        raise NotImplementedError


Member = TypeVar("Member", bound=SingleAgent | AgentBatch)


class Scene:
    """A game's agents. The game calls `step()` once a frame. A trainer drives it as an `Env`.

    `parameters` names the values that a config may set, with their defaults.
    """

    reward_threshold: float | None = None
    discount: float | None = None  # the default for a learner's gamma
    needs_memory = False  # whether its agents must remember what they no longer see
    frames_per_second = 30.0

    def __init__(
        self, *members: SingleAgent | AgentBatch, parameters: Mapping[str, float] | None = None
    ) -> None:
        self.rng = np.random.default_rng()
        self.parameters = dict(parameters or {})
        self.timer = Timer()
        self.trainer: TrainerHook | None = None
        # Whoever steps many scenes may put one batch in the place of their own, and then casts it.
        self.ray_batch = self._own_rays = RayBatch()
        self._populations: dict[str, Population] = {}
        self._brains: dict[Role, Brain] = {}
        self._trained: set[Role] = set()  # whose brains a trainer set
        self._statistics: dict[str, tuple[float, float]] = {}
        self._since_reset: dict[str, tuple[float, float]] = {}
        self._samplers: dict[str, Sampler] = {}
        self._has_started = False
        self._unanswered: Mapping[str, Steps] | None = None
        for member in members:
            self.add(member)

    # What a subclass may override.

    def begin(self) -> None:
        """Set up the world after a reset, before any agent's episode begins."""

    def update(self) -> None:
        """Advance the world by one step, after the actuators have acted."""

    def render(self) -> NDArray[np.uint8] | None:
        """A picture, as `(height, width, 3)` bytes. Without one, the scene is drawn from its sensors.

        A scene of many arenas may take a `slot=0`, and draw the arena of that agent.
        """
        return None

    # Agents.

    def add(self, member: Member) -> Member:
        """Add an agent or a batch, at any time. Its first episode begins at the next step."""
        if not hasattr(self, "_populations"):
            raise InputError(f"{type(self).__name__}.__init__ must call super().__init__() first.")
        if not isinstance(member, SingleAgent | AgentBatch):
            raise InputError(f"A scene holds Agent and AgentBatch objects, not {member!r:.60}.")
        name = member.behavior or type(member).__name__
        existing = self._populations.get(name)
        if isinstance(member, AgentBatch) and existing is None:
            self._populations = {**self._populations, name: member}  # a new dict, as a step may be under way
            member.restart()
        elif isinstance(member, SingleAgent) and not isinstance(existing, AgentBatch):
            agents = member._join(self, name, existing)
            self._populations = {**self._populations, name: agents}
        else:
            raise InputError(
                f"The scene already has {name!r}. A batch must hold all agents of its behaviour."
            )
        return member

    def remove(self, agent: SingleAgent) -> None:
        """End the agent's episode. It is observed once more at the next step, and then leaves."""
        agent._leave()

    def add_group_reward(self, groups: ArrayLike, rewards: ArrayLike, *, name: str | None = None) -> None:
        """Pay every member of a group, or of each of several, whatever its behaviour."""
        ids, amounts = np.broadcast_arrays(np.atleast_1d(groups), rewards)
        if not ids.all():
            raise InputError("Group 0 means no group. Number groups from 1.")
        if len(ids):
            unique, places = np.unique(ids, return_inverse=True)
            for population in self._populations.values():
                population.add_group_rewards(unique, np.bincount(places, amounts).astype(float), name)

    def end_group_episode(self, groups: ArrayLike, *, truncated: bool = False) -> None:
        for population in self._populations.values():
            population.end_episode(np.isin(population.groups, groups) & population.alive, truncated=truncated)

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return {name: population.spec for name, population in self._populations.items()}

    @property
    def agent_counts(self) -> Mapping[str, int]:
        return {name: population.n_agents for name, population in self._populations.items()}

    @property
    def group_sizes(self) -> Mapping[str, int]:
        """How many agents each behaviour's largest group has."""
        return {name: largest_group(population.groups) for name, population in self._populations.items()}

    def team_rosters(self) -> Teams:
        """The behaviours on each team."""
        populations = self._populations.items()
        return teams_from((name, team) for name, each in populations for team in each.team_numbers)

    @property
    def asking(self) -> Mapping[str, Steps]:
        """The batches that wait for an answer."""
        return self._unanswered or {}

    def sensors_around(self, behavior: str, slot: int) -> list[tuple[Sequence[Sensor], Rows]]:
        """The sensors of one agent, and then of those that share its world, each with its row in them."""
        others = (each.sensors_around(None) for name, each in self._populations.items() if name != behavior)
        return [*self._population(behavior).sensors_around(slot), *(each for own in others for each in own)]

    # Brains.

    def set_brain(self, behavior: str, brain: Brain | None, *, team: int | None = None) -> None:
        """Give a behaviour, or one of its teams, a model or any other brain. None takes that back."""
        population = self._population(behavior)
        if team is not None and team not in population.team_numbers:
            raise InputError(f"{behavior!r} has no team {team!r}, only {sorted(population.team_numbers)}.")
        if isinstance(brain, OnnxBrain):
            brain.bind(population.spec)
            if brain.path and not brain.is_ready() and not brain.problems:
                log.warning("%s has no model until %s exists.", behavior, Path(brain.path).absolute())
        if brain is None:
            self._brains.pop((behavior, team), None)
        elif hasattr(brain, "decide"):
            self._brains[behavior, team] = brain
        else:
            raise InputError(f"{brain!r:.60} is not a brain. For a model file, use brainyard.load(path).")
        self._trained.discard((behavior, team))

    def set_trained_brain(self, behavior: str, brain: Brain, *, team: int | None = None) -> None:
        """`set_brain` for a trainer's result, which the next trainer may take over again."""
        self.set_brain(behavior, brain, team=team)
        self._trained.add((behavior, team))

    def bot_brains(self) -> dict[Role, Brain]:
        """The brains that stay in place while the other agents learn. A watched model is meant to change."""
        bots = {
            role: brain
            for role, brain in self._brains.items()
            if role not in self._trained and not (isinstance(brain, OnnxBrain) and brain.is_watching)
        }
        scripts = {role: brain for role, brain in bots.items() if not isinstance(brain, OnnxBrain)}
        roles = roles_in(self.team_rosters())
        for kept in (bots, scripts):  # someone must be left to learn
            if any(role not in kept and (role[0], None) not in kept for role in roles):
                return kept
        return {}

    def heuristic(self, behavior: str) -> Brain | None:
        """The behaviour's scripted brain, if it has one."""
        population = self._population(behavior)
        return HeuristicBrain(population.heuristic) if population.actuators.has_heuristic else None

    def keyboard(self, behavior: str, pressed: Pressed | None = None) -> KeyboardBrain:
        """A brain that follows the behaviour's keys."""
        population = self._population(behavior)
        actions = population.spec.actions
        return KeyboardBrain(actions, population.actuators.keys or Keys.default(actions), pressed)

    def _brain_for(self, behavior: str) -> Brain:
        population, shared = self._population(behavior), self._brains.get((behavior, None))
        if not any(name == behavior and team is not None for name, team in self._brains):
            return self._ready(behavior, shared)
        own = {team: self._brains.get((behavior, team), shared) for team in population.team_numbers}
        return SplitBrain(population.spec.actions, {key: self._ready(behavior, x) for key, x in own.items()})

    def _ready(self, behavior: str, brain: Brain | None) -> Brain:
        if brain is None or (isinstance(brain, OnnxBrain) and not brain.is_ready()):
            if brain and not self._population(behavior).actuators.has_heuristic:
                return brain  # which says why it has no model
            brain = self.heuristic(behavior)
        if brain is None:
            raise InputError(
                f"Nothing decides for {behavior!r}. Give it a model with scene.set_brain({behavior!r}, "
                "brainyard.load(path)), write a heuristic, or train it with brainyard.attach(scene)."
            )
        return brain

    def _population(self, behavior: str) -> Population:
        if behavior not in self._populations:
            hint = did_you_mean(behavior, self._populations) or f" It has {list(self._populations)}."
            raise InputError(f"The scene has no behaviour {behavior!r}.{hint}")
        return self._populations[behavior]

    # Parameters and statistics.

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        """Set parameters. One with a sampler takes a new value whenever any agent's episode begins."""
        for name in values.keys() - self.parameters.keys():
            hint = did_you_mean(name, self.parameters) or f" It has {list(self.parameters)}."
            raise InputError(f"The scene has no parameter {name!r}.{hint}")
        for name, value in values.items():
            if isinstance(value, Sampler):
                self._samplers[name] = value
            else:
                self._samplers.pop(name, None)
                self.parameters[name] = value

    def draw(self, name: str, count: int) -> NDArray[np.float64]:
        """`count` values of a parameter, for agents that each keep their own through an episode."""
        if sampler := self._samplers.get(name):
            rng = np.random.default_rng([sampler.seed % 2**32, int(self.rng.integers(2**32))])
            return sampler.draw(rng, count)
        return np.full(count, self.parameters[name], np.float64)

    def shares_draws(self) -> bool:
        """Whether a parameter is drawn at random, so that all agents may meet the same value."""
        return bool(self._samplers)

    def _redraw(self) -> None:
        self.parameters.update({name: float(self.draw(name, 1)[0]) for name in self._samplers})

    def record_statistic(self, name: str, values: ArrayLike) -> None:
        """Record one value or many. Their mean appears in a run's records and in TensorBoard."""
        array = np.asarray(values)
        total = float(np.add.reduce(array, None))
        for sums in (self._statistics, self._since_reset):
            _add_to(sums, name, total, array.size)

    def statistics(self) -> dict[str, float]:
        """The statistics' means since the last call, and each named reward's mean for an episode."""
        recorded, self._statistics, parts = self._statistics, {}, dict[str, float]()
        for behavior, population in self._populations.items():
            for name, sums in population.ledger.take_statistics().items():
                _add_to(recorded, name, *sums)
            parts |= {part_of(behavior) + name: x for name, x in population.ledger.take_parts().items()}
        return _means(recorded) | parts

    def episode_statistics(self, behavior: str, slot: int, *, is_one_arena: bool) -> dict[str, float]:
        """Those of an agent's first episode. The scene's own count where it holds only that one game."""
        is_one_game = is_one_arena and (sum(self.agent_counts.values()) == 1 or len(self.team_rosters()) > 1)
        return _means(self._since_reset if is_one_game else {}) | self._population(behavior).ledger.of(slot)

    # Stepping.

    def reset(self, seed: int | None = None) -> Mapping[str, Steps]:
        """Abandon every episode and begin new ones. A game with its own loop may ignore the result."""
        self._restart(seed)
        self._unanswered = self._collect()
        return self._unanswered

    def step(self, actions: Mapping[str, Actions] | None = None) -> Mapping[str, Steps]:
        """One step, in which the scene's own brains decide.

        With `actions` it is `Env.step`: these answer the last batches, and the scene runs on until
        some agent asks again.
        """
        if actions is not None:
            if not self._has_started:
                raise InputError("Call reset() before step(actions).")
            for _ in range(_MAX_SILENT_STEPS):
                self._advance(actions)
                if batches := self._collect():
                    break
                actions = {}
            self._unanswered = batches
            return batches
        if not self._has_started:
            self._restart(None)
        batches = self._collect() if self._unanswered is None else self._unanswered
        self._unanswered = None
        with self.timer["brains"]:
            answers = self.trainer(batches) if self.trainer else None
            if self._unanswered is not None:  # the trainer has reset the scene
                batches, self._unanswered = self._unanswered, None
            if answers is None:
                answers = {name: self._brain_for(name).decide(steps) for name, steps in batches.items()}
        self._advance(answers)
        return batches

    def close(self) -> None:
        """Free the scene's models."""
        for brain in self._brains.values():
            if isinstance(brain, OnnxBrain):
                brain.close()

    def _restart(self, seed: int | None) -> None:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        for population in self._populations.values():
            population.restart()
        for brain in self._brains.values():
            if isinstance(brain, OnnxBrain):
                brain.clear_memory()
        self._has_started = True
        self._unanswered, self._since_reset = None, {}
        self._redraw()
        self.begin()

    def _collect(self) -> Mapping[str, Steps]:
        with self.timer["sensors"]:
            # Every last observation comes first, as one agent's new start may move what another sees.
            waiting = self.ray_batch.waiting
            for population in self._populations.values():
                population.close_episodes()
            if self.ray_batch.waiting > waiting:  # before a new agent makes the buffers grow
                self.ray_batch.cast()
            if self._samplers and any(each.has_starters for each in self._populations.values()):
                self._redraw()
            for population in self._populations.values():
                population.open_episodes()
            asked = {name: population.ask() for name, population in self._populations.items()}
            self._own_rays.cast()
        return {name: steps for name, steps in asked.items() if steps is not None}

    def _advance(self, actions: Mapping[str, Actions]) -> None:
        with self.timer["actuators"]:
            for name, population in self._populations.items():
                population.accept(actions.get(name))
            for population in self._populations.values():
                population.act()
        with self.timer["update"]:
            self.update()
        for population in self._populations.values():
            population.count_step()


def _add_to(sums: dict[str, tuple[float, float]], name: str, total: float, count: float) -> None:
    before = sums.get(name, (0.0, 0.0))
    sums[name] = before[0] + total, before[1] + count


def _means(sums: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    return {name: total / count for name, (total, count) in sums.items() if count}
