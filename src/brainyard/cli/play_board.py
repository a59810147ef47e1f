"""A board game in the terminal, between a person and a brain."""

import sys

import numpy as np

from brainyard.cli.output import Output
from brainyard.cli.search_report import describe_outcome, describe_search
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.protocols import Brain
from brainyard.games.board import Board
from brainyard.games.rules import Rules
from brainyard.play.board_players import decided_on

_HELP = "Type a move, or: moves, hint, undo, quit."


def play_board(rules: Rules, brain: Brain, seat: int, seed: int) -> Output:
    """Plays one game on stderr, the person in `seat` and the brain in the others.

    In a game with secrets, it shows only what the person may see, which leaves out the others' moves.
    """
    if seat not in range(rules.n_players):
        raise InputError(f"--seat must be from 0 to {rules.n_players - 1}, not {seat}.")
    _say(f"You are player {seat}. {_HELP}")
    board, rng = Board.start(rules), np.random.default_rng(seed)
    turns: list[Board] = []  # where the person moved
    while board.outcome is None:
        if board.chances:
            board = board.after_chance(rng)
            continue
        if board.to_play != seat:
            words = None if rules.has_secrets else f"Player {board.to_play} plays"
            board = board.play(_think(board, brain, words))
            continue
        _say("", board.picture_for(seat), "")
        answer = _ask(board, brain, can_undo=bool(turns))
        if answer == "quit":
            break
        if isinstance(answer, int):
            turns.append(board)
        board = board.play(answer) if isinstance(answer, int) else turns.pop()
    moves = f"Moves: {','.join(map(str, board.moves))}"
    ending = ["", board.picture_for(seat), "", describe_outcome(board)] if board.outcome else []
    return Output({"moves": board.moves, "outcome": board.outcome}, [*ending, moves])


def _think(board: Board, brain: Brain, words: str | None) -> int:
    move, stats = decided_on(brain, board)
    if words:
        _say("", f"{words} {board.name_of(move)}.", *(describe_search(board, stats) if stats else ()))
    return move


def _ask(board: Board, brain: Brain, *, can_undo: bool) -> int | str:
    names = {board.name_of(move): move for move in board.legal_moves}
    # A move's name comes before its number, and its own letter case before any other.
    known = {str(move): move for move in board.legal_moves}
    known |= {name.casefold(): move for name, move in names.items()} | names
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
        elif word in ("moves", ""):
            _say(f"You can play {', '.join(names)}.")
        else:
            _say(f"That is not a legal move.{did_you_mean(word, names)} You can play {', '.join(names)}.")


def _say(*lines: str) -> None:
    print("\n".join(lines), file=sys.stderr)
