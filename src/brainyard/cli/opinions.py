"""A search's statistics, in words for a terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from brainyard.games.board import Board
    from brainyard.search.results import SearchStats

_MOVES_SHOWN = 7
_LINE_SHOWN = 10
_BAR_WIDTH = 20


def opinion(board: "Board", stats: "SearchStats") -> list[str]:
    verdict = {1.0: "a certain win", 0.0: "a certain draw", -1.0: "a certain loss"}.get(
        stats.value, "certain"
    )
    lines = [
        f"Value {stats.value:+.2f} for player {board.to_play}{f' ({verdict})' * stats.is_solved}. "
        f"Line: {' '.join(_names(board, stats.principal_line[:_LINE_SHOWN]))}"
    ]
    moves = sorted(board.legal_moves, key=lambda move: (move != stats.action, -stats.visits[move]))[
        :_MOVES_SHOWN
    ]
    width = max(4, *(len(board.name_of(move)) for move in moves))
    lines.append(f"  {'move':>{width}}  visits  prior  value")
    for move in moves:
        visits, value = stats.visits[move], f"{stats.q_values[move]:+.2f}" if stats.visits[move] else "-"
        bar = "#" * round(_BAR_WIDTH * visits / stats.visits.sum())
        figures = f"{visits:6}  {stats.priors[move]:5.0%}  {value:>5}  {bar}"
        lines.append(f"  {board.name_of(move):>{width}}  {figures}".rstrip())
    return lines


def _names(board: "Board", line: tuple[int, ...]) -> list[str]:
    """A learned model may imagine moves that the rules forbid, so the line stops there."""
    names = []
    for move in line:
        if move not in board.legal_moves:
            break
        names.append(board.name_of(move))
        board = board.play(move)
    return names


def ending(outcome: tuple[float, ...]) -> str:
    best = [str(seat) for seat, value in enumerate(outcome) if value == max(outcome)]
    if len(outcome) == 1:
        return f"The game is over, with the outcome {outcome[0]:g}."
    if len(best) == len(outcome):
        return "The game is a draw."
    return f"Player {best[0]} wins." if len(best) == 1 else f"Players {' and '.join(best)} win."
