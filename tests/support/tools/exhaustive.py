"""Playing a brain against every possible line of a small game."""

import numpy as np

from brainyard.play.board_players import decided


def worst_outcome(brain, rules, seat):
    """The least that the brain gets in `seat`, whatever the others play."""
    states, worst = rules.start(1), np.inf
    while True:
        view = rules.view(states)
        worst = min(worst, view.outcomes[view.is_over, seat].min(initial=np.inf))
        rows = np.flatnonzero(~view.is_over)
        if not len(rows):
            return float(worst)
        # In the games that this is used on, the features and the mover tell a position.
        keys = np.column_stack([view.features, view.to_play])[rows]
        rows = rows[np.unique(keys, axis=0, return_index=True)[1]]
        moves, is_ours = view.legal[rows], view.to_play[rows] == seat
        if is_ours.any():
            chosen = decided(brain, rules, states[rows[is_ours]])[0]
            moves[is_ours] = np.arange(rules.n_actions) == chosen[:, None]
        parents, actions = np.nonzero(moves)
        states = rules.play(states[rows[parents]], actions)
