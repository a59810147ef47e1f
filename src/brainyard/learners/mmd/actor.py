"""The brain that plays while MMD trains. It needs no JAX, so workers can run it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.teams import clear_memory
from brainyard.core.protocols import Brain, Portable
from brainyard.core.steps import Actions, Steps
from brainyard.games.rules import Rules, random_actions, rules_in


def learning_rows(steps: Steps, n_players: int) -> NDArray[np.bool_]:
    """One seat of each board learns. They go round from board to board."""
    boards, seats = np.divmod(steps.agent_ids, n_players)
    return np.asarray(seats == boards % n_players)


@dataclass(frozen=True)
class ExploringModel:
    """All that an `ExploringActor` is made from, in a form that can go to another process."""

    policy: Portable
    n_players: int
    random_moves: float

    def brain(self, rng: np.random.Generator, earlier: Brain | None = None) -> Brain:
        inner = self.policy.brain(rng, earlier.inner if isinstance(earlier, ExploringActor) else None)
        return ExploringActor(inner, lambda: self.policy, self.n_players, self.random_moves, rng)


@dataclass(eq=False)
class ExploringActor:
    """Plays the policy in every seat, but the seat that learns makes some moves at random.

    So the critic comes to know moves that the policy has given up. The other seats keep to the policy, or
    the learner would draw wrong conclusions about their cards.
    """

    inner: Brain
    portable_inner: Callable[[], Portable]
    n_players: int
    random_moves: float
    rng: np.random.Generator

    def portable(self) -> ExploringModel:
        return ExploringModel(self.portable_inner(), self.n_players, self.random_moves)

    def clear_memory(self) -> None:
        clear_memory(self.inner)

    def decide(self, steps: Steps) -> Actions:
        rules = rules_in(steps)
        assert rules and steps.action_masks is not None
        actions, learns = self.inner.decide(steps), learning_rows(steps, self.n_players)
        is_random, moves = learns & (self.rng.random(len(steps)) < self.random_moves), actions.discrete
        moves[is_random, 0] = random_actions(steps.action_masks[is_random], self.rng)
        own = {"choices": moves, "learns": learns, "is_random": is_random}
        others = seen_by_others(rules, steps, learns & ~steps.done)
        return Actions(None, moves, {**actions.extras, **own, **others})


def seen_by_others(rules: Rules, steps: Steps, rows: NDArray[np.bool_]) -> dict[str, np.ndarray]:
    """For the critic: what each of the other players sees in these rows, from the next seat onwards."""
    assert steps.states is not None
    columns = {}
    for offset in range(1, rules.n_players):
        seen = columns[f"other_{offset}"] = np.zeros((len(steps), *rules.feature_shape), np.float32)
        seats = (steps.agent_ids[rows] + offset) % rules.n_players
        seen[rows] = rules.features(steps.states[rows], seats).reshape(-1, *rules.feature_shape)
    return columns
