"""Measuring a model's difficulty levels.

One number, the weakness, sets all of a level's handicaps. It goes from 0 towards 1, and is found for each
level by bisection over real games.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count, pairwise

import numpy as np
import onnx

from brainyard.brains.levels import LEVELS_KEY, NAMED_LEVELS, Handicap, Levels
from brainyard.brains.model import Model
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.config.players import RANDOM
from brainyard.core.errors import InputError
from brainyard.core.scores import NO_RETURNS, Returns, Score
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps
from brainyard.core.system.log import log
from brainyard.evaluation.api import Matchup
from brainyard.export.network import Network
from brainyard.play.players import BrainSource
from brainyard.runs.stamping import with_entry

# The share of the points that a level should take from the one below, and the lowest from random play.
STEP, STEP_RANGE, _ABOVE_RANDOM = 0.8, (0.7, 0.9), 0.65
_CLEARLY_BETTER = 0.55
# Without rivals: how much of the way from random play's score to the model's own the lowest level gets.
_LOWEST_SHARE = 0.2
_WEAKEST, _MAX_DELAY = 0.97, 12.0
_LEAST_LOOKS = 5  # in an episode of the usual length
_EPISODES_WATCHED = 20
_PROBES, _BATCHES, _BALANCINGS, _ROWS = 8, 3, 3, 11
_NEAR = 0.02
_HANDS_PER_GAME = 25  # one hand of cards is mostly luck, and is quickly played
_LEVELS = 0.0, *NAMED_LEVELS.values()

Trial = Callable[[float], Returns]  # a fresh batch at a weakness, whose values fall as that rises


def with_levels(model: bytes, levels: Levels) -> bytes:
    return with_entry(onnx.load_model_from_string(model), LEVELS_KEY, levels.to_json())


def measure_levels(model: Model, matchup: Matchup, games: int, seed: int) -> Levels:
    """The model's ladder. A search model gets a second, for its bare policy."""
    if (rules := matchup.env.capabilities.rules) and rules.has_secrets:
        games *= _HANDS_PER_GAME
    logits, is_greedy = Network(model.data, model.source).logits()
    blank = Levels((), (), tuple(logits), is_greedy)
    seeds = (derive_seed(seed, "levels", number) for number in count())
    policy = _Ladder(model, matchup, blank, games, seeds).scaled()
    if not model.search:
        handicaps, measured = policy.measure()
        return replace(blank, policy=handicaps, measured=measured)
    search, measured = replace(policy, simulations=int(model.search.settings["simulations"])).measure()
    try:
        handicaps, bare = policy.measure()
    except _TooWeakError:  # only its search beats random play
        handicaps, bare = tuple(each._replace(simulations=0) for each in search), {}
    return replace(blank, policy=handicaps, search=search, measured={**measured, "bare_policy": bare})


class _TooWeakError(InputError):
    def __init__(self, source: str, found: str) -> None:
        super().__init__(
            f"{source} is not clearly better than random play ({found}), so there is no room for levels "
            "below it. Train it for longer."
        )


@dataclass(frozen=True)
class _Ladder:
    """Measures one ladder. `spread` is the usual deviation of the model's logits."""

    model: Model
    matchup: Matchup
    blank: Levels
    games: int
    seeds: Iterator[int]
    spread: float = 1.0
    max_delay: float = 0.0
    simulations: int = 0

    def measure(self) -> tuple[tuple[Handicap, ...], dict[str, object]]:
        """The handicaps of evenly spaced levels, and how the named ones do on fresh games."""
        # Where luck or the stakes decide single games, no level could take most of them from the next.
        rules = self.matchup.env.capabilities.rules
        is_lucky = rules is not None and (rules.has_luck or rules.has_points)
        meets_itself = self.matchup.lead in (self.matchup.opponent or ()) and not is_lucky
        weaknesses = self._by_arena() if meets_itself else self._by_score()
        named = dict(zip(NAMED_LEVELS, weaknesses[1:], strict=True))
        rows: dict[str, object] = {}
        for (below, theirs), (name, ours) in pairwise([(RANDOM, None), *named.items()]):
            assert ours is not None
            row: dict[str, object] = self._handicap(ours)._asdict()
            if meets_itself:
                played = self._points(ours, theirs) + self._points(ours, theirs)
                row |= {"against": below, "points": asdict(Score.of(played))}
            else:
                row["score"] = asdict(Score.of(self._returns(ours)))
            rows[name] = row
        if not meets_itself:
            rows[RANDOM] = {"score": asdict(Score.of(self._returns(None)))}
        ladder = tuple(map(self._handicap, np.interp(np.linspace(0, 1, _ROWS), _LEVELS, weaknesses)))
        return ladder, {"by": "arena" if meets_itself else "score", "levels": rows}

    def scaled(self) -> "_Ladder":
        """The same, with handicaps that suit how the model plays at full strength."""
        watcher = _Watcher(self._brain(Handicap(delay=1e-9), deterministic=True))
        self.matchup.play(_EPISODES_WATCHED, next(self.seeds), watcher)
        capabilities, length = self.matchup.env.capabilities, watcher.decisions / max(1, watcher.endings)
        # Where play waits for each move, nobody is slow to react.
        is_live = not (capabilities.rules or capabilities.takes_turns)
        max_delay = is_live * min(_MAX_DELAY, length / _LEAST_LOOKS)
        return replace(self, spread=float(np.mean(watcher.deviations or [0.0])), max_delay=max_delay)

    def _by_arena(self) -> list[float]:
        if (full := self._points(0.0, None)).mean - full.margin <= _CLEARLY_BETTER:
            raise _TooWeakError(self.model.source, f"it takes {full.mean:.0%} of the points")
        least = min(_ABOVE_RANDOM, (0.5 + full.mean) / 2)
        lowest, _ = self._solve("the lowest", partial(self._points, theirs=None), least, 0.0, _WEAKEST)
        conceded = 1 - STEP
        for _ in range(_BALANCINGS):
            medium, first = self._solve("medium", partial(self._points, theirs=0.0), conceded, 0.0, lowest)
            easy, second = self._solve("easy", partial(self._points, theirs=medium), conceded, medium, lowest)
            if second < first + 2.5 * _NEAR:
                break
            conceded = (first + second) / 2  # there is no room for two full steps, so they share it
        return [lowest, easy, medium, 0.0]

    def _by_score(self) -> list[float]:
        full, random = self._returns(0.0), self._returns(None)
        if (gain := full.mean - random.mean) <= 2 * np.hypot(full.margin, random.margin):
            raise _TooWeakError(self.model.source, f"it scores {full.mean:.4g} against {random.mean:.4g}")

        def shares(weakness: float) -> Returns:
            returns = self._returns(weakness)
            return replace(returns, values=(returns.values - random.mean) / gain)

        weaknesses = [0.0]
        for name, level in zip(("medium", "easy", "the lowest"), _LEVELS[-2::-1], strict=True):
            wanted = _LOWEST_SHARE + (1 - _LOWEST_SHARE) * level
            weaknesses.append(self._solve(name, shares, wanted, weaknesses[-1], _WEAKEST)[0])
        return weaknesses[::-1]

    def _solve(self, name: str, trial: Trial, wanted: float, low: float, high: float) -> tuple[float, float]:
        """The weakness whose mean came nearest, and that mean. One that may be right is tried for longer."""
        log.info(
            "Finding %s level%s",
            name if " " in name else f"the {name}",
            " of the search" * bool(self.simulations),
        )
        means: dict[float, float] = {}
        for _ in range(_PROBES):
            weakness, played = (low + high) / 2, NO_RETURNS
            for _ in range(_BATCHES):
                played += trial(weakness)
                if abs(played.mean - wanted) > played.margin + _NEAR:
                    break
            means[weakness] = played.mean
            if abs(played.mean - wanted) <= _NEAR:
                break
            low, high = (weakness, high) if played.mean > wanted else (low, weakness)
        return min(means.items(), key=lambda pair: abs(pair[1] - wanted))

    def _handicap(self, weakness: float) -> Handicap:
        amount = float(2 * weakness**2 / (1 - weakness))  # 1 at a half, and without limit
        if self.simulations:
            return Handicap(0, 0.5 * amount * self.spread, 0, max(1.0, self.simulations ** (1 - amount)))
        aim_error = 0.2 * amount * bool(self.model.info.spec.actions.continuous_size)
        return Handicap(min(4 * amount, self.max_delay), 0.25 * amount * self.spread, aim_error)

    def _brain(self, handicap: Handicap, deterministic: bool | None = None) -> OnnxBrain:
        levels = replace(self.blank, policy=(handicap,) * 2, search=(handicap,) * 2)
        simulations = None if self.simulations else 0
        data, seed = with_levels(self.model.data, levels), next(self.seeds)
        brain = OnnxBrain(data, deterministic=deterministic, seed=seed, simulations=simulations, level=0)
        brain.bind(self.matchup.env.specs[self.matchup.lead])
        return brain

    def _player(self, weakness: float | None) -> BrainSource:
        return RANDOM if weakness is None else self._brain(self._handicap(weakness))

    def _returns(self, weakness: float | None) -> Returns:
        return self.matchup.play(self.games, next(self.seeds), self._player(weakness))

    def _points(self, ours: float, theirs: float | None) -> Returns:
        returns = self.matchup.play(self.games, next(self.seeds), self._player(ours), self._player(theirs))
        return replace(returns, values=returns.points)


class _Watcher:
    """Plays as its brain does. It counts steps, and notes how far each decision's logits lie apart."""

    def __init__(self, brain: OnnxBrain) -> None:
        self._brain, self.clear_memory = brain, brain.clear_memory
        self.decisions = self.endings = 0
        self.deviations: list[float] = []

    def decide(self, steps: Steps) -> Actions:
        actions, spec = self._brain.decide(steps), self._brain.spec.actions
        self.decisions += steps.n_decisions
        self.endings += len(steps) - steps.n_decisions
        logits = self._brain.intentions.recall(steps)[~steps.done, 1 + spec.continuous_size :]
        legal = np.ones(logits.shape, bool) if steps.action_masks is None else steps.action_masks[~steps.done]
        for part in spec.branch_slices:
            has_choice = legal[:, part].sum(axis=1) > 1
            self.deviations += logits[has_choice, part].std(axis=1, where=legal[has_choice, part]).tolist()
        return actions
