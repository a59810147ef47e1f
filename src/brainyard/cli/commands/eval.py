"""`brainyard eval`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import brainyard
from brainyard.cli.flags import EpisodeSeed, Level
from brainyard.cli.output import Output

if TYPE_CHECKING:
    from brainyard.core.scores import Score
    from brainyard.games.rules import Rules


def eval_command(
    model: str,
    target: str,
    /,
    *,
    against: str | None = None,
    episodes: int = 100,
    level: Level = None,
    seed: EpisodeSeed = 0,
) -> Output:
    """Score a model on fresh episodes. In a game with secrets, also find how far it can be exploited.

    Args:
        model: An ONNX file made by Brainyard or ML-Agents; or random, or heuristic.
        target: Anything that train takes.
        against: Among rivals, who has the other seats: a model, heuristic, random or, in a board game, uct:N.
        episodes: How many episodes to play.
    """
    from brainyard.play.players import at_level

    player = at_level(model, level, seed)
    score = brainyard.evaluate(player, target, episodes=episodes, seed=seed, against=against)
    whom = f" against {score.opponent}:" if score.opponent else ""
    lines = [f"Mean reward{whom} {score}", f"  min {score.min:.5g}, max {score.max:.5g}"]
    if against is not None or not (rules := _rules_with_secrets(target, score)):
        return Output(asdict(score), lines)
    from brainyard.training.best_response import exploitability_of

    gain, is_exact = exploitability_of(player, rules, seed)
    if is_exact:
        lines.append(f"Exploitability {gain:.4g}: what a best response gains in a game, exactly")
    else:
        lines.append(f"Exploitability at least about {gain:.2g}: what a briefly trained best response gained")
    return Output({**asdict(score), "exploitability": gain, "exploitability_is_exact": is_exact}, lines)


def _rules_with_secrets(target: str, score: "Score") -> "Rules | None":
    from brainyard.games.protocol import GameExtras
    from brainyard.games.simultaneous import in_turns
    from brainyard.play.setup import setup_of

    game = setup_of(target).game() if score.opponent else None
    if game is None or not GameExtras.of(in_turns(game)).hidden_information:
        return None
    from brainyard.games.checks import rules_of  # here, since it imports numba

    return rules_of(game)
