"""`brainyard check`."""

from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from brainyard.cli.output import EXIT_FAILED, Output
from brainyard.core.errors import EnvError, InputError

if TYPE_CHECKING:
    from brainyard.core.protocols import Env
    from brainyard.games.protocol import Game

_MOST_GAMES = 500
_MOVES_TO_TRY = 3000


def check_command(model_or_target: str, target: str | None = None, /) -> Output:
    """List every way in which a model does not fit a target. Or, given only a target, look for its faults.

    Args:
        model_or_target: An ONNX file made by Brainyard or ML-Agents;
            or an environment or board game, named as for train.
        target: For a model: anything that train takes.
    """
    if target is None:
        problems, verdict = _check_target(model_or_target)
    else:
        problems = _model_problems(Path(model_or_target), target)
        verdict = model_or_target + (f" does not fit {target}:" if problems else f" fits {target}.")
    lines = [verdict, *(f"  - {each}" for each in problems)]
    return Output({"ok": not problems, "problems": problems}, lines, EXIT_FAILED if problems else 0)


def _model_problems(model: Path, target: str) -> list[str]:
    from brainyard.brains.model import Model
    from brainyard.brains.sessions import read_model
    from brainyard.play.players import behavior_of
    from brainyard.play.setup import setup_of

    opened = Model(read_model(model), str(model))
    with closing(setup_of(target).open_without_bots()) as env:
        try:
            problems = opened.problems(env.specs[behavior_of(opened.info, env)])
        except InputError as error:
            problems = [*opened.problems(), str(error)]
        return problems + (opened.search.problems(env.capabilities.rules) if opened.search else [])


def _check_target(target: str) -> tuple[list[str], str]:
    from brainyard.play.checkup import check_env
    from brainyard.play.setup import setup_of

    if target.lower().endswith(".onnx"):
        raise InputError(f"Name a target too: brainyard check {target} TARGET.")
    setup = setup_of(target)
    if game := setup.game():
        return _check_game(game, target)
    with closing(setup.open_for_training()) as env:
        checkup = check_env(env)
        grids = _grid_readings(env)
    work = f"{checkup.steps:,} random steps and {checkup.episodes:,} episodes"
    if checkup.findings:
        return [*map(str, checkup.findings)], f"{target} has problems, seen in {work}:"
    speed = checkup.steps / checkup.seconds
    seeding = "repeatable" if env.capabilities.can_reseed else "not checked"
    return [], f"{target} passed {work}. Seeding: {seeding}. Speed: {speed:,.0f} steps/s.{grids}"


def _grid_readings(env: "Env") -> str:
    """How each grid is read, as a space may not say where the channels are, or that bytes are a picture."""
    from brainyard.core.readings import is_grid

    return "".join(
        f"\n{name}'s {seen.name or 'observation'} {list(leaf.shape)} is read as "
        + ("a picture: channels {}, height {}, width {}.".format(*seen.shape) if seen.is_image else "codes.")
        for name, spec in env.specs.items()
        if spec.observation_space
        for seen, (_, leaf) in zip(spec.observations, spec.observation_space.leaves, strict=True)
        if is_grid(leaf)
    )


def _check_game(game: "Game", target: str) -> tuple[list[str], str]:
    from brainyard.games.checks import compiled_problems, find_problems, rules_of
    from brainyard.games.protocol import GameExtras
    from brainyard.games.rules import Rules
    from brainyard.games.simultaneous import in_turns

    if not (problems := find_problems(game, games=1)):
        games = _MOST_GAMES
        with suppress(EnvError):  # the games below will say more about it
            games = min(max(_MOVES_TO_TRY // Rules(in_turns(game)).typical_length, 3), _MOST_GAMES)
        problems = find_problems(game, games, seed=1)
    if not problems and GameExtras.of(game).compiled:
        problems = compiled_problems(game, games)
    if problems:
        return problems, f"{target} breaks the rules for a game:"
    rules = rules_of(game)
    form = "compiled" if rules.is_compiled else "plain Python"
    kinds = {"chance": rules.has_chance, "hidden information": rules.has_secrets, "points": rules.has_points}
    has = " and ".join(name for name, applies in kinds.items() if applies)
    return [], (
        f"{target} passed {games} random games. Players: {rules.n_players}. Actions: {rules.n_actions}. "
        f"Symmetries: {len(rules.symmetries.actions) - 1}. Rules: {form}{f', with {has}' * bool(has)}."
    )
