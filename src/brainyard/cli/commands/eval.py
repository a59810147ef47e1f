"""`brainyard eval`."""

from dataclasses import asdict

import brainyard
from brainyard.cli.flags import EpisodeSeed, Level
from brainyard.cli.output import Output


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
    """Score a model on fresh episodes.

    Args:
        model: An ONNX file made by Brainyard or ML-Agents; or random, or heuristic.
        target: Anything that train takes.
        against: Among rivals, who has the other seats: a model, heuristic, random or, in a board game, uct:N.
        episodes: How many episodes to play.
    """
    from brainyard.play.players import at_level

    score = brainyard.evaluate(
        at_level(model, level, seed), target, episodes=episodes, seed=seed, against=against
    )
    whom = f" against {score.opponent}:" if score.opponent else ""
    lines = [f"Mean reward{whom} {score}", f"  min {score.min:.5g}, max {score.max:.5g}"]
    return Output(asdict(score), lines)
