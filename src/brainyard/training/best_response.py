"""Training a player whose only aim is to beat one fixed model, to see how far that can be exploited."""

from collections.abc import Callable
from functools import partial

import numpy as np

from brainyard.brains.model_info import ModelInfo
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.teams import clear_memory
from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions
from brainyard.core.system.log import log
from brainyard.envs.game_vec_env import GameVecEnv
from brainyard.evaluation.board_games import playing_match
from brainyard.evaluation.requests import to_the_end
from brainyard.games.rules import Rules
from brainyard.games.tree import tree_of
from brainyard.learners.mmd.actor import learning_rows
from brainyard.learners.mmd.settings import MMDSettings
from brainyard.play.players import PlayerName, brain_of, open_player
from brainyard.play.probabilities import MovePolicy
from brainyard.runs.best_file import stamped

_BOARDS, _DECISIONS, _LEAST_GAMES = 128, 400_000, 400
# Against a fixed opponent nothing circles, so it needs no magnet, and can take quick steps.
_SETTINGS = {
    "buffer_size": 1024,
    "batch_size": 256,
    "num_epoch": 3,
    "magnet_weight": 0.0,
    "step_size": 2.0,
    "beta": 0.02,
}


def exploitability_of(named: PlayerName, rules: Rules, seed: int) -> tuple[float, bool]:
    """What a best response gains from a model or random play, and whether that is exact.

    In a large game one is trained, so the true figure is higher.
    """
    player = open_player(named, seed)
    if tree := tree_of(rules):
        if isinstance(player, OnnxBrain):
            return tree.exploitability(MovePolicy(player.model, player.level).over(tree)), True
        return tree.exploitability(tree.legal / tree.legal.sum(axis=1, keepdims=True)), True
    log.info("Training a best response, since the game is too large to compute one.")
    brain_for = partial(brain_of, env=GameVecEnv(rules, 1), behavior=rules.name, seed=seed)
    decisions = _DECISIONS * (5 if rules.is_compiled else 1)
    reply, rival = train_best_response(rules, player, decisions, seed=seed), brain_for(player)
    games = max(_LEAST_GAMES, decisions // (8 * rules.typical_length))
    own, usual = (
        to_the_end(playing_match(rules, (each, rival), games, seed, is_first_alone=True)).outcomes.mean()
        for each in (brain_for(reply), rival)
    )
    return max(0.0, float(own - usual)), False


def train_best_response(
    rules: Rules,
    rival: bytes | str | Brain,
    decisions: int,
    *,
    seed: int,
    check: Callable[[], None] = lambda: None,
) -> bytes:
    """The model of a player who has met `rival` in every seat, over about this many decisions in all."""
    from brainyard.learners.mmd.learner import MMD  # here, since it imports JAX

    seed, env = derive_seed(seed, "best response"), GameVecEnv(rules, _BOARDS)
    learner = MMD(rules.spec, MMDSettings().replace(**_SETTINGS), rules=rules, seed=seed)
    brains, steps = (
        (learner.brain(training=True), brain_of(rival, env, rules.name, seed)),
        env.reset(seed)[rules.name],
    )
    clear_memory(brains[1])
    for done in range(0, decisions, _BOARDS):
        check()
        is_ours, moves = learning_rows(steps, rules.n_players), np.zeros((len(steps), 1), np.int64)
        for brain, rows in zip(brains, (is_ours, ~is_ours), strict=True):
            if rows.any():
                actions = brain.decide(own := steps.rows(rows))
                moves[rows] = actions.discrete
                if rows is is_ours:
                    learner.observe(own, actions, done / decisions)
        steps = env.step({rules.name: Actions(None, moves)})[rules.name]
    return stamped(learner.export(), ModelInfo(rules.name, rules.spec, decisions))
