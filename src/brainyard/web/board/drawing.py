"""The job that plays one episode with each of a run's models, and draws it."""

from collections.abc import Mapping
from contextlib import closing

import numpy as np

from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.config.players import RANDOM
from brainyard.envs.vec_env import VecEnv
from brainyard.games.board import Board
from brainyard.games.rules import Rules
from brainyard.play.board_players import board_brain, decided
from brainyard.play.frames import data_url
from brainyard.play.playback import Playback, picture_of
from brainyard.play.setup import setup_of
from brainyard.web.board.pictures import grid_of

_MAX_STEPS, _MAX_FRAMES_PER_SECOND = 1000, 30
_MOVES_PER_SECOND, _RIVAL = 2.0, "uct:100"


def replays(config: str, lead: str, seed: int, models: Mapping[str, Mapping[str, str]]) -> dict[str, object]:
    """A clip for each of `models`, which has each behaviour's file under "first", "best" or "latest"."""
    with closing(setup_of(config).open_for_play(visible=True)) as env:
        rules, clips = env.capabilities.rules, []
        stride = max(1, round(env.capabilities.frame_rate / _MAX_FRAMES_PER_SECOND))
        for which, paths in models.items():
            brains = {name: load(path, seed=seed) for name, path in paths.items() if name in env.specs}
            for name, brain in brains.items():
                brain.bind(env.specs[name])
            frames, result = (
                _game(rules, brains[lead], seed) if rules else _episode(env, brains, lead, seed, stride)
            )
            clips.append({"model": which, "step": brains[lead].info.step, "frames": frames, "result": result})
        return {"rate": _MOVES_PER_SECOND if rules else env.capabilities.frame_rate / stride, "clips": clips}


def _episode(
    env: VecEnv, brains: Mapping[str, OnnxBrain], lead: str, seed: int, stride: int
) -> tuple[list[str], str]:
    """The frames and the result of play until each agent that was there at the start has ended an episode."""
    playback, frames = Playback(env, brains, lead, seed), list[str]()
    playing, returns = set[int](), list[float]()
    for step in range(_MAX_STEPS):
        steps, ended = playback.steps, playback.ended.played()
        for agent, total in zip(ended.agent_ids.tolist(), ended.returns.tolist(), strict=True):
            if agent in playing:
                playing.remove(agent)
                returns.append(total)
        if returns and not playing:  # the picture would be of the next episode
            reward = "reward" if len(returns) == 1 else "mean reward"
            return frames, f"{reward} {sum(returns) / len(returns):.4g} in {step:,} steps"
        if steps is not None and not returns:  # in a game of turns, they first ask one by one
            playing.update(steps.agent_ids[~steps.done].tolist())
        if step % stride == 0:
            frames.append(data_url(picture_of(env)))
        playback.advance()
    return frames, f"still going after {_MAX_STEPS:,} steps"


def _game(rules: Rules, model: OnnxBrain, seed: int) -> tuple[list[dict[str, object]], str]:
    rng, whom = np.random.default_rng(seed), RANDOM if rules.has_secrets else _RIVAL
    board, rival = Board.start(rules).after_chance(rng), board_brain(whom, rules, seed)
    frames = [grid_of(board)]
    while board.outcome is None and len(frames) <= _MAX_STEPS:
        moves, _ = decided(rival if board.to_play else model, rules, rules.batch([board.state]))
        board = board.play(int(moves[0])).after_chance(rng)
        frames.append(grid_of(board))
    if board.outcome is None or rules.n_players == 1:
        return frames, f"outcome {board.outcome[0]:g}" if board.outcome else "unfinished"
    own, others = board.outcome[0], max(board.outcome[1:])
    verb = "beats" if own > others else "loses to" if own < others else "draws with"
    return frames, f"moves first, and {verb} {whom}"
