"""Playing episodes of an environment to score a lineup, alone or against an opponent."""

import logging
from collections import defaultdict
from collections.abc import Generator, Mapping
from functools import partial
from itertools import count
from typing import Any

from brainyard.brains.teams import SplitBrain
from brainyard.core.protocols import Brain, Env
from brainyard.core.scores import NO_RETURNS, Returns
from brainyard.core.seeds import derive_seed
from brainyard.evaluation.requests import Played, Playing, Request
from brainyard.evaluation.rounds import Round
from brainyard.play.players import brain_of, random_brain
from brainyard.rollout.collector import Exchange, LocalCollector

log = logging.getLogger("brainyard")

_MAX_SEATS = 8


class EpisodeEvaluator:
    """Plays in rounds, each from a seeded reset. An episode is cut off after `max_steps`."""

    def __init__(self, env: Env, max_steps: int) -> None:
        self.env, self._max_steps = env, max_steps
        self._has_warned = False

    def playing(self, request: Request) -> Playing:
        returns: dict[str, Returns] = defaultdict(lambda: NO_RETURNS)
        decisions = 0
        for team, missing in _shares(request).items():
            seed = request.seed if team is None else derive_seed(request.seed, "team", team % 2**32)
            brains = self._brains(request, team, seed)
            most = {name: -(-episodes // request.games) for name, episodes in missing.items()}
            for number in count():
                played = Round(
                    self.env, team, request.teams, missing, most, own_seed := derive_seed(seed, number)
                )
                decisions += yield from self._play(played, brains, own_seed)
                found = played.returns()
                missing = {name: missing[name] - len(each) for name, each in found.items()}
                missing = {name: episodes for name, episodes in missing.items() if episodes}
                for name, each in found.items():
                    returns[name] += each
                if not missing:
                    break
        return Played(dict(returns), decisions)

    def _brains(self, request: Request, team: int | None, seed: int) -> dict[str, Brain]:
        env, brains = self.env, {}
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

    def _play(self, played: Round, brains: Mapping[str, Brain], seed: int) -> Generator[Exchange, Any, int]:
        newcomer, decisions = partial(random_brain, self.env, seed=seed), 0
        collector = LocalCollector(self.env, brains, seed, newcomer=newcomer, phase="evaluation")
        for _ in range(self._max_steps + 1):
            exchange = collector.exchange()
            for name, (steps, _actions) in exchange.items():
                played.add(name, steps)
                decisions += steps.n_decisions
            yield exchange
            if played.is_over:
                return decisions
        if played.cut_off() and not self._has_warned:
            self._has_warned = True
            log.warning(
                "An evaluation episode did not end within %s steps, and counts with its reward so far. "
                "Playing that long makes each evaluation slow. End episodes (in a scene, with end_episode or "
                "max_steps), or lower eval_max_steps.",
                f"{self._max_steps:,}",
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
