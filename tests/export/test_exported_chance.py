"""The searches in JavaScript and C# where there is chance, beside Brainyard's own."""

import numpy as np
import pytest
from exported import Exported
from zoo import model_of, rules_of

from brainyard import OnnxBrain, Steps
from brainyard.envs.game_vec_env import steps_of
from brainyard.games.board import Board
from brainyard.games.pig import MOVES

pytestmark = [pytest.mark.engine, pytest.mark.parametrize("language", ["js", "cs"])]


def whole_game(rules):
    """The rows that a driver reads, and the states of those at their head, where a player is to move."""
    boards, movers, found, links = [Board.start(rules)], [0], {}, []
    for board, mover in zip(boards, movers, strict=True):
        links.append(np.zeros(6, int))
        for move in board.legal_moves:
            after = board.play(move)
            key = repr(after.state[:MOVES] if rules.name == "pig" else after.state)  # less the count of moves
            links[-1][move] = found.setdefault(key, len(boards))
            if links[-1][move] == len(boards):
                boards.append(after)
                movers.append(mover if after.to_play in (None, -1) else after.to_play)
    states = rules.batch([board.state for board in boards])
    view, chances = rules.view(states), np.zeros((len(states), 6))
    order = np.argsort(~view.legal.any(axis=1), kind="stable")
    links = np.argsort(order)[np.array(links)]
    for row, board in enumerate(boards):
        if board.chances:
            chances[row, board.chances.numbers] = board.chances.probabilities
    points = rules.points(states) if rules.pays_along else np.zeros(len(states))
    seen, players = rules.features(states, np.array(movers)), np.where(view.is_over, -1, movers)
    columns = [seen, view.legal, players, view.outcomes, links[:, : rules.n_actions], chances, links, points]
    return np.column_stack(columns)[order], states[order][: view.legal.any(axis=1).sum()][:100]


@pytest.mark.parametrize("kind", ["dice", "points", "afterstates"])
def test_it_values_and_chooses_as_brainyards_search_does(kind, language):
    """Rounding may change the order in which outcomes are tried, and some trees with it."""
    model, rules = model_of(kind), rules_of(kind)
    if rules:
        rows, states = whole_game(rules)
        steps = steps_of(rules, states, np.arange(len(states)))
    else:
        seen = np.random.default_rng(0).standard_normal((100, 3), np.float32)
        rows, steps = np.hstack([seen, np.ones_like(seen)]), Steps(range(100), [seen])
    loaded, exported = OnnxBrain(model.data), Exported(model, language, "out", driver="search")
    chosen, expected = loaded.decide(steps).discrete[:, 0], loaded.searcher.last
    found = exported.answers(rows, 3 + model.search.n_actions, len(steps), 1, 1, 0)
    values = np.take_along_axis(expected.values, expected.to_play[:, None], 1)[:, 0]
    assert np.isclose(found[:, 1], values, 1e-3, 1e-3).mean() > 0.6
    assert (found[:, -1] == chosen).mean() >= 0.9
    if language == "js":  # the search's driver in C# does not call the example
        exported.run_own_programs()
