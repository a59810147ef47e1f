"""`brainyard check`."""

from contextlib import closing, suppress
from pathlib import Path

from brainyard.cli.output import EXIT_FAILED, quiet_stdout, show
from brainyard.core.errors import EnvError, InputError

_MOST_GAMES = 500
_MOVES_TO_TRY = 3000


def check_command(model_or_game: str, target: str | None = None, /, *, json: bool = False) -> int:
    """List every way in which a model does not fit a target. Or, given only a board game, test its rules.

    Parameters
    ----------
    model_or_game
        An ONNX file made by Brainyard or ML-Agents; or a board game, named as for train.
    target
        For a model: anything that train takes.
    json
        Print the result as one JSON object.
    """
    with quiet_stdout():
        if target is None:
            problems, verdict = _check_game(model_or_game)
        else:
            problems = _model_problems(Path(model_or_game), target)
            verdict = (
                f"{model_or_game} does not fit {target}:" if problems else f"{model_or_game} fits {target}."
            )
    show(
        {"ok": not problems, "problems": problems},
        [verdict, *(f"  - {each}" for each in problems)],
        as_json=json,
    )
    return EXIT_FAILED if problems else 0


def _model_problems(model: Path, target: str) -> list[str]:
    from brainyard.brains.model import Model
    from brainyard.brains.sessions import read_model
    from brainyard.envs.targets import rules_in
    from brainyard.training.casting import behavior_of
    from brainyard.training.run_settings import open_for_play

    opened = Model(read_model(model), str(model))
    with closing(open_for_play(target, episodes=1)[0]) as env:
        try:
            problems = opened.problems(env.specs[behavior_of(opened.info, env)])
        except InputError as error:
            problems = [*opened.problems(), str(error)]
        return problems + (opened.search.problems(rules_in(env)) if opened.search else [])


def _check_game(target: str) -> tuple[list[str], str]:
    from brainyard.games.checks import compiled_problems, find_problems, rules_of
    from brainyard.games.rules import Rules
    from brainyard.training.run_settings import open_game

    if target.lower().endswith(".onnx"):
        raise InputError(f"Name a target too: brainyard check {target} TARGET.")
    game = open_game(target)
    if not (problems := find_problems(game, games=1)):
        games = _MOST_GAMES
        with suppress(EnvError):  # the games below will say more about it
            games = min(max(_MOVES_TO_TRY // max(1, Rules(game).typical_length), 3), _MOST_GAMES)
        problems = find_problems(game, games, seed=1)
    if not problems and getattr(game, "compiled", False):
        problems = compiled_problems(game, games)
    if problems:
        return problems, f"{target} breaks the rules for a game:"
    rules = rules_of(game)
    form = "compiled" if rules.is_compiled else "plain Python"
    return [], (
        f"{target} passed {games} random games. Players: {rules.n_players}. Actions: {rules.n_actions}. "
        f"Symmetries: {len(rules.symmetries.actions) - 1}. Rules: {form}."
    )
