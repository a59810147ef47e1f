"""The players of a board game, and their moves."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.levels import Level
from brainyard.brains.model import Model
from brainyard.brains.onnx_brain import OnnxBrain
from brainyard.brains.searching.brain import SearchBrain
from brainyard.brains.sessions import read_model
from brainyard.brains.teams import clear_memory
from brainyard.config.players import built_in_player
from brainyard.core.errors import InputError, refusal_listing
from brainyard.core.protocols import Brain
from brainyard.core.seeds import check_seed, derive_seed
from brainyard.core.system.log import log
from brainyard.envs.game_vec_env import GameVecEnv, moves_of, steps_of
from brainyard.games.board import Board
from brainyard.games.rules import Rules, States
from brainyard.play.players import BrainSource, brain_of, refuse_level
from brainyard.search.results import SearchResults, SearchStats
from brainyard.search.settings import MAX_SIMULATIONS


def board_brain(source: BrainSource, rules: Rules, seed: int) -> Brain:
    return brain_of(source, GameVecEnv(rules, 1), rules.name, seed)


def board_players(
    players: list[str],
    rules: Rules,
    simulations: int | None,
    default_simulations: int,
    seed: int,
    *,
    watch: bool = False,
    levels: Sequence[Level | None] | None = None,
) -> list[Brain]:
    """A brain for each model, `random` or `uct:N`. `simulations` is for the models that can search.

    A model with a level has its own number by default, since its levels were measured with that.
    """
    if simulations is not None and not 0 <= simulations <= MAX_SIMULATIONS:
        raise InputError(f"--simulations must be from 0 to {MAX_SIMULATIONS:,}, not {simulations}.")
    check_seed(seed)
    brains: list[Brain] = []
    is_used = False
    for number, (player, level) in enumerate(zip(players, levels or [None] * len(players), strict=True)):
        own_seed = derive_seed(seed, "player", number)
        if name := built_in_player(player):
            refuse_level(name, level)
            brains.append(board_brain(name, rules, own_seed))
            continue
        path = Path(player).expanduser()
        model = Model(read_model(path), player)
        if problems := model.problems(rules.spec):
            raise refusal_listing(f"{player} does not fit {rules.name}", problems)
        can_search = model.search is not None
        if model.search and simulations != 0 and (problems := model.search.problems(rules)):
            raise refusal_listing(f"{player} does not fit {rules.name}", problems)
        if level is not None:  # at once, since a watching brain only warns
            OnnxBrain(path, simulations=0, level=level)
        own = default_simulations if simulations is None and level is None else simulations
        own = own if can_search else None
        brains.append(brain := OnnxBrain(path, seed=own_seed, watch=watch, simulations=own, level=level))
        brain.bind(rules.spec)
        is_used |= can_search
    if simulations and not is_used:
        log.warning("--simulations has no effect, since it is for search models. UCT takes its own: uct:N.")
    return brains


def decided(brain: Brain, rules: Rules, states: States) -> tuple[NDArray[np.int64], SearchResults | None]:
    """The brain's moves in these unfinished states, and what its search found, if it has one."""
    steps = steps_of(rules, states, np.arange(len(states)))
    assert steps.action_masks is not None
    moves = moves_of(brain.decide(steps), steps.action_masks)
    searcher = searcher_of(brain)
    return moves, searcher.last if searcher else None


def decided_on(brain: Brain, board: Board) -> tuple[int, SearchStats | None]:
    """The same for one board, in any order of calls: a model with memory first sees its earlier turns."""
    remembers = isinstance(brain, OnnxBrain) and brain.is_ready() and brain.model.memory_size
    clear_memory(brain)
    for each in (*(board.earlier_turns() if remembers else ()), board):
        moves, found = decided(brain, board.rules, board.rules.batch([each.state]))
    return int(moves[0]), found.stats(0) if found else None


def searcher_of(brain: Brain) -> SearchBrain | None:
    inner = brain.searcher if isinstance(brain, OnnxBrain) else brain
    return inner if isinstance(inner, SearchBrain) else None
