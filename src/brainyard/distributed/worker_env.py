"""An environment whose copies are shared among a pool of workers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from statistics import fmean
from time import monotonic
from typing import Any

from brainyard.brains.simple import HeuristicBrain
from brainyard.brains.teams import Teams
from brainyard.core.protocols import Brain
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions
from brainyard.distributed.pool import WorkerPool
from brainyard.distributed.rollout_worker import EnvReport, EnvUpdate, left_to_the_heuristic
from brainyard.envs.vec_env import Batches, EnvCapabilities, VecEnv, join_batches, rows_of_each

# So that limits and Ctrl-C are heeded while no worker answers.
_SECONDS_PER_WAIT = 0.25


class WorkerEnv(VecEnv):
    """The environments of a pool's workers as one.

    `step` gives the agents of whichever workers are ready or, `in_step`, of all in a fixed order.
    `like` is a local one of the same target, with `scale` times fewer agents. A lost worker's episodes
    never end, and `losses` counts them.
    """

    def __init__(
        self, pool: WorkerPool, like: VecEnv, scale: float, num_envs: int | None, *, in_step: bool
    ) -> None:
        self.pool, self.in_step, self.losses = pool, in_step, 0
        own = like.capabilities
        facts = num_envs, own.reward_threshold, own.discount
        traits = EnvCapabilities(*facts, rules=own.rules, time_limit=own.time_limit, may_wait=True)
        super().__init__(like.specs, replace(traits, needs_memory=own.needs_memory))
        self._group_sizes = like.group_sizes
        self._agent_counts = {name: round(scale * like.agent_counts.get(name, 1)) for name in self.specs}
        self._scripted = {name for name in self.specs if like.heuristic(name)}
        self._teams = like.teams()
        self._seed = 0
        self._parameters: dict[str, Parameter] = {}
        self._starts: dict[int, int] = defaultdict(int)  # by slot, since the last reset
        self._begun: set[int] = set()  # those whose world belongs to the last reset
        self._informed: set[int] = set()  # those that have the parameters
        self._asking: dict[int, Batches] = {}
        self._statistics: dict[str, list[float]] = defaultdict(list)

    @property
    def group_sizes(self) -> Mapping[str, int]:
        return self._group_sizes

    def reset(self, seed: int) -> Batches:
        self.begin(seed)
        return self.step({})

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        for slot, part in zip(self._asking, rows_of_each(self._asking.values()), strict=True):
            own = {name: (actions[name].continuous[x], actions[name].discrete[x]) for name, x in part.items()}
            self.ask(slot, "step", own)
        answers: dict[int, Batches] = {}
        deadline = monotonic() + _SECONDS_PER_WAIT
        while len(answers) < len(self.pool) if self.in_step else not answers and monotonic() < deadline:
            for slot in self.pool.free - answers.keys():
                self.ask(slot, "step", {})
            answers.update(self.answers())
        self._asking = dict(sorted(answers.items()))
        batches = join_batches(self._asking.values())
        for steps in batches.values():
            steps.rules = self.capabilities.rules
        return batches

    def heuristic(self, behavior: str) -> Brain | None:
        """A brain that only marks its rows, since the heuristic itself runs where the scene is."""
        spec = self.specs[behavior].actions
        return HeuristicBrain(partial(left_to_the_heuristic, spec)) if behavior in self._scripted else None

    def teams(self) -> Teams:
        return self._teams

    def begin(self, seed: int) -> None:
        """Has each worker reset at its next request. What it is doing now is dropped."""
        self._seed, self._asking = seed, {}
        self._begun.clear()
        self._starts.clear()

    def ask(self, slot: int, method: str, *arguments: object) -> None:
        update = None
        if slot not in self._begun:
            update = EnvUpdate(derive_seed(self._seed, slot, self._starts[slot]), self._parameters)
            self._starts[slot] += 1
        elif slot not in self._informed:
            update = EnvUpdate(None, self._parameters)
        self._begun.add(slot)
        self._informed.add(slot)
        self.pool.ask(slot, method, update, *arguments)

    def answers(self, seconds: float = _SECONDS_PER_WAIT) -> Iterator[tuple[int, Any]]:
        for slot, kind, value in self.pool.replies(seconds):
            if kind == "lost":
                self.losses += 1
                self._begun.discard(slot)
            elif kind == "answered":
                report, answer = value
                self.note(report)
                if slot in self._begun:
                    yield slot, answer

    def wait_until_ready(self) -> None:
        """Raises what a worker raises when it opens its environment."""
        while len(self.pool.free) < len(self.pool):
            list(self.answers())

    def working(self) -> set[int]:
        """The slots that have a request from since the last reset."""
        return self._begun - self.pool.free

    def note(self, report: EnvReport | None) -> None:
        if report:
            self._specs |= report.specs
            for name, value in report.statistics.items():
                self._statistics[name].append(value)

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self._parameters = {**self._parameters, **values}
        self._informed.clear()

    def statistics(self) -> dict[str, float]:
        recorded, self._statistics = self._statistics, defaultdict(list)
        return {name: fmean(values) for name, values in recorded.items()}

    def close(self) -> None:
        self.pool.close()
