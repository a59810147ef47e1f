"""Playing episodes to score a brain."""

import logging
import os
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import EnvError, InputError
from brainyard.core.protocols import Brain, Env
from brainyard.core.samplers import Parameter
from brainyard.core.scores import Score
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Steps
from brainyard.envs.targets import Target, is_contest, is_instance, rules_in, set_parameters
from brainyard.runs.selection import Returns
from brainyard.training.casting import Player, cast, random_brain
from brainyard.training.collector import LocalCollector
from brainyard.training.league import League
from brainyard.training.opening import open_for_play, setup_of

log = logging.getLogger("brainyard")


class _Round:
    """The first episode of each of the first `wanted` agents to appear.

    Which episodes count is settled before they are played. Counting those that finish first would
    favour short ones.
    """

    def __init__(self, wanted: int, seed: int) -> None:
        self._wanted, self._rng = wanted, np.random.default_rng(seed)
        self._tracker = EpisodeTracker()
        self.returns: dict[int, float | None] = {}  # by agent id; None while its episode lasts
        self.n_open = 0

    def add(self, steps: Steps) -> None:
        if room := self._wanted - len(self.returns):
            new = [agent for agent in dict.fromkeys(steps.agent_ids.tolist()) if agent not in self.returns]
            if len(new) > room:  # neighbours often share an arena and a fate, so take one from each stretch
                new = [int(self._rng.choice(stretch)) for stretch in np.array_split(new, room)]
            self.n_open += len(new)
            self.returns.update(dict.fromkeys(new))
        self._tracker.add(steps)
        if steps.n_decisions < len(steps):
            self._close(*self._tracker.take_finished().played()[:2])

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
    """Plays in rounds, each from a seeded reset, so that two brains can meet the same episodes.

    `wide` plays more episodes at once, for the tests that need many.
    """

    env: Env
    episodes: int
    max_steps: int
    on_step: Callable[[], None] = lambda: None
    wide: "Evaluator | None" = None
    _has_warned: bool = field(default=False, init=False)

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        set_parameters(self.env, values)
        if self.wide:
            self.wide.set_parameters(values)

    def play(self, brains: Mapping[str, Brain], seed: int) -> dict[str, Returns]:
        """The returns of `episodes` episodes, for each behaviour that appears."""
        playing = self.playing(brains, seed)
        try:
            while True:
                next(playing)
                self.on_step()
        except StopIteration as finished:
            returns: dict[str, Returns] = finished.value
            return returns

    def playing(self, brains: Mapping[str, Brain], seed: int) -> Generator[None, None, dict[str, Returns]]:
        """`play`, pausing before each step."""
        returns: dict[str, list[Any]] = {behavior: [] for behavior in brains}
        missing = dict.fromkeys(brains, self.episodes)
        for number in count():
            rounds = yield from self._play_round(brains, missing, derive_seed(seed, number))
            for behavior, played in rounds.items():
                returns[behavior] += played.returns.values()
                missing[behavior] -= len(played.returns)
                if not missing[behavior] or not played.returns:
                    del missing[behavior]
            if not missing:
                break
        return {behavior: np.array(values) for behavior, values in returns.items() if values}

    def _play_round(
        self, brains: Mapping[str, Brain], wanted: Mapping[str, int], seed: int
    ) -> Generator[None, None, dict[str, _Round]]:
        rounds = {behavior: _Round(number, seed) for behavior, number in wanted.items()}
        collector = LocalCollector(
            self.env, brains, seed, newcomer=partial(random_brain, self.env, seed=seed), phase="evaluation"
        )
        for _ in range(self.max_steps + 1):
            yield
            for behavior, (steps, _actions) in collector.exchange().items():
                if behavior in rounds:
                    rounds[behavior].add(steps)
            if all(each.returns and not each.n_open for each in rounds.values()):
                return rounds
        if not self._has_warned and any(each.n_open for each in rounds.values()):
            self._has_warned = True
            log.warning(
                "An evaluation episode did not end within %s steps, and counts with its reward so far. "
                "Playing that long makes each evaluation slow. End episodes (in a scene, with end_episode or "
                "max_steps), or lower eval_max_steps.",
                f"{self.max_steps:,}",
            )
        for each in rounds.values():
            each.cut_off()
        return rounds


def evaluate(
    model: Player,
    target: Target | os.PathLike[str],
    *,
    episodes: int = 100,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
) -> Score:
    """Score a model, or "random" or "heuristic", on fresh episodes of a target.

    In a board game of several players, the score is the mean outcome against the last of the baselines.
    """
    if not isinstance(episodes, int) or not 1 <= episodes <= 1_000_000:
        raise InputError(f"episodes must be a whole number from 1 to 1,000,000, not {episodes!r}.")
    setup = setup_of(target, seed, env_args)
    env = open_for_play(setup, episodes=episodes)
    with nullcontext() if is_instance(target) else closing(env):
        behavior, brains = cast(model, env, seed)
        evaluator: Evaluator | League = Evaluator(env, episodes, setup.eval_max_steps)
        if (rules := rules_in(env)) and is_contest(env):
            evaluator = League(rules, setup.baselines, episodes)
            log.warning(
                "The score is the mean outcome against %s. `brainyard arena` takes any opponent.",
                evaluator.baselines[-1],
            )
        returns = evaluator.play(brains, derive_seed(seed, "eval command"))
    if behavior not in returns:
        raise EnvError(f"No agent of behaviour '{behavior}' appeared within {setup.eval_max_steps:,} steps.")
    return Score.of(returns[behavior])
