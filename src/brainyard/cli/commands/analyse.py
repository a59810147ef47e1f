"""`brainyard analyse`."""

from pathlib import Path

from brainyard.cli.output import Output
from brainyard.core.errors import InputError

_DEFAULT_SIMULATIONS = 600
_MAX_POSITIONS = 200_000


def analyse_command(
    game: str,
    model: str,
    /,
    *,
    simulations: int | None = None,
    positions: Path | None = None,
    moves: str | None = None,
    every_move: bool = False,
    seed: int = 0,
) -> Output:
    """Show what a search makes of some positions: by default, of the start.

    Args:
        game: A board game, named as for train.
        model: A model trained with alphazero or muzero; or uct:N.
        simulations: Per position. By default 600.
        positions: A file with one position a line: the moves so far, as action numbers from 0, such as 3,3,2.
        moves: One position, written the same way.
        every_move: Also analyse each position on the way to those given.
        seed: For the playouts of uct:N.
    """
    from brainyard.cli.search_report import analysis_of
    from brainyard.games.board import Board
    from brainyard.games.checks import rules_of
    from brainyard.games.positions import parse_moves, read_positions, states_after
    from brainyard.play.board_players import board_players, decided, searcher_of
    from brainyard.play.setup import open_game

    if positions and moves is not None:
        raise InputError("Give either --positions or --moves.")
    lines = read_positions(positions) if positions else {"--moves": parse_moves(moves or "", "--moves")}
    if sum(len(line) * every_move + 1 for line in lines.values()) > _MAX_POSITIONS:
        raise InputError(f"That is more than {_MAX_POSITIONS:,} positions. Analyse them in parts.")
    if every_move:
        lines = {f"{at}, move {n}": line[:n] for at, line in lines.items() for n in range(len(line) + 1)}
    rules = rules_of(open_game(game))
    (brain,) = board_players([model], rules, simulations, _DEFAULT_SIMULATIONS, seed)
    if not searcher_of(brain):
        raise InputError(
            "Analysis needs a search: a model from alphazero or muzero with simulations, or uct:N."
        )
    states = states_after(rules, lines)
    is_over = rules.view(states).is_over
    found = None if is_over.all() else decided(brain, rules, states[~is_over])[1]
    trees = (~is_over).cumsum() - 1
    boards = [Board(rules, state, line) for state, line in zip(states, lines.values(), strict=True)]
    stats = [
        found.stats(tree) if found and not over else None for tree, over in zip(trees, is_over, strict=True)
    ]
    return analysis_of(list(zip(boards, stats, strict=True)))
