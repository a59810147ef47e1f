"""A board game in the terminal, between a person and a brain."""

import sys

from brainyard.cli.output import Output
from brainyard.cli.search_report import describe_outcome, describe_search
from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.protocols import Brain
from brainyard.games.board import Board
from brainyard.games.rules import Rules
from brainyard.play.board_players import decided

_HELP = "Type a move, or: moves, hint, undo, quit."


def play_board(rules: Rules, brain: Brain, seat: int) -> Output:
    """Plays one game on stderr, the person in `seat` and the brain in the others."""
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
    lines = ["", str(board), "", describe_outcome(board.outcome), moves] if board.outcome else [moves]
    return Output({"moves": board.moves, "outcome": board.outcome}, lines)


def _think(board: Board, brain: Brain, words: str) -> int:
    moves, found = decided(brain, board.rules, board.rules.batch([board.state]))
    move = int(moves[0])
    _say("", f"{words} {board.name_of(move)}.", *(describe_search(board, found.stats(0)) if found else ()))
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
