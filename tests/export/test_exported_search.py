"""The searches in JavaScript and C#, beside Brainyard's own."""

import numpy as np
import pytest
from exported import Exported
from zoo import SEARCHERS, model_of, rules_of, with_ladder

from brainyard import OnnxBrain, Steps
from brainyard.brains.levels import Handicap
from brainyard.envs.game_vec_env import steps_of

pytestmark = [pytest.mark.engine, pytest.mark.parametrize("language", ["js", "cs"])]
COUNT = 120


def whole_game(rules):
    """Every position, and where each action leads. The first are unfinished, and from all stages."""
    found, states, moves = {}, [rules.start(1)], []
    for state in states:
        view = rules.view(state)
        moves.append(np.zeros(rules.n_actions))
        for action in () if view.is_over[0] else np.flatnonzero(view.legal[0]):
            after = rules.play(state, np.array([action]))
            moves[-1][action] = found.setdefault(repr(after.tolist()), len(states))
            if moves[-1][action] == len(states):
                states.append(after)
    states = np.concatenate(states)
    order = np.lexsort([np.random.default_rng(0).random(len(states)), rules.view(states).is_over])
    return states[order], np.argsort(order)[np.array(moves, int)[order]]


class Positions:
    """The rows that a driver reads, and the same positions as steps."""

    def __init__(self, kind):
        model, rng = model_of(kind), np.random.default_rng(0)
        if rules := rules_of(kind):
            states, moves = whole_game(rules)
            view = rules.view(states)
            self.count = min(COUNT, (~view.is_over).sum())
            self.steps, columns = (
                steps_of(rules, states[: self.count], np.arange(self.count)),
                [view.features, view.legal],
            )
            if model.search.algo == "alphazero":
                columns += [np.where(view.is_over, -1, view.to_play), view.outcomes, moves]
        else:
            spec, self.count = model.info.spec.with_frames(1), COUNT
            seen = [rng.standard_normal((COUNT, each.size), np.float32) for each in spec.observations]
            masks = spec.actions.with_a_choice(rng.random((COUNT, spec.actions.mask_size)) < 0.8, True)
            columns = [*seen, masks]
            if model.info.spec.frames > 1:  # the driver's one agent has seen the row before
                seen = [np.hstack([np.vstack([0 * each[:1], each[:-1]]), each]) for each in seen]
            self.steps = Steps(range(COUNT), seen, action_masks=masks)
        self.rows, self._width = np.column_stack(columns), 2 + model.search.n_actions

    def searched(self, brain, *, deterministic=True, level=1, milliseconds=0):
        """Into how many slices each search was cut, its value, its visits and its choices."""
        width, options = (
            self._width + len(brain.spec.actions.starts),
            (int(deterministic), level, milliseconds),
        )
        found = brain.answers(self.rows, width, self.count, *options)
        return found[:, 0], found[:, 1], found[:, 2 : self._width], found[:, self._width :]


@pytest.mark.parametrize("kind", SEARCHERS)
def test_it_visits_and_chooses_as_brainyards_search_does(kind, language):
    positions, loaded = Positions(kind), OnnxBrain(model_of(kind).data)
    chosen, expected = loaded.decide(positions.steps).discrete, loaded.searcher.last
    brain = Exported(model_of(kind), language, "out", driver="search")
    slices, values, visits, choices = positions.searched(brain)
    assert (slices == visits.sum(axis=1)).all()
    # Rounding may turn a close choice, and the rest of that tree with it. A solved root ends ours early.
    is_same = (visits == expected.visits).all(axis=1) | expected.is_solved
    assert is_same.mean() > 0.9 and not expected.is_solved.all()
    assert (choices == chosen)[is_same].all()
    own_values = np.take_along_axis(expected.values, expected.to_play[:, None], 1)[:, 0]
    assert np.isclose(values, own_values, 1e-3, 1e-3).mean() > 0.9


@pytest.mark.parametrize("kind", ["alphazero", "gumbel"])
def test_levels_samples_and_a_budget_of_time(kind, language):
    model, positions = with_ladder(model_of(kind), Handicap(temperature=3, simulations=2)), Positions(kind)
    brain, own = Exported(model, language, "out", driver="search"), model.search.settings["simulations"]
    *_, best = positions.searched(brain)
    _, _, visits, weak = positions.searched(brain, level=0.5)
    loaded = OnnxBrain(model.data, level=0.5, seed=0)
    theirs = loaded.decide(positions.steps).discrete
    assert visits.sum(axis=1).max() == loaded.searcher.settings.simulations == own / 2 + 1
    assert (
        0.1
        < (weak != best).any(axis=1).mean()
        == pytest.approx((theirs != best).any(axis=1).mean(), abs=0.15)
    )
    _, _, visits, drawn = positions.searched(brain, deterministic=False)
    assert (drawn != best).any()
    _, _, visits, timed = positions.searched(brain, milliseconds=10)
    assert visits.sum(axis=1).max() > own
    for choices in (weak, drawn, timed):
        actions = brain.spec.actions
        columns = choices.astype(int) - actions.starts + [part.start for part in actions.branch_slices]
        assert np.take_along_axis(positions.steps.action_masks, columns, 1).all()
