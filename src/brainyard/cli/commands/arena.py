"""`brainyard arena`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from brainyard.cli.flags import refuse
from brainyard.cli.output import Output
from brainyard.core.errors import InputError

if TYPE_CHECKING:
    from brainyard.core.scores import Returns

MAX_GAMES = 100_000
_DEFAULT_SIMULATIONS = 200


def arena_command(
    game: str,
    a: str,
    b: str,
    /,
    *,
    games: int = 100,
    levels: tuple[str, str] | None = None,
    simulations: int | None = None,
    opening_moves: int | None = None,
    save: Path | None = None,
    seed: int = 0,
) -> Output:
    """Play two players against each other, in every seat, and give A's lead in Elo.

    Args:
        game: A board game, or anything else with rivals that train takes.
        a: A model, random, heuristic or, in a board game, uct:N.
        b: Its opponent.
        games: How many games. In a board game each opening or deal is played twice, with the seats swapped.
        levels: A's level and B's, each easy, medium, hard, or from 0 to 1. One that is no model has hard.
        simulations: Per move, for search models in a board game. 0 is the bare policy.
            By default 200, or with --levels a model's own number.
        opening_moves: Random moves that start each board game.
            By default, enough to make the openings differ, and none in a game of chance or secrets.
        save: Write the board games to this file, one a line, for analyse --positions.
        seed: The same seed gives the same games.
    """
    from brainyard.core.scores import Returns, Score
    from brainyard.core.seeds import derive_seed
    from brainyard.evaluation.api import played_by
    from brainyard.play.players import at_level
    from brainyard.play.setup import setup_of

    if not 1 <= games <= MAX_GAMES:
        raise InputError(f"--games must be from 1 to {MAX_GAMES:,}, not {games}.")
    setup = setup_of(game, seed)
    names = (f"{a} at {levels[0]}", f"{b} at {levels[1]}") if levels else (a, b)
    if not (board_game := setup.game()):
        refuse("is for board games", simulations=simulations, opening_moves=opening_moves, save=save)
        ours, theirs = (
            at_level(name, levels[side] if levels else None, derive_seed(seed, side))
            for side, name in enumerate((a, b))
        )
        returns, _ = played_by(ours, setup, games, seed, against=theirs)
        (data, lines), score = _summary(*names, returns), Score.of(returns)
        return Output({**data, "reward": asdict(score)}, [*lines, f"Mean reward {score}"])

    from brainyard.evaluation.board_games import playing_match
    from brainyard.evaluation.requests import to_the_end
    from brainyard.games.checks import rules_of
    from brainyard.games.positions import read_positions, write_positions
    from brainyard.play.board_players import board_players

    if opening_moves is not None and opening_moves < 0:
        raise InputError(f"--opening-moves must be at least 0, not {opening_moves}.")
    if save and save.exists():
        try:
            read_positions(save)
        except InputError:
            raise InputError(f"{save} exists, and is no file of games. Give --save another name.") from None
    rules = rules_of(board_game)
    if rules.n_players == 1:
        raise InputError(f"{rules.name} has one player. Score a model on it with `brainyard eval`.")
    first, second = board_players([a, b], rules, simulations, _DEFAULT_SIMULATIONS, seed, levels=levels)
    match = to_the_end(playing_match(rules, (first, second), games, seed, opening_moves=opening_moves))
    returns = Returns.of(match.outcomes, match.openings, match.points - 0.5)
    data, lines = _summary(*names, returns)
    lines[-1] += (
        f", from {returns.n_games} {'deal' if rules.has_chance else 'opening'}{'s' * (returns.n_games > 1)}"
    )
    if rules.has_points:
        data["reward"] = asdict(score := Score.of(returns))
        lines.append(f"Mean outcome {score}")
    data["openings"] = returns.n_games
    if save:
        try:
            write_positions(save, match.moves)
        except OSError as error:
            return Output(data, lines, error=error)
        lines.append(f"Wrote {save}")
    return Output(data, lines)


def _summary(a: str, b: str, returns: "Returns") -> tuple[dict[str, object], list[str]]:
    from brainyard.evaluation.ratings import elo_with_interval

    (wins, draws, losses), score = returns.record, float(returns.points.mean())
    elo, (low, high) = elo_with_interval(returns.points, returns.games)
    data = {"wins": wins, "draws": draws, "losses": losses, "score": score, "elo": elo, "ci95": [low, high]}
    return data, [
        f"{a} against {b}: {wins} won, {draws} drawn, {losses} lost ({score:.1%} of the points)",
        f"Elo {elo:+.0f} (95 %: {low:+.0f} to {high:+.0f})",
    ]
