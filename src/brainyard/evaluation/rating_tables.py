"""The ratings of a run's models, on one scale from its start to its end. They choose nothing."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from brainyard.core.errors import WRONG_SHAPE
from brainyard.core.scores import Returns
from brainyard.evaluation.arena import Arena, Asking
from brainyard.evaluation.candidates import Candidate
from brainyard.evaluation.ratings import Pairing, fit_ratings

_MAX_PAIRINGS = 400


class RatingTable:
    """One behaviour's games, and the ratings that fit them, with `anchor` at 0.

    A game's points are its return's place between the lowest and the highest that were seen, so a large win
    counts for more. Unless the game `is_zero_sum`, how hard an opponent is has nothing to do with how well it
    does itself, and is fitted apart.
    """

    def __init__(self, anchor: str, *, is_zero_sum: bool) -> None:
        self._anchor, self._is_zero_sum = anchor, is_zero_sum
        self._totals: dict[tuple[str, str], tuple[float, int]] = {}
        self._low, self._high = (-1.0, 1.0) if is_zero_sum else (math.inf, -math.inf)

    @property
    def is_anchored(self) -> bool:
        return self._is_zero_sum or any(player == self._anchor for player, _ in self._totals)

    def add(self, player: str, results: Mapping[str, Returns]) -> None:
        """Keep a player's results, by opponent, for every later rating."""
        self._totals |= self._taken(player, results)
        for key in [key for key in self._totals if key[0] != self._anchor][:-_MAX_PAIRINGS]:
            del self._totals[key]

    def rating(self, player: str, results: Mapping[str, Returns]) -> float:
        totals = self._totals | self._taken(player, results)
        if self._low == self._high:
            return 0.0
        span, prefix = self._high - self._low, "" if self._is_zero_sum else "against "
        pairings = [
            Pairing(first, prefix + second, (total - games * self._low) / span, games)
            for (first, second), (total, games) in totals.items()
            if first != prefix + second
        ]
        return fit_ratings(pairings, self._anchor)[player]

    def to_standing(self) -> dict[str, Any]:
        results = [[*key, *totals] for key, totals in self._totals.items()]
        return {"results": results, "range": [self._low, self._high]}

    def restore(self, standing: Mapping[str, Any]) -> None:
        """So that ratings keep their scale after a resume. Version 1 has a board game's points."""
        old = [(*key, 2 * points - games, games) for *key, points, games in standing.get("pairings", ())]
        stored = {(str(a), str(b)): (float(x), int(n)) for a, b, x, n in standing.get("results", old)}
        low, high = standing.get("range", (self._low, self._high))
        self._totals = stored | self._totals
        self._low, self._high = min(self._low, float(low)), max(self._high, float(high))

    def _taken(self, player: str, results: Mapping[str, Returns]) -> dict[tuple[str, str], tuple[float, int]]:
        for each in results.values():
            self._low = min(self._low, float(each.values.min()))
            self._high = max(self._high, float(each.values.max()))
        return {(player, name): (float(each.values.sum()), len(each)) for name, each in results.items()}


class Ratings:
    """A table for each behaviour of an arena with rivals. The first baseline is rated 0."""

    def __init__(self, arena: Arena, *, is_zero_sum: bool) -> None:
        self._arena, self._is_zero_sum = arena, is_zero_sum
        self._tables: dict[str, RatingTable] = {}

    def clear(self) -> None:
        self._tables.clear()

    def anchor(self, batches: int) -> Asking[None]:
        """The first baseline plays in the models' place, to show what a rating of 0 earns."""
        arena = self._arena
        if arena.has_rivals and not all(self._table(name).is_anchored for name in arena.behaviors):
            first, lineup = next(iter(arena.baselines.items()))
            for name, returns in (yield from arena.ask(lineup, lineup, batches * arena.episodes, 0)).items():
                if arena.plays_every_seat(name):  # the other side's returns then cancel most of the luck
                    returns += Returns.of(returns.values - returns.leads)
                self._table(name).add(first, {first: returns})

    def add(self, incumbent: Candidate) -> None:
        for name, table in self._tables.items():
            table.add(incumbent.name, incumbent.results_of(name))

    def of(self, candidate: Candidate, behavior: str) -> float:
        return self._table(behavior).rating(candidate.name, candidate.results_of(behavior))

    def standing(self, candidate: Candidate, behavior: str) -> dict[str, Any]:
        return {"elo": self.of(candidate, behavior), **self._table(behavior).to_standing()}

    def restore(self, behavior: str, standing: Mapping[str, Any]) -> None:
        with suppress(*WRONG_SHAPE):
            self._table(behavior).restore(standing)

    def _table(self, behavior: str) -> RatingTable:
        anchor = next(iter(self._arena.baselines))
        return self._tables.setdefault(behavior, RatingTable(anchor, is_zero_sum=self._is_zero_sum))
