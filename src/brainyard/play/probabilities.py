"""How likely a model is to make each move of a board game, without search."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from brainyard.brains.model import Model
from brainyard.brains.model_info import RECURRENT_IN, RECURRENT_OUT
from brainyard.brains.sessions import open_session, with_outputs
from brainyard.core.steps import Steps
from brainyard.export.network import Network
from brainyard.games.board import Board
from brainyard.games.tree import GameTree

Floats = NDArray[np.float32]


class MovePolicy:
    """A model's policy as it plays: its likeliest move for certain, unless it samples or has a `level`."""

    def __init__(self, model: Model, level: float = 1.0) -> None:
        (self._logits,), is_greedy = Network(model.data, model.source).logits()
        self._model, self._temperature = model, float(not (is_greedy or model.plays_deterministically))
        if level < 1 and model.levels:
            self._temperature += model.levels.handicap(level, searches=False).temperature
        self._session = open_session(with_outputs(model.data, [self._logits]), model.source)

    def __call__(
        self, features: Floats, legal: NDArray[np.bool_], memory: Floats
    ) -> tuple[NDArray[np.float64], Floats]:
        """The probabilities, and the memory after these decisions."""
        seen = features.reshape(-1, *self._model.info.spec.observations[0].shape)
        feed = self._model.feed(Steps(np.arange(len(seen)), [seen], action_masks=legal))
        if self._model.memory_size:
            logits, after = self._session.run(
                [self._logits, RECURRENT_OUT], feed | {RECURRENT_IN: memory[:, None]}
            )
            memory = after.reshape(memory.shape)
        else:
            (logits,) = self._session.run([self._logits], feed)
        logits = np.where(legal, logits.astype(np.float64), -np.inf)
        if not self._temperature:
            return 1.0 * (np.arange(legal.shape[1]) == logits.argmax(axis=1, keepdims=True)), memory
        weights = np.exp((logits - logits.max(axis=1, keepdims=True)) / self._temperature)
        return weights / weights.sum(axis=1, keepdims=True), memory

    def at(self, boards: Sequence[Board]) -> NDArray[np.float64]:
        """The probabilities on these boards, at each of which a player is to move."""
        rules, memory = boards[0].rules, np.zeros((len(boards), self._model.memory_size), np.float32)
        for row, board in enumerate(boards if memory.size else ()):
            for earlier in board.earlier_turns():
                memory[row] = self(earlier.view.features, earlier.view.legal, memory[[row]])[1][0]
        view = rules.view(rules.batch([board.state for board in boards]))
        return self(view.features, view.legal, memory)[0]

    def over(self, tree: GameTree) -> NDArray[np.float64]:
        """The probabilities in every information set."""
        policy = np.zeros(tree.legal.shape)
        memories = np.zeros((len(policy) + 1, self._model.memory_size), np.float32)  # the last stays blank
        for sets in tree.levels():
            before = memories[tree.earlier[sets] // tree.legal.shape[1]]
            policy[sets], memories[sets] = self(tree.features[sets], tree.legal[sets], before)
        return policy
