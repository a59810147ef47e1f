"""The players of a board game that need no model: random moves, and plain search."""

import re

from brainyard.brains.simple import RandomBrain
from brainyard.core.errors import InputError
from brainyard.core.protocols import Brain
from brainyard.games.rules import Rules
from brainyard.search.settings import MAX_SIMULATIONS

_UCT = re.compile(r"uct\s*:\s*([0-9]{1,7})")


def baseline_name(text: str) -> str | None:
    """`random` or `uct:N` in its plain spelling; None for other text, such as a model's path."""
    word = text.strip().lower()
    if (found := _UCT.fullmatch(word)) and 1 <= int(found[1]) <= MAX_SIMULATIONS:
        return f"uct:{int(found[1])}"
    if word == "uct" or word.startswith("uct:"):
        raise InputError(f"'{text}' should be uct:N, with N simulations from 1 to {MAX_SIMULATIONS:,}")
    return word if word == "random" else None


def baseline(name: str, rules: Rules, seed: int) -> Brain:
    from brainyard.brains.searching.brain import uct_brain  # here, since it imports numba

    if name == "random":
        return RandomBrain(rules.spec.actions, seed)
    return uct_brain(rules, int(name.removeprefix("uct:")), seed)


def default_baselines(rules: Rules) -> tuple[str, ...]:
    """Playouts in plain Python are slow, and more so the longer a game lasts."""
    if rules.is_compiled:
        return "random", "uct:100"
    return ("random", "uct:20") if rules.typical_length <= 40 else ("random",)
