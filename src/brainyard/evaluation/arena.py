"""Where candidates meet their opponents. It plays nothing itself: it yields requests, and is sent results."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from brainyard.brains.teams import Teams
from brainyard.core.scores import Returns
from brainyard.core.seeds import derive_seed
from brainyard.evaluation.candidates import Candidate, Estimate, Snapshot
from brainyard.evaluation.requests import Played, Request
from brainyard.play.players import Lineup

Result = TypeVar("Result")
Asking = Generator[Request, Played, Result]

# The opponent's name where there is none.
ALONE = ""


@dataclass(frozen=True)
class Panel:
    """Opponents by name. Each counts the same however often it was met, or `by_worst`, only the hardest."""

    opponents: Mapping[str, Lineup | None]
    by_worst: bool = False

    def has_met(self, candidate: Candidate, behavior: str) -> bool:
        return (
            behavior in candidate.snapshots and candidate.results_of(behavior).keys() >= self.opponents.keys()
        )

    def estimate(self, candidate: Candidate, behavior: str) -> Estimate:
        estimates = [Estimate.of(candidate.results[name][behavior]) for name in self.opponents]
        if self.by_worst:
            return min(estimates)
        mean, variance = fmean(each.mean for each in estimates), fmean(each.variance for each in estimates)
        return Estimate(mean, variance, len(estimates) ** 2 / sum(1 / each.episodes for each in estimates))


class Arena:
    """Asks for candidates' episodes, in batches of `episodes` against one opponent, and counts their cost.

    `behaviors` are those that can be scored. With several `teams`, `baselines` are the fixed opponents. The
    `latest` models fill in for any that a candidate lacks.
    """

    def __init__(self, episodes: int) -> None:
        self.episodes = episodes
        self.behaviors: tuple[str, ...] = ()
        self.teams: Teams = {}
        self.baselines: Mapping[str, Lineup] = {}
        self.latest: dict[str, Snapshot] = {}
        self.decisions = 0  # spent so far
        self._costs: dict[str, float] = {}  # of a batch against each opponent, as last seen
        self._seed = self._draws = 0

    @property
    def has_rivals(self) -> bool:
        return len(self.teams) > 1

    @property
    def scoring_opponent(self) -> str:
        return [ALONE, *self.baselines][-1]

    @property
    def scoring(self) -> Panel:
        """What a model's score is earned against."""
        return Panel({self.scoring_opponent: self.baselines.get(self.scoring_opponent)})

    def plays_every_seat(self, behavior: str) -> bool:
        return all(behavior in names for names in self.teams.values())

    def comparable(self, panel: Panel, *candidates: Candidate) -> list[str]:
        """The behaviours in which all of them have met the whole panel."""
        return [name for name in self.behaviors if all(panel.has_met(each, name) for each in candidates)]

    def cost(self, panel: Panel) -> float:
        """The cost of one candidate's batch against every opponent, in decisions."""
        usual = fmean(self._costs.values()) if self._costs else 1.0
        return max(1.0, sum(self._costs.get(name, usual) for name in panel.opponents))

    def begin(self, seed: int) -> None:
        self._seed, self._draws = seed, 0

    def ask(
        self, lineup: Lineup, opponent: Lineup | None, episodes: int, seed: int, games: int = 1
    ) -> Asking[Mapping[str, Returns]]:
        played = yield Request(lineup, self.behaviors, episodes, seed, games, opponent, self.teams)
        self.decisions += played.decisions
        return played.returns

    def score(self, candidate: Candidate, episodes: int, games: int = 1) -> Asking[Mapping[str, Returns]]:
        """Fresh episodes, which are not added to the candidate's evidence."""
        opponent = self.baselines.get(self.scoring_opponent)
        return (yield from self.ask(self._lineup(candidate), opponent, episodes, self._fresh_seed(), games))

    def play(
        self, candidates: Iterable[Candidate], panel: Panel, batches: int = 1
    ) -> Asking[list[Candidate]]:
        """The same fresh episodes for each. Gives copies of them that have only those."""
        seeds, fresh = {name: self._fresh_seed() for name in panel.opponents}, []
        for each in candidates:
            fresh.append(Candidate(each.snapshots))
            for name, opponent in panel.opponents.items():
                before = self.decisions
                returns = yield from self.ask(
                    self._lineup(each), opponent, batches * self.episodes, seeds[name]
                )
                self._costs[name] = (self.decisions - before) / batches
                each.add(name, returns)
                fresh[-1].add(name, returns)
        return fresh

    def screen(self, candidates: Iterable[Candidate | None], panel: Panel, batches: int = 1) -> Asking[None]:
        """Each plays the opponents that it has not met yet."""
        present = list(dict.fromkeys(filter(None, candidates)))
        for name, opponent in panel.opponents.items():
            one = Panel({name: opponent})
            lacking = [
                x for x in present if (x.snapshots.keys() & self.behaviors) - {*self.comparable(one, x)}
            ]
            yield from self.play(lacking, one, batches)

    def _fresh_seed(self) -> int:
        self._draws += 1
        return derive_seed(self._seed, self._draws)

    def _lineup(self, candidate: Candidate) -> Lineup:
        return {name: each.model for name, each in (self.latest | candidate.snapshots).items()}
