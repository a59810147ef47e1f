"""`brainyard eval`."""

from dataclasses import asdict

import brainyard
from brainyard.cli.output import quiet_stdout, show


def eval_command(
    model: str, target: str, /, *, episodes: int = 100, seed: int = 0, json: bool = False
) -> None:
    """Score a model on fresh episodes.

    Parameters
    ----------
    model
        An ONNX file made by Brainyard or ML-Agents; or random, or heuristic.
    target
        Anything that train takes.
    episodes
        How many episodes to play.
    seed
        The same seed gives the same episodes.
    json
        Print the result as one JSON object.
    """
    with quiet_stdout():
        score = brainyard.evaluate(model, target, episodes=episodes, seed=seed)
    show(asdict(score), [f"Mean reward {score}", f"  min {score.min:.5g}, max {score.max:.5g}"], as_json=json)
