"""Judging a board game's models by their games against fixed baselines and earlier models."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.games.rules import Rules
from brainyard.runs.ratings import Pairing, fit_ratings
from brainyard.training.matches import Match, baseline, play_match

# The games against the holder decide most, so there are more of them.
_TITLE_MATCH_FACTOR = 4
_EARLIER_HOLDERS = 3


def default_baselines(rules: Rules) -> tuple[str, ...]:
    """Playouts in plain Python are slow, and more so the longer a game lasts."""
    if rules.is_compiled:
        return "random", "uct:100"
    return ("random", "uct:20") if rules.typical_length <= 40 else ("random",)


class League:
    """The first baseline is rated 0. A model's reward is its mean outcome against the last one."""

    def __init__(
        self,
        rules: Rules,
        baselines: Sequence[str] | None,
        games: int,
        on_move: Callable[[], None] = lambda: None,
    ) -> None:
        self.baselines = baselines or default_baselines(rules)
        self._rules, self._games, self._on_move = rules, games, on_move
        self._earlier: deque[OnnxBrain] = deque(maxlen=_EARLIER_HOLDERS)

    def play(self, brains: Mapping[str, Brain], seed: int) -> dict[str, NDArray[np.float64]]:
        return {name: self._match(brain, self.baselines[-1], seed).outcomes for name, brain in brains.items()}

    def rate(
        self, challenger: OnnxBrain, holder: OnnxBrain | None, standing: Mapping[str, Any], seed: int
    ) -> tuple[float, dict[str, Any] | None]:
        """The challenger's rating and, if that is at least the holder's, the standing that it takes over.

        A standing has the results of all title holders, so ratings keep their scale after a resume.
        """
        opponents: dict[str, str | OnnxBrain] = {name: name for name in self.baselines}
        opponents |= {_name(model): model for model in filter(None, (*list(self._earlier)[:1], holder))}
        pairings = [Pairing(*each) for each in standing.get("pairings", ())]
        own = _name(challenger) + ("" if _name(challenger) not in opponents else " again")
        for name, opponent in opponents.items():
            factor = _TITLE_MATCH_FACTOR if opponent is holder else 1
            points = self._match(challenger, opponent, derive_seed(seed, "rating", name), factor).points
            pairings.append(Pairing(own, name, float(points.sum()), len(points)))
        ratings = fit_ratings(pairings, self.baselines[0])
        if holder and ratings[own] < ratings[_name(holder)]:
            return ratings[own], None
        self._earlier.extend([holder] if holder else [])
        results = [list(pairing) for pairing in pairings]
        return ratings[own], {"elo": ratings[own], "opponent": self.baselines[-1], "pairings": results}

    def _match(self, brain: Brain, opponent: str | Brain, seed: int, factor: int = 1) -> Match:
        if isinstance(opponent, str):
            opponent = baseline(opponent, self._rules, derive_seed(seed, "baseline"))
        return play_match(self._rules, (brain, opponent), factor * self._games, seed, on_move=self._on_move)


def _name(model: OnnxBrain) -> str:
    return f"step {model.info.step}"
