"""A search's statistics, in words for a terminal and as JSON."""

import math
from collections.abc import Iterator, Sequence

from brainyard.cli.output import Output
from brainyard.games.board import Board, legal_stretch
from brainyard.search.results import SearchStats

Positions = Sequence[tuple[Board, SearchStats | None]]  # a finished game has no search
_MOVES_SHOWN = 7
_LINE_SHOWN = 10
_BAR_WIDTH = 20
_CERTAIN = {1.0: "a certain win", 0.0: "a certain draw", -1.0: "a certain loss"}


def analysis_of(positions: Positions) -> Output:
    return Output({"positions": [_entry(*each) for each in positions]}, _paragraphs(positions))


def _entry(board: Board, stats: SearchStats | None) -> dict[str, object]:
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


def _paragraphs(positions: Positions) -> Iterator[str]:
    for number, (board, stats) in enumerate(positions):
        if number:
            yield ""
        yield f"After {','.join(map(str, board.moves))}" if board.moves else "At the start"
        yield str(board)
        yield from describe_search(board, stats) if stats else [describe_outcome(board.outcome or ())]


def describe_search(board: Board, stats: SearchStats) -> list[str]:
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
