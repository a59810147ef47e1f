"""The names of the players that need no model: `random`, `heuristic` and `uct:N`."""

import re

from brainyard.core.errors import InputError
from brainyard.games.rules import Rules
from brainyard.search.settings import MAX_SIMULATIONS

RANDOM, HEURISTIC, UCT = "random", "heuristic", "uct:"
_UCT = re.compile(r"uct\s*:\s*([0-9]{1,7})")


def built_in_player(name: object) -> str | None:
    """Such a name in its plain spelling. None for anything else, such as a model's path."""
    word = name.strip().lower() if isinstance(name, str) else ""
    if (found := _UCT.fullmatch(word)) and 1 <= int(found[1]) <= MAX_SIMULATIONS:
        return f"{UCT}{int(found[1])}"
    if word == "uct" or word.startswith(UCT):
        raise InputError(f"'{name}' should be uct:N, with N simulations from 1 to {MAX_SIMULATIONS:,}")
    return word if word in (RANDOM, HEURISTIC) else None


def bot_named(name: object) -> str | None:
    """`heuristic`, `random` or a model's path; None for anything else, such as an algorithm."""
    word = str(name).strip().lower()
    return word if word in (RANDOM, HEURISTIC) else str(name) if word.endswith(".onnx") else None


def default_baselines(rules: Rules) -> tuple[str, ...]:
    """A board game's fixed opponents. Playouts in plain Python are slow, the more so in a long game."""
    if rules.has_secrets:  # a search would read them
        return (RANDOM,)
    if rules.is_compiled:
        return RANDOM, "uct:20" if rules.has_chance else "uct:100"  # such games tend to be long
    return (RANDOM, "uct:20") if rules.typical_length <= 40 else (RANDOM,)
