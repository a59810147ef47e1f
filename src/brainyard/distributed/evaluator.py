"""Evaluation by workers. Each gets the models, and plays its share of the episodes by itself."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic

from brainyard.core.errors import EnvError
from brainyard.core.samplers import Parameter
from brainyard.core.scores import NO_RETURNS, Returns
from brainyard.core.seeds import derive_seed
from brainyard.distributed.env_factory import EnvFactory, shares
from brainyard.distributed.pool import MAX_LOSSES_IN_A_ROW, WorkerPool
from brainyard.envs.targets import set_parameters
from brainyard.evaluation.episodes import EpisodeEvaluator
from brainyard.evaluation.requests import Played, Playing, Request

# A worker reports this often, so that a long evaluation does not look like a hang.
_SECONDS_PER_REPORT = 0.25


class EvalWorker:
    def __init__(self, recipe: EnvFactory, max_steps: int, post: int, _serial: int) -> None:
        self._evaluator = EpisodeEvaluator(recipe.open(post), max_steps)
        self._playing: Playing

    def begin(self, request: Request, parameters: Mapping[str, Parameter]) -> Played | None:
        set_parameters(self._evaluator.env, parameters)
        self._playing = self._evaluator.playing(request)
        return self.go_on()

    def go_on(self) -> Played | None:
        deadline = monotonic() + _SECONDS_PER_REPORT
        try:
            while monotonic() < deadline:
                next(self._playing)
        except StopIteration as finished:
            played: Played = finished.value
            return played
        return None

    def close(self) -> None:
        self._evaluator.env.close()


class RemoteEvaluator:
    """A lost worker's successor plays the same episodes, so the result does not depend on losses."""

    def __init__(self, crew: WorkerPool) -> None:
        self.crew = crew
        self._parameters: dict[str, Parameter] = {}
        self._free: set[int] = set()

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self._parameters |= values

    def playing(self, request: Request) -> Playing:
        crew, losses, parts = self.crew, Counter[int](), _parts(request, len(self.crew))
        played: dict[int, Played] = {}
        while len(played) < len(parts):
            yield {}
            for post in self._free & parts.keys() - played.keys():
                self._free.remove(post)
                crew.ask(post, "begin", parts[post], self._parameters)
            for post, kind, answer in crew.replies(_SECONDS_PER_REPORT):
                if kind == "answered" and answer is None:
                    crew.ask(post, "go_on")
                elif kind == "lost":
                    losses[post] += 1
                    if losses[post] == MAX_LOSSES_IN_A_ROW:  # the same episodes would lose the next one too
                        raise EnvError(
                            f"One evaluation lost its worker {losses[post]} times. Use --workers 0 to see "
                            "the fault in this process."
                        )
                else:
                    self._free.add(post)
                    played |= {post: answer} if kind == "answered" else {}
        returns: dict[str, Returns] = {}
        for post in sorted(played):
            returns |= {name: returns.get(name, NO_RETURNS) + x for name, x in played[post].returns.items()}
        return Played(returns, sum(each.decisions for each in played.values()))


def _parts(request: Request, posts: int) -> dict[int, Request]:
    """Among rivals a worker takes whole sets of seats, so that none is played more than another."""
    seats = len(request.teams) if request.opponent else 1
    sets, rest = divmod(request.episodes, seats)
    episodes = [seats * each + rest * (post == 0) for post, each in enumerate(shares(sets, posts))]
    games = -(-request.games // sum(map(bool, episodes)))
    return {
        post: replace(request, episodes=own, games=games, seed=derive_seed(request.seed, post))
        for post, own in enumerate(episodes)
        if own
    }
