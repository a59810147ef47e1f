"""The card games of pgx behind the `Game` protocol, so that they learn as games with secrets do."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from brainyard.games.chance import MAX_OUTCOME

# pgx does not say which games hide something. These do, and use chance only to shuffle at the start.
CARD_GAMES = ("kuhn_poker", "leduc_holdem", "sparrow_mahjong")
_MOVER, _IS_OVER = range(2)

# None before the shuffle. Then all that the rules say of a position, followed by pgx's own state.
CardState = NDArray[np.float32] | None


class PgxCardGame:
    """One of `CARD_GAMES`. A move is one compiled call, and every question after it only reads an array."""

    hidden_information = outcomes_are_points = True

    def __init__(self, env: Any) -> None:
        self.name, self.n_players, self.n_actions = str(env.id), int(env.num_players), int(env.num_actions)
        first = env.init(jax.random.key(0))
        self._legal = slice(2 + self.n_players, 2 + self.n_players + self.n_actions)
        self._seen = slice(
            self._legal.stop, self._legal.stop + self.n_players * math.prod(first.observation.shape)
        )
        unpacked = ravel_pytree(first)[1]

        def packed(state: PyTree) -> Array:
            seats = jnp.arange(self.n_players, dtype=state.current_player.dtype)
            seen = jax.vmap(lambda seat: env.observe(state.replace(current_player=seat)))(seats)
            facts = state.current_player, state.terminated | state.truncated, state.rewards
            parts = *facts, state.legal_action_mask, seen, ravel_pytree(state)[0]
            return jnp.concatenate([jnp.ravel(each).astype(jnp.float32) for each in parts])

        self._deal = jax.jit(lambda seed: packed(env.init(jax.random.key(seed))))
        self._move = jax.jit(lambda state, move: packed(env.step(unpacked(state[self._seen.stop :]), move)))

    def start(self) -> CardState:
        return None

    def chance_outcomes(self, state: CardState) -> int | None:
        return MAX_OUTCOME + 1 if state is None else None

    def play(self, state: CardState, action: int) -> CardState:
        return np.array(self._deal(action) if state is None else self._move(state, action))

    def to_play(self, state: NDArray[np.float32]) -> int:
        return int(state[_MOVER])

    def legal(self, state: NDArray[np.float32]) -> NDArray[np.bool_]:
        return state[self._legal] > 0

    def outcome(self, state: CardState) -> NDArray[np.float32] | None:
        return state[2 : self._legal.start] if state is not None and state[_IS_OVER] else None

    def features(self, state: NDArray[np.float32], player: int) -> NDArray[np.float32]:
        seen: NDArray[np.float32] = state[self._seen].reshape(self.n_players, -1)[player]
        return seen
