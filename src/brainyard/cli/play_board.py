"""A board game in the terminal, between a person and a brain."""

import sys
from typing import Any

from brainyard.cli.search_report import ending, opinion
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.protocols import Brain
from brainyard.games.board import Board
from brainyard.games.rules import Rules
from brainyard.play.board_players import decided

_HELP = "Type a move, or: moves, hint, undo, quit."


def play_board(rules: Rules, brain: Brain, seat: int) -> tuple[dict[str, Any], list[str]]:
    """The person has `seat`, and the brain all others. The talk goes to stderr; this gives the result."""
    if seat not in range(rules.n_players):
        raise InputError(f"--seat must be from 0 to {rules.n_players - 1}, not {seat}.")
    _say(f"You are player {seat}. {_HELP}")
    board = Board.start(rules)
    turns: list[Board] = []  # where the person moved
    while board.outcome is None:
        if board.to_play != seat:
            board = board.play(_think(board, brain, f"Player {board.to_play} plays"))
            continue
        _say("", str(board), "")
        answer = _ask(board, brain, can_undo=bool(turns))
        if answer == "quit":
            break
        if isinstance(answer, int):
            turns.append(board)
        board = board.play(answer) if isinstance(answer, int) else turns.pop()
    moves = f"Moves: {','.join(map(str, board.moves))}"
    lines = ["", str(board), "", ending(board.outcome), moves] if board.outcome else [moves]
    return {"moves": board.moves, "outcome": board.outcome}, lines


def _think(board: Board, brain: Brain, words: str) -> int:
    moves, found = decided(brain, board.rules, board.rules.batch([board.state]))
    _say("", f"{words} {board.name_of(int(moves[0]))}.", *(opinion(board, found.stats(0)) if found else ()))
    return int(moves[0])


def _ask(board: Board, brain: Brain, *, can_undo: bool) -> int | str:
    names = {board.name_of(move): move for move in board.legal_moves}
    # A move's name comes before its number, and its own letter case before any other.
    known = (
        {str(move): move for move in board.legal_moves} | {k.casefold(): v for k, v in names.items()} | names
    )
    while True:
        print("Your move: ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        word = line.strip() if line.strip() in known else line.strip().casefold()
        if word in known:
            return known[word]
        if not line or word in ("quit", "q", "exit"):
            return "quit"
        if word == "undo" and can_undo:
            return word
        if word == "hint":
            _think(board, brain, "It would play")
        elif word in ("help", "?"):
            _say(_HELP)
        elif word == "undo":
            _say("You have made no move yet.")
        else:
            refusal = (
                "" if word in ("moves", "") else f"That is not a legal move.{did_you_mean(word, names)} "
            )
            _say(f"{refusal}You can play {', '.join(names)}.")


def _say(*lines: str) -> None:
    print("\n".join(lines), file=sys.stderr)
