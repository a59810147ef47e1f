"""Finding out who plays against whom, from their rewards."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.teams import Teams, teams_from, teams_of
from brainyard.core.errors import EnvError
from brainyard.core.seeds import derive_seed
from brainyard.envs.vec_env import VecEnv
from brainyard.rollout.collector import Exchange, LocalCollector

# The exchanges of each try. A longer one follows only while some agent has seen too few rewards.
_LENGTHS = (32, 96, 384, 1024)
_MAX_DECISIONS, _ENOUGH_REWARDS, _MAX_SEATS = 30_000, 60, 512
_WATCHED = [2**power for power in range(6, 16)]  # the exchanges of training after which to look
_MAX_SILENCE = 4  # a scene's exchanges in which nobody asks, each of which is a thousand of its steps
_FALSE_ALARMS = 1e-3
# Correlations of two agents' rewards.
_OPPOSED, _ALLIED = -0.2, 0.5
# Rewards that cancel exactly this often are no accident, among a few agents or if each is of another size.
_FEW_SEATS, _EXACT_EVENTS = 4, 5
_LEAST_SHARE_OPPOSED = 0.5  # of the seats; fewer are chance

Seat = tuple[str, int]
Moment = tuple[int, ...]
Pairs = NDArray[np.bool_]  # a square table


@dataclass(frozen=True)
class FoundTeams:
    """The teams, and each behaviour's team numbers by seat, unless its steps bring their own."""

    teams: Teams
    by_seat: Mapping[str, Sequence[int]] = field(default_factory=dict)


def may_have_undeclared_teams(env: VecEnv) -> bool:
    return len(env.teams()) < 2 and not _is_plainly_solo(env)


def find_teams(env: VecEnv) -> FoundTeams | None:
    """The teams of an environment that declares none, if it has rivals. It is left in need of a reset."""
    if not may_have_undeclared_teams(env):
        return None
    try:
        return _Probe(env).teams()
    except EnvError:  # whoever plays it next will meet that too, and say more
        return None
    finally:
        env.statistics()  # those of random play belong in no record


class RewardWatch:
    """Notices behaviours whose training rewards are opposed, for games that cannot be tried beforehand."""

    def __init__(self) -> None:
        self._totals: dict[str, dict[Moment, float]] = {}
        self._exchanges = 0

    def sides_after(self, exchange: Exchange) -> dict[str, int] | None:
        """Each behaviour's team, if they have now proved to be rivals."""
        self._exchanges += 1
        if self._exchanges > _WATCHED[-1]:
            return None
        for name, (steps, _) in exchange.items():
            self._totals.setdefault(name, {})[self._exchanges,] = float(steps.total_rewards.sum())
        if self._exchanges not in _WATCHED:
            return None
        rewards = _table(list(self._totals.values()))
        sides = _sides(*_relations(rewards - rewards.mean(axis=0)))
        return dict(zip(self._totals, sides, strict=True)) if any(sides) else None


def _is_plainly_solo(env: VecEnv) -> bool:
    """One behaviour, with one agent in each copy of the world, or with ids that tell no seats apart."""
    agents = sum(env.agent_counts.values())
    return len(env.specs) < 2 and (env.capabilities.may_add_behaviors or agents == env.num_envs)


class _Probe:
    """Random play that looks for teams. It plays everything twice, and compares agents by the difference.

    What depends only on the time, such as a reward at each time limit, then drops out.
    """

    def __init__(self, env: VecEnv) -> None:
        self._env, self._decisions = env, 0
        self._declared: set[tuple[str, int]] = set()
        self._differences: dict[Seat, dict[Moment, float]] = defaultdict(lambda: defaultdict(float))

    def teams(self) -> FoundTeams | None:
        for length in _LENGTHS:
            for sign in (1, -1):
                self._play(length, sign)
            if len(declared := teams_from(self._declared)) > 1:
                return FoundTeams(declared)
            if len(seats := sorted(self._differences)) < 2:
                return None
            names, by_behavior = self._by_behavior()
            if len(set(sides := _sides(*_relations(by_behavior)))) > 1:
                return _found(dict(zip(((name, 0) for name in names), sides, strict=True)))
            is_by_seat = len(seats) <= _MAX_SEATS and not self._env.capabilities.may_add_behaviors
            rewards = _table([self._differences[seat] for seat in seats]) if is_by_seat else by_behavior
            opposed, allied = _relations(rewards)
            is_known = (opposed | allied).any(axis=0) | (_independent_events(rewards) >= _ENOUGH_REWARDS)
            if is_known.all() or self._decisions > _MAX_DECISIONS:
                break
        if not is_by_seat or max(seat for _, seat in seats) >= 2**16:
            return None
        if self._env.capabilities.takes_turns and not (opposed | allied).any():
            opposed = ~np.eye(len(seats), dtype=bool)
        if opposed.any(axis=0).mean() < _LEAST_SHARE_OPPOSED:
            return None
        return _found(dict(zip(seats, _sides(opposed, allied), strict=True)))

    def _play(self, length: int, sign: int) -> None:
        env, seed = self._env, derive_seed(length, sign + 1)
        collector = LocalCollector(env, {}, seed, phase="random")
        asked_at = 0
        for time in range(length):
            if time - asked_at > _MAX_SILENCE and env.capabilities.skips_idle_steps:
                raise EnvError("No agent asks for a decision.")
            for name, (steps, _) in collector.exchange().items():
                asked_at = time
                self._decisions += steps.n_decisions
                self._declared.update((name, team) for team in set(teams_of(steps).tolist()))
                copies, seats = (each.tolist() for each in env.locate(steps.agent_ids))
                for copy, seat, reward in zip(copies, seats, steps.total_rewards.tolist(), strict=True):
                    own = self._differences[name, seat]
                    if reward:
                        own[length, copy, time] += sign * reward

    def _by_behavior(self) -> tuple[list[str], NDArray[np.float64]]:
        totals: dict[str, dict[Moment, float]] = {}
        for (name, _), own in self._differences.items():
            total = totals.setdefault(name, defaultdict(float))
            for moment, reward in own.items():
                total[moment] += reward
        return list(totals), _table(list(totals.values()))


def _table(columns: Sequence[Mapping[Moment, float]]) -> NDArray[np.float64]:
    """A row for each moment at which anyone was paid, in order."""
    rows = {moment: row for row, moment in enumerate(sorted({key for own in columns for key in own}))}
    table = np.zeros((len(rows), len(columns)))
    for column, own in enumerate(columns):
        table[[rows[moment] for moment in own], column] = list(own.values())
    return table.round(9)


def _relations(rewards: NDArray[np.float64]) -> tuple[Pairs, Pairs]:
    """Which pairs of columns are opposed, and which allied, beyond what chance would give."""
    count, products, squares = rewards.shape[1], rewards.T @ rewards, rewards**2
    sizes = np.sqrt(np.diag(products))
    correlation = products / np.maximum(np.outer(sizes, sizes), 1e-300)
    # Between strangers each product is as likely negative as positive, whatever the rewards look like.
    z = products / np.sqrt(np.maximum(squares.T @ squares, 1e-300))
    persistence = _persistence(rewards)
    z /= np.sqrt(_repeats(np.outer(persistence, persistence)))
    is_sure = np.abs(z) > -NormalDist().inv_cdf(_FALSE_ALARMS / count**2)
    events = np.array([len(np.unique(np.abs(own[own != 0]))) for own in rewards.T])
    if count <= _FEW_SEATS:
        events = np.maximum(events, _independent_events(rewards))
    is_sure |= (np.abs(correlation) > 1 - 1e-9) & (events >= _EXACT_EVENTS)
    is_sure &= ~np.eye(count, dtype=bool)
    return is_sure & (correlation < _OPPOSED), is_sure & (correlation > _ALLIED)


def _persistence(rewards: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each column, how much a reward says about the next: their correlation."""
    paid = (own[own != 0] for own in rewards.T)
    return np.array([own[1:] @ own[:-1] / (own @ own) if len(own) else 0.0 for own in paid])


def _repeats(persistence: NDArray[np.float64]) -> NDArray[np.float64]:
    """How many rewards in a row are worth one independent reward, as when a distance is paid at each step."""
    return np.maximum(1, (1 + persistence) / (1 - persistence))


def _independent_events(rewards: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.count_nonzero(rewards, axis=0) / _repeats(_persistence(rewards) ** 2))


def _sides(opposed: Pairs, allied: Pairs) -> list[int]:
    """Allies share a team. Each takes the lowest number that none of its opponents has."""
    sides: dict[int, int] = {}
    for first in range(len(opposed)):
        if first not in sides:
            allies = [first, *(each for each in np.flatnonzero(allied[first]).tolist() if each not in sides)]
            taken = {sides.get(each) for each in np.flatnonzero(opposed[allies].any(axis=0)).tolist()}
            sides |= dict.fromkeys(allies, min(set(range(len(taken) + 1)) - taken))
    return [sides[each] for each in range(len(opposed))]


def _found(sides: Mapping[Seat, int]) -> FoundTeams:
    by_seat: dict[str, list[int]] = {}
    for (name, seat), side in sorted(sides.items()):
        own = by_seat.setdefault(name, [])
        own += [side] * (seat + 1 - len(own))
    return FoundTeams(teams_from((name, side) for (name, _), side in sides.items()), by_seat)
