"""`brainyard analyse`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from brainyard.cli.output import quiet_stdout, show
from brainyard.cli.search_report import describe_outcome, describe_search
from brainyard.core.errors import InputError

if TYPE_CHECKING:
    from brainyard.games.board import Board
    from brainyard.search.results import SearchStats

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
    json: bool = False,
) -> None:
    """Show what a search makes of some positions: by default, of the start.

    Parameters
    ----------
    game
        A board game, named as for train.
    model
        A model trained with alphazero or muzero; or uct:N.
    simulations
        Per position. By default 600.
    positions
        A file with one position a line: the moves so far, as action numbers from 0, such as 3,3,2.
    moves
        One position, written the same way.
    every_move
        Also analyse each position on the way to those given.
    seed
        For the playouts of uct:N.
    json
        Print the result as one JSON object.
    """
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
    with quiet_stdout():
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
            found.stats(tree) if found and not over else None
            for tree, over in zip(trees, is_over, strict=True)
        ]
        pairs = list(zip(boards, stats, strict=True))
        text = [] if json else [line for pair in pairs for line in _described(*pair)][:-1]
    show({"positions": [_entry(*pair) for pair in pairs]}, text, as_json=json)


def _entry(board: "Board", stats: "SearchStats | None") -> dict[str, object]:
    if stats is None:
        no_search = {"action": None, "value": None, "visits": [0] * board.rules.n_actions}
        return {"moves": board.moves, **no_search, "outcome": board.outcome}
    return {
        "moves": board.moves,
        "action": stats.action,
        "value": stats.value,
        "visits": stats.visits.tolist(),
        "priors": stats.priors.tolist(),
        "q_values": [None if math.isnan(q) else q for q in stats.q_values.tolist()],
        "principal_line": stats.principal_line,
        "is_solved": stats.is_solved,
    }


def _described(board: "Board", stats: "SearchStats | None") -> list[str]:
    heading = f"After {','.join(map(str, board.moves))}" if board.moves else "At the start"
    words = describe_search(board, stats) if stats else [describe_outcome(board.outcome or ())]
    return [heading, str(board), *words, ""]
