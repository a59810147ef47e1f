"""Playing a kept episode again, to draw it and to see that it ends as it did."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from brainyard.brains.simple import idle_actions
from brainyard.core.errors import InputError
from brainyard.core.steps import Actions, Steps, join_steps
from brainyard.envs.game_vec_env import steps_of
from brainyard.envs.vec_env import VecEnv
from brainyard.games.board import Board
from brainyard.games.rules import Rules
from brainyard.inspection.keeper import MAX_TRACE_BYTES
from brainyard.inspection.traces import Tape, Trace, Tracer
from brainyard.play.frames import data_url
from brainyard.play.playback import picture_of
from brainyard.rollout.checked_env import CheckedEnv

NO_PICTURE = "There is no picture, since this environment has no render mode 'rgb_array' for a single copy."


@dataclass
class Replay:
    """`frames` are by decision: an image's URL, or a board as text. `problem` says why there are none."""

    trace: Trace | None = None
    total: float = 0.0
    frames: dict[int, str] = field(default_factory=dict)
    problem: str | None = None


def replay_round(
    env: VecEnv, tape: Tape, behavior: str, agent: int, drawn: Collection[int], max_side: int
) -> Replay:
    """Gives the game the same seed and the same actions, until this agent's episode ends."""
    checked, tracer, replay = CheckedEnv(env, "replay"), Tracer(MAX_TRACE_BYTES), Replay()
    batches = checked.reset(tape.seed)
    for answers in (*tape.answers, None):
        if answers is not None and {x: len(own) for x, own in answers.items() if len(own)} != {
            x: len(own) for x, own in batches.items()
        }:
            return Replay()
        if (steps := batches.get(behavior)) is not None:
            before, own = tracer.lengths.get(agent, 0), steps.agent_ids == agent
            tracer.add(
                steps,
                answers[behavior] if answers else idle_actions(env.specs[behavior].actions, len(steps)),
                {agent: None},
            )
            replay.total += float(
                steps.total_rewards[own & steps.done if agent in tracer.endings else own].sum()
            )
            if agent in tracer.endings:
                break
            if tracer.lengths.get(agent, 0) > before and before in drawn and not replay.problem:
                try:
                    replay.frames[before] = _frame(env, behavior, agent, steps, max_side)
                except InputError as error:
                    replay.problem = str(error)
        if answers is not None:
            batches = checked.step(answers)
    replay.trace = tracer.trace_of(agent) if agent in tracer.lengths else None
    return replay


def _frame(env: VecEnv, behavior: str, agent: int, steps: Steps, max_side: int) -> str:
    if (rules := env.capabilities.rules) and steps.states is not None:
        return Board(rules, steps.states[steps.agent_ids == agent][-1]).picture_for(0)
    if not env.draws_agents:
        raise InputError(NO_PICTURE)
    return data_url(picture_of(env, (behavior, agent)), max_side)


def replay_game(rules: Rules, moves: Sequence[int], seats: Sequence[int]) -> Replay:
    """A board game from its moves, as the first of the player's `seats` saw it."""
    board, turns, replay = Board.start(rules), list[tuple[Board, int]](), Replay()
    for move in moves:
        if move not in board.legal_moves:
            return replay
        if board.to_play == seats[0]:
            replay.frames[len(turns)] = f"{board.picture_for(seats[0])}\n\nIt played {board.name_of(move)}."
            turns.append((board, move))
        board = board.play(move)
    outcome = np.array(board.outcome or [0.0] * rules.n_players)
    replay.total = float(outcome[list(seats)].mean())
    if turns:
        asked = steps_of(
            rules, rules.batch([each.state for each, _ in turns]), np.zeros(len(turns), np.int64)
        )
        last = asked.rows([len(turns) - 1])
        last.rewards[:], last.terminated[:] = outcome[seats[0]], True
        chosen = Actions(None, [[move] for _, move in (*turns, turns[-1])])
        replay.trace = Trace(seats[0], join_steps([asked, last]), chosen, np.arange(len(turns) + 1))
    return replay
