"""What a player makes of positions, in words for a terminal and as JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from brainyard.cli.output import Output
from brainyard.games.board import Board, legal_stretch
from brainyard.search.results import SearchStats

_MOVES_SHOWN = 7
_LINE_SHOWN = 10
_BAR_WIDTH = 20
_CERTAIN = {1.0: "a certain win", 0.0: "a certain draw", -1.0: "a certain loss"}


class Analysis(NamedTuple):
    """What a player makes of a position. Where the game is over or chance is to move, that is nothing."""

    board: Board
    policy: Sequence[float] | None = None  # the chance of each action, as it would play
    stats: SearchStats | None = None


def analysis_of(positions: Sequence[Analysis]) -> Output:
    return Output({"positions": [_entry(*each) for each in positions]}, _paragraphs(positions))


def _entry(board: Board, policy: Sequence[float] | None, stats: SearchStats | None) -> dict[str, object]:
    entry: dict[str, object] = {"moves": board.moves, "to_play": board.to_play, "policy": policy}
    if stats is None:
        action = policy.index(max(policy)) if policy else None
        no_search = {"action": action, "value": None, "visits": [0] * board.rules.n_actions}
        return {**entry, **no_search, "outcome": board.outcome}
    return {
        **entry,
        "action": stats.action,
        "value": stats.value,
        "visits": stats.visits.tolist(),
        "priors": stats.priors.tolist(),
        "q_values": [None if math.isnan(q) else q for q in stats.q_values.tolist()],
        "principal_line": stats.principal_line,
        "is_solved": stats.is_solved,
    }


def _paragraphs(positions: Sequence[Analysis]) -> Iterator[str]:
    for number, (board, policy, stats) in enumerate(positions):
        if number:
            yield ""
        yield f"After {','.join(map(str, board.moves))}" if board.moves else "At the start"
        if board.chances:
            yield f"Chance is to move. Add one of its outcomes to the moves: {board.listed_moves()}."
            continue
        yield str(board)
        if stats or policy:
            yield from describe_search(board, stats) if stats else _describe_policy(board, policy or ())
        else:
            yield describe_outcome(board)


def _describe_policy(board: Board, policy: Sequence[float]) -> Iterator[str]:
    moves = sorted(board.legal_moves, key=lambda move: -policy[move])[:_MOVES_SHOWN]
    width = max(len(board.name_of(move)) for move in moves)
    yield f"Player {board.to_play} would play:"
    for move in moves:
        bar = "#" * round(_BAR_WIDTH * policy[move])
        yield f"  {board.name_of(move):>{width}}  {policy[move]:4.0%}  {bar}".rstrip()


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


def describe_outcome(board: Board) -> str:
    outcome = board.outcome or ()
    best = [str(seat) for seat, value in enumerate(outcome) if value == max(outcome)]
    if len(outcome) == 1:
        return f"The game is over, with the outcome {outcome[0]:g}."
    if board.rules.has_points:
        return f"The game is over: {', '.join(f'{x:g} for player {seat}' for seat, x in enumerate(outcome))}."
    if len(best) == len(outcome):
        return "The game is a draw."
    return f"Player {best[0]} wins." if len(best) == 1 else f"Players {' and '.join(best)} win."
