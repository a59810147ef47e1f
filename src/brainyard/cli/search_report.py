"""A search's statistics, in words for a terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from brainyard.games.board import Board
    from brainyard.search.results import SearchStats

_MOVES_SHOWN = 7
_LINE_SHOWN = 10
_BAR_WIDTH = 20
_CERTAIN = {1.0: "a certain win", 0.0: "a certain draw", -1.0: "a certain loss"}


def describe_search(board: "Board", stats: "SearchStats") -> list[str]:
    from brainyard.games.board import legal_stretch

    verdict = _CERTAIN.get(stats.value, "certain")
    line = legal_stretch(board, stats.principal_line[:_LINE_SHOWN])
    lines = [
        f"Value {stats.value:+.2f} for player {board.to_play}{f' ({verdict})' * stats.is_solved}. "
        f"Line: {' '.join(at.name_of(move) for at, move in line)}"
    ]
    moves = sorted(board.legal_moves, key=lambda move: (move != stats.action, -stats.visits[move]))
    del moves[_MOVES_SHOWN:]
    width = max(4, *(len(board.name_of(move)) for move in moves))
    lines.append(f"  {'move':>{width}}  visits  prior  value")
    for move in moves:
        visits, value = stats.visits[move], f"{stats.q_values[move]:+.2f}" if stats.visits[move] else "-"
        bar = "#" * round(_BAR_WIDTH * visits / stats.visits.sum())
        figures = f"{visits:6}  {stats.priors[move]:5.0%}  {value:>5}  {bar}"
        lines.append(f"  {board.name_of(move):>{width}}  {figures}".rstrip())
    return lines


def describe_outcome(outcome: tuple[float, ...]) -> str:
    best = [str(seat) for seat, value in enumerate(outcome) if value == max(outcome)]
    if len(outcome) == 1:
        return f"The game is over, with the outcome {outcome[0]:g}."
    if len(best) == len(outcome):
        return "The game is a draw."
    return f"Player {best[0]} wins." if len(best) == 1 else f"Players {' and '.join(best)} win."
