"""`brainyard tasks`."""

import inspect
import pkgutil

from brainyard.cli.output import Output
from brainyard.games import GAMES
from brainyard.tasks import TASKS


def tasks_command() -> Output:
    """List the built-in tasks and board games."""
    tasks, lines = {}, []
    for name, place in TASKS.items():
        scene = pkgutil.resolve_name(place)(num_envs=1)
        (spec,) = scene.specs.values()
        tasks[name] = {
            "description": scene.__doc__,
            "observations": {each.name: list(each.shape) for each in spec.observations},
            "continuous_actions": spec.actions.continuous_size,
            "discrete_branches": list(spec.actions.discrete_branches),
            "reward_threshold": scene.reward_threshold,
        }
        seen = ", ".join(f"{each.name} {list(each.shape)}" for each in spec.observations)
        actions = [f"{spec.actions.continuous_size} continuous"] if spec.actions.continuous_size else []
        actions += [f"one of {size}" for size in spec.actions.discrete_branches]
        lines += [
            f"{name:14}{scene.__doc__}",
            f"{'':14}Sees {seen}. Actions: {', '.join(actions)}. Solved at {scene.reward_threshold:g}.",
        ]
    games = {}
    for name, place in GAMES.items():
        kind = pkgutil.resolve_name(place)
        options = {key: each.default for key, each in inspect.signature(kind).parameters.items()}
        games[name] = {"description": kind.__doc__, "options": options}
        written = ",".join(f"{key}={value}" for key, value in options.items())
        lines += [
            f"{name:14}{kind.__doc__}",
            f"{'':14}A game of turns.{f' With its options: {name}({written})' * bool(options)}",
        ]
    hint = "Try: brainyard play balance, then brainyard train balance"
    return Output({"tasks": tasks, "games": games}, [*lines, "", hint])
