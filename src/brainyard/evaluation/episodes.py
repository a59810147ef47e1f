"""Playing episodes of an environment to score a lineup, alone or against an opponent."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from itertools import count
from typing import Protocol

import numpy as np

from brainyard.brains.teams import SplitBrain
from brainyard.core.protocols import Brain
from brainyard.core.samplers import Parameter
from brainyard.core.scores import NO_RETURNS, Returns
from brainyard.core.seeds import derive_seed
from brainyard.core.system.log import log
from brainyard.envs.vec_env import VecEnv
from brainyard.evaluation.board_games import Match, playing_match
from brainyard.evaluation.requests import Played, Playing, Request
from brainyard.evaluation.rounds import Round
from brainyard.play.players import brain_of
from brainyard.rollout.collector import Exchange, LocalCollector

WIDE_EPISODES = 50
_MAX_SEATS = 8


class EpisodeWatcher(Protocol):
    """Is shown how the episodes of a request's first behaviour go."""

    def wrapped(self, env: VecEnv) -> VecEnv:
        """What is to be played in place of the environment, before any bot takes a seat."""

    def see(self, played: Round, behavior: str, exchange: Exchange) -> None: ...

    def end_round(self, played: Round, behavior: str, seed: int) -> None: ...

    def end_match(self, match: Match, seed: int) -> None: ...


class LocalEvaluation:
    """Plays in this process, in rounds that each begin with a seeded reset.

    An episode is cut off after `max_steps`. `wide_env` is the same game with `WIDE_EPISODES` arenas.
    """

    def __init__(
        self,
        env: VecEnv,
        max_steps: int,
        *,
        is_in_place: bool = False,
        wide_env: VecEnv | None = None,
        watcher: EpisodeWatcher | None = None,
    ) -> None:
        self._env, self._wide_env, self.max_steps, self._watcher = env, wide_env, max_steps, watcher
        self.is_in_place, self.samples_actions = is_in_place, env.capabilities.samples_actions
        self.wide_episodes = WIDE_EPISODES if wide_env else None
        self._has_warned = False

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        for env in filter(None, (self._env, self._wide_env)):
            env.set_parameters(values)

    def playing(self, request: Request) -> Playing:
        if self._env.capabilities.is_contest:
            return self._playing_board_games(request)
        return self._playing_rounds(
            (request.episodes >= WIDE_EPISODES and self._wide_env) or self._env, request
        )

    def _playing_board_games(self, request: Request) -> Playing:
        rules = self._env.capabilities.rules
        assert rules and request.opponent
        ours, theirs = (
            brain_of(lineup[rules.name], self._env, rules.name, derive_seed(request.seed, "side", side))
            for side, lineup in enumerate((request.lineup, request.opponent))
        )
        match = yield from playing_match(rules, (ours, theirs), request.episodes, request.seed)
        if self._watcher:
            self._watcher.end_match(match, request.seed)
        pairs = np.arange(request.episodes) // 2  # two games share each opening
        returns = Returns.of(match.outcomes, pairs, match.points - 0.5)
        return Played({rules.name: returns}, sum(map(len, match.moves)))

    def _playing_rounds(self, env: VecEnv, request: Request) -> Playing:
        returns: dict[str, Returns] = defaultdict(lambda: NO_RETURNS)
        decisions = 0
        for team, missing in _shares(request).items():
            seed = request.seed if team is None else derive_seed(request.seed, "team", team % 2**32)
            brains = _brains(env, request, team, seed)
            most = {name: -(-episodes // request.games) for name, episodes in missing.items()}
            for number in count():
                played = Round(env, team, request.teams, missing, most, own_seed := derive_seed(seed, number))
                decisions += yield from self._play(env, played, brains, own_seed, request.behaviors)
                if self._watcher:
                    self._watcher.end_round(played, request.behaviors[0], own_seed)
                found = played.returns()
                missing = {name: missing[name] - len(each) for name, each in found.items()}
                missing = {name: episodes for name, episodes in missing.items() if episodes}
                for name, each in found.items():
                    returns[name] += each
                if not missing:
                    break
        return Played(dict(returns), decisions)

    def _play(
        self, env: VecEnv, played: Round, brains: Mapping[str, Brain], seed: int, behaviors: tuple[str, ...]
    ) -> Generator[Exchange, object, int]:
        collector, decisions = LocalCollector(env, brains, seed, phase="evaluation"), 0
        for _ in range(self.max_steps + 1):
            exchange = collector.exchange()
            for name, (steps, _actions) in exchange.items():
                played.add(name, steps)
                decisions += steps.n_decisions
            if self._watcher:
                self._watcher.see(played, behaviors[0], exchange)
            yield exchange
            if played.is_over:
                return decisions
        if played.cut_off() and not self._has_warned:
            self._has_warned = True
            log.warning(
                "An evaluation episode did not end within %s steps, and counts with its reward so far. "
                "Playing that long makes each evaluation slow. End episodes (in a scene, with end_episode or "
                "max_steps), or lower eval_max_steps.",
                f"{self.max_steps:,}",
            )
        return decisions


def _shares(request: Request) -> dict[int | None, dict[str, int]]:
    """How many episodes each behaviour plays on each team. The seed picks who gets an odd one."""
    if request.opponent is None:
        return {None: dict.fromkeys(request.behaviors, request.episodes)}
    shares: dict[int | None, dict[str, int]] = defaultdict(dict)
    for name in request.behaviors:
        seats = [team for team, names in request.teams.items() if name in names]
        first = request.seed % max(1, len(seats))
        seats = (seats[first:] + seats[:first])[: min(_MAX_SEATS, request.episodes)]
        for place, team in enumerate(seats):
            shares[team][name] = (request.episodes + len(seats) - 1 - place) // len(seats)
    return shares


def _brains(env: VecEnv, request: Request, team: int | None, seed: int) -> dict[str, Brain]:
    brains = {}
    for name in env.specs:
        seats = {number for number, names in request.teams.items() if name in names}
        own = other = None
        if name in request.lineup and (team is None or team in seats):
            own = brain_of(request.lineup[name], env, name, seed)
        if request.opponent and name in request.opponent and seats - {team}:
            other = brain_of(request.opponent[name], env, name, derive_seed(seed, "opponent"))
        if own and other and team is not None:
            own = SplitBrain(env.specs[name].actions, {team: own}, other)
        if brain := own or other:
            brains[name] = brain
    return brains
