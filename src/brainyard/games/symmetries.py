"""A game's symmetries as tables of indices."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.games.protocol import Game, GameExtras


class Symmetries(NamedTuple):
    """A row for each symmetry, the identity first. The image of flat features `x` is `x[features[row]]`."""

    features: NDArray[np.int32]
    actions: NDArray[np.int32]

    @classmethod
    def identity(cls, n_features: int, n_actions: int) -> "Symmetries":
        return cls(np.arange(n_features, dtype=np.int32)[None], np.arange(n_actions, dtype=np.int32)[None])

    @classmethod
    def of(cls, game: Game, feature_shape: tuple[int, ...]) -> "Symmetries":
        """A game's, found by letting it rearrange arrays that hold their own indices."""
        (features,), (actions,) = cls.identity(int(np.prod(feature_shape)), game.n_actions)
        rearrange = GameExtras.of(game).symmetries
        images = [(features, actions), *rearrange(features.reshape(feature_shape).copy(), actions.copy())]
        distinct = dict.fromkeys(
            (tuple(np.ravel(seen).tolist()), tuple(np.ravel(done).tolist())) for seen, done in images
        )
        if any(
            sorted(seen) != features.tolist() or sorted(done) != actions.tolist() for seen, done in distinct
        ):
            raise InputError("symmetries() may only rearrange the entries of the two arrays that it is given")
        return cls(*(np.array(side, np.int32) for side in zip(*distinct, strict=True)))
