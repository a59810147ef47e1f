"""Keeping the episodes of an evaluation as it is played."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from brainyard.brains.teams import Role
from brainyard.core.protocols import Brain
from brainyard.core.statistics import with_unnamed_part
from brainyard.core.steps import Actions
from brainyard.envs.vec_env import Batches, Statistics, VecEnv
from brainyard.envs.wrappers import EnvWrapper
from brainyard.evaluation.board_games import Match
from brainyard.evaluation.rounds import Round
from brainyard.inspection.findings import Sightings
from brainyard.inspection.traces import Tape, Trace, Tracer
from brainyard.rollout.collector import Exchange

LISTED = 200  # the worst episodes, which a page lists and can open
MAX_TRACE_BYTES, _MAX_KEPT_BYTES = 2**29, 2**26
_CUT_OFF = "cut off"


@dataclass(eq=False)
class KeptEpisode:
    """`row` is what is listed. The rest lets it be opened, and is kept for the worst only."""

    row: dict[str, Any]
    trace: Trace | None = None
    tape: Tape | None = None
    n_bytes: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.n_bytes = self.trace.n_bytes if self.trace else 0


class _Taping(EnvWrapper):
    """Notes every answer since the last reset, those of bots too."""

    def __init__(self, inner: VecEnv) -> None:
        super().__init__(inner)
        self.tape = Tape(0, [])

    def bot_brains(self) -> Mapping[Role, Brain]:
        return self.inner.bot_brains()

    def reset(self, seed: int) -> Batches:
        self.tape = Tape(seed, [])
        return self.inner.reset(seed)

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        self.tape.answers.append(
            {name: Actions(x.continuous.copy(), x.discrete.copy()) for name, x in actions.items()}
        )
        return self.inner.step(actions)


class EpisodeKeeper:
    """An `EpisodeWatcher` that lists each episode of the behaviour that is scored.

    `labels` are added to the rows of the episodes that follow.
    """

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self.worst: list[KeptEpisode] = []
        self.labels: dict[str, object] = {}
        self.sightings = Sightings()
        self._taping: _Taping | None = None
        self._tracer, self._statistics = Tracer(MAX_TRACE_BYTES), dict[int, Statistics]()

    def wrapped(self, env: VecEnv) -> VecEnv:
        self._env = env
        self._taping = None if env.capabilities.is_in_engine else _Taping(env)
        return self._taping or env

    def see(self, played: Round, behavior: str, exchange: Exchange) -> None:
        if behavior in exchange:
            for agent in self._tracer.add(*exchange[behavior], played.scored(behavior)):
                self._statistics[agent] = self._env.episode_statistics(behavior, agent)

    def end_round(self, played: Round, behavior: str, seed: int) -> None:
        env, tracer, kept = self._env, self._tracer, []
        for agent, total in played.counted(behavior).items():
            own = (
                self._statistics[agent]
                if agent in self._statistics
                else env.episode_statistics(behavior, agent)
            )
            row = self._listed(
                seed=env.seed_of(agent, seed) if env.capabilities.can_reseed else None,
                agent=agent,
                total=total,
                length=tracer.lengths[agent],
                ending=tracer.endings.get(agent, _CUT_OFF),
                statistics=with_unnamed_part(own, total),
            )
            if (trace := tracer.trace_of(agent)) and not env.capabilities.rules:
                self.sightings.add(env.specs[behavior], trace.steps.rows(trace.decisions), total)
            kept.append(KeptEpisode(row, trace, self._taping.tape if self._taping else None))
        self._keep(kept)
        self._tracer, self._statistics = Tracer(MAX_TRACE_BYTES), {}

    def end_match(self, match: Match, seed: int) -> None:
        kept = []
        for game, total in enumerate(match.outcomes.tolist()):
            ending = {1: "won", 0: "lost"}.get(match.points[game], "drawn")
            seats = np.flatnonzero(match.seats[game]).tolist()
            row = self._listed(
                seed=seed,
                agent=seats[0],
                total=total,
                length=len(match.moves[game]),
                ending=ending,
                statistics={},
            )
            row |= {"seats": seats, "moves": match.moves[game]}
            kept.append(KeptEpisode(row))
        self._keep(kept)

    def _listed(
        self, *, seed: int | None, agent: int, total: float, length: int, ending: str, statistics: Statistics
    ) -> dict[str, Any]:
        row = {"episode": len(self.rows), "seed": seed, "agent": agent, "return": total, "length": length}
        self.rows.append(row | {"ending": ending, "statistics": statistics, **self.labels})
        return self.rows[-1]

    def _keep(self, episodes: list[KeptEpisode]) -> None:
        self.worst, room = (
            sorted([*self.worst, *episodes], key=lambda each: each.row["return"])[:LISTED],
            _MAX_KEPT_BYTES,
        )
        for each in self.worst:
            if room <= 0:
                each.trace = None
            room -= each.n_bytes
