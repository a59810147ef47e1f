"""An environment whose copies are spread over a crew of workers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import fmean
from time import monotonic
from typing import Any

from brainyard.brains.simple import HeuristicBrain
from brainyard.brains.teams import Teams
from brainyard.core.protocols import Brain, Env
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps, join_steps, parts_of
from brainyard.distributed.pool import WorkerPool
from brainyard.distributed.rollout_worker import News, Notice, left_to_the_heuristic
from brainyard.envs.targets import rules_in
from brainyard.envs.wrappers import teams_in
from brainyard.play.players import heuristic_of

# So that limits and Ctrl-C are heeded while no worker answers.
_SECONDS_PER_WAIT = 0.25


class WorkerEnv:
    """`step` gives the agents of whichever workers are ready or, `in_step`, of all in a fixed order.

    `like` is a local one of the same target, with `scale` times fewer agents. A lost worker's episodes
    never end, and `losses` counts them.
    """

    is_remote = True

    def __init__(
        self, crew: WorkerPool, like: Env, scale: float, num_envs: int | None, *, in_step: bool
    ) -> None:
        self.crew, self.in_step, self.losses = crew, in_step, 0
        self.specs, self.rules = dict(like.specs), rules_in(like)
        counts = getattr(like, "agent_counts", {})
        self.agent_counts = {name: round(scale * counts.get(name, 1)) for name in self.specs}
        self.num_envs, self.discount = num_envs, getattr(like, "discount", None)
        self.reward_threshold = getattr(like, "reward_threshold", None)
        self._scripted = {name for name in self.specs if heuristic_of(like, name)}
        self._teams = teams_in(like)
        self.free: set[int] = set()  # workers that have joined, and have no request
        self._seed = 0
        self._parameters: dict[str, Parameter] = {}
        self._starts: dict[int, int] = defaultdict(int)  # by post, since the last reset
        self._begun: set[int] = set()  # those whose world belongs to the last reset
        self._informed: set[int] = set()  # those that have the parameters
        self._asking: dict[int, Mapping[str, Steps]] = {}
        self._statistics: dict[str, list[float]] = defaultdict(list)

    def reset(self, seed: int) -> Mapping[str, Steps]:
        self.begin(seed)
        return self.step({})

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        sizes = ({name: len(steps) for name, steps in each.items()} for each in self._asking.values())
        for post, part in zip(self._asking, parts_of(sizes), strict=True):
            own = {name: (actions[name].continuous[x], actions[name].discrete[x]) for name, x in part.items()}
            self.ask(post, "step", own)
        answers: dict[int, Mapping[str, Steps]] = {}
        deadline = monotonic() + _SECONDS_PER_WAIT
        while len(answers) < len(self.crew) if self.in_step else not answers and monotonic() < deadline:
            for post in self.free - answers.keys():
                self.ask(post, "step", {})
            answers.update(self.answers())
        self._asking = dict(sorted(answers.items()))
        parts = defaultdict(list)
        for batches in self._asking.values():
            for name, steps in batches.items():
                steps.rules = self.rules
                parts[name].append(steps)
        return {name: join_steps(each) for name, each in parts.items()}

    def heuristic(self, behavior: str) -> Brain | None:
        """It runs where the scene is, so here it only marks the rows that are for it."""
        spec = self.specs[behavior].actions
        return HeuristicBrain(partial(left_to_the_heuristic, spec)) if behavior in self._scripted else None

    def team_rosters(self) -> Teams:
        return self._teams

    def begin(self, seed: int) -> None:
        """Each worker resets at its next request. What it is doing now is dropped."""
        self._seed, self._asking = seed, {}
        self._begun.clear()
        self._starts.clear()

    def ask(self, post: int, method: str, *arguments: Any) -> None:
        notice = None
        if post not in self._begun:
            notice = Notice(derive_seed(self._seed, post, self._starts[post]), self._parameters)
            self._starts[post] += 1
        elif post not in self._informed:
            notice = Notice(None, self._parameters)
        self._begun.add(post)
        self._informed.add(post)
        self.free.remove(post)
        self.crew.ask(post, method, notice, *arguments)

    def answers(self, seconds: float = _SECONDS_PER_WAIT) -> Iterator[tuple[int, Any]]:
        for post, kind, value in self.crew.replies(seconds):
            if kind == "lost":
                self.losses += 1
                self._begun.discard(post)
                continue
            self.free.add(post)
            if kind == "answered":
                news, answer = value
                self.note(news)
                if post in self._begun:
                    yield post, answer

    def is_working(self, post: int) -> bool:
        return post in self._begun and post not in self.free

    def note(self, news: News | None) -> None:
        if news:
            self.specs |= news.specs
            for name, value in news.statistics.items():
                self._statistics[name].append(value)

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self._parameters = {**self._parameters, **values}
        self._informed.clear()

    def statistics(self) -> dict[str, float]:
        recorded, self._statistics = self._statistics, defaultdict(list)
        return {name: fmean(values) for name, values in recorded.items()}

    def close(self) -> None:
        self.crew.close()
