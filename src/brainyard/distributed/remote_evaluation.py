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
from brainyard.evaluation.episodes import LocalEvaluation
from brainyard.evaluation.requests import Played, Playing, Request

# A worker reports this often, so that a long evaluation does not look like a hang.
_SECONDS_PER_REPORT = 0.25


class EvalWorker:
    def __init__(self, factory: EnvFactory, max_steps: int, slot: int, _serial: int) -> None:
        self._env = factory.open(slot)
        self._evaluation = LocalEvaluation(self._env, max_steps)
        self._playing: Playing

    def begin(self, request: Request, parameters: Mapping[str, Parameter]) -> Played | None:
        self._env.set_parameters(parameters)
        self._playing = self._evaluation.playing(request)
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
        self._env.close()


class RemoteEvaluation:
    """Shares each request among workers. A lost one's successor plays the same episodes."""

    is_in_place = samples_actions = False
    wide_episodes: int | None = None

    def __init__(self, pool: WorkerPool) -> None:
        self.pool = pool
        self._parameters: dict[str, Parameter] = {}

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        self._parameters |= values

    def playing(self, request: Request) -> Playing:
        pool, losses, parts = self.pool, Counter[int](), _parts(request, len(self.pool))
        played: dict[int, Played] = {}
        while len(played) < len(parts):
            yield {}
            for slot in pool.free & parts.keys() - played.keys():
                pool.ask(slot, "begin", parts[slot], self._parameters)
            for slot, kind, answer in pool.replies(_SECONDS_PER_REPORT):
                if kind == "answered" and answer is None:
                    pool.ask(slot, "go_on")
                elif kind == "answered":
                    played[slot] = answer
                elif kind == "lost":
                    losses[slot] += 1
                    if losses[slot] == MAX_LOSSES_IN_A_ROW:  # the same episodes would lose the next one too
                        raise EnvError(
                            f"One evaluation lost its worker {losses[slot]} times. Use --workers 0 to see "
                            "the fault in this process."
                        )
        returns: dict[str, Returns] = {}
        for slot in sorted(played):
            returns |= {name: returns.get(name, NO_RETURNS) + x for name, x in played[slot].returns.items()}
        return Played(returns, sum(each.decisions for each in played.values()))


def _parts(request: Request, slots: int) -> dict[int, Request]:
    """Each worker's share. Among rivals it is whole sets of seats, so that all are played equally often."""
    seats = len(request.teams) if request.opponent else 1
    sets, rest = divmod(request.episodes, seats)
    episodes = [seats * each + rest * (slot == 0) for slot, each in enumerate(shares(sets, slots))]
    games = -(-request.games // sum(map(bool, episodes)))
    return {
        slot: replace(request, episodes=own, games=games, seed=derive_seed(request.seed, slot))
        for slot, own in enumerate(episodes)
        if own
    }
