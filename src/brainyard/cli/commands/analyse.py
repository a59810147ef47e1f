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
    """Show what a model makes of some positions: by default, of the start.

    Args:
        game: A board game, named as for train.
        model: A model of that game, or uct:N.
        simulations: Per position, for a search model. By default 600; 0 is its bare policy.
        positions: A file with one position a line: the moves so far, as action numbers from 0, such as 3,3,2.
            The outcomes of chance are moves too.
        moves: One position, written the same way.
        every_move: Also analyse each position on the way to those given.
        seed: For the playouts of uct:N.
    """
    from brainyard.brains.onnx_brain import OnnxBrain
    from brainyard.cli.search_report import Analysis, analysis_of
    from brainyard.games.board import Board
    from brainyard.games.checks import rules_of
    from brainyard.games.positions import parse_moves, read_positions, states_after
    from brainyard.play.board_players import board_players, decided, searcher_of
    from brainyard.play.probabilities import MovePolicy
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
    if not (searcher_of(brain) or isinstance(brain, OnnxBrain)):
        raise InputError("Analysis needs a model, or uct:N.")
    states = states_after(rules, lines)
    boards = [Board(rules, state, line) for state, line in zip(states, lines.values(), strict=True)]
    analyses = [Analysis(board) for board in boards]
    if rows := sorted(set(rules.view(states).legal.nonzero()[0].tolist())):
        if isinstance(brain, OnnxBrain) and not brain.searcher:
            for row, policy in zip(rows, MovePolicy(brain.model).at([boards[x] for x in rows]), strict=True):
                analyses[row] = Analysis(boards[row], policy.tolist())
        else:
            moves_made, found = decided(brain, rules, states[rows])
            assert found
            for tree, row in enumerate(rows):
                certain = [float(action == moves_made[tree]) for action in range(rules.n_actions)]
                analyses[row] = Analysis(boards[row], certain, found.stats(tree))
    return analysis_of(analyses)
