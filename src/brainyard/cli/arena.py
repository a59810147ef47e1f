"""`brainyard arena`."""

from pathlib import Path

from brainyard.cli.output import quiet_stdout, show
from brainyard.core.errors import InputError

MAX_GAMES = 100_000
_DEFAULT_SIMULATIONS = 200


def arena_command(
    game: str,
    a: str,
    b: str,
    /,
    *,
    games: int = 100,
    simulations: int | None = None,
    opening_moves: int | None = None,
    save: Path | None = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Play two players against each other, and give A's lead in Elo.

    Parameters
    ----------
    game
        A board game, named as for train.
    a
        A model, random, or uct:N.
    b
        Its opponent.
    games
        How many games. Each opening is played twice, with the seats swapped.
    simulations
        Per move, for search models. By default 200; 0 is the bare policy.
    opening_moves
        Random moves that start each game. By default, enough to make the openings differ.
    save
        Write the games to this file, one a line, for analyse --positions.
    seed
        The same seed gives the same games.
    json
        Print the result as one JSON object.
    """
    from brainyard.games.checks import rules_of
    from brainyard.games.positions import read_positions, write_positions
    from brainyard.runs.ratings import elo_with_interval
    from brainyard.training.contestants import contestants
    from brainyard.training.matches import play_match
    from brainyard.training.opening import open_game

    if not 1 <= games <= MAX_GAMES:
        raise InputError(f"--games must be from 1 to {MAX_GAMES:,}, not {games}.")
    if opening_moves is not None and opening_moves < 0:
        raise InputError(f"--opening-moves must be at least 0, not {opening_moves}.")
    if save and save.exists():
        try:
            read_positions(save)
        except InputError:
            raise InputError(f"{save} exists, and is no file of games. Give --save another name.") from None
    with quiet_stdout():
        rules = rules_of(open_game(game))
        if rules.n_players == 1:
            raise InputError(f"{rules.name} has one player. Score a model on it with `brainyard eval`.")
        first, second = contestants([a, b], rules, simulations, _DEFAULT_SIMULATIONS, seed)
        match = play_match(rules, (first, second), games, seed, opening_moves=opening_moves)
    wins, draws, losses = (int((match.points == points).sum()) for points in (1, 0.5, 0))
    elo, (low, high) = elo_with_interval(match.points, match.openings)
    score, openings = float(match.points.mean()), len(set(match.openings.tolist()))
    data = {"wins": wins, "draws": draws, "losses": losses, "score": score, "elo": elo, "ci95": [low, high]}
    lines = [
        f"{a} against {b}: {wins} won, {draws} drawn, {losses} lost ({score:.1%} of the points)",
        f"Elo {elo:+.0f} (95 %: {low:+.0f} to {high:+.0f}), from {openings} opening{'s' * (openings > 1)}",
    ]
    try:
        if save:
            write_positions(save, match.moves)
            lines.append(f"Wrote {save}")
    finally:  # a file that cannot be written does not cost the result
        show({**data, "openings": openings}, lines, as_json=json)
