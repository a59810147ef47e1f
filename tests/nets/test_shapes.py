"""The tests run with the shapes in the annotations checked."""

import jax.numpy as jnp
import numpy as np
import pytest
from jaxtyping import TypeCheckError

from brainyard.nets.layers import Linear
from brainyard.nets.planner import Support


def test_a_layer_whose_bias_would_broadcast_is_refused():
    with pytest.raises(TypeCheckError, match="bias"):
        Linear(np.zeros((3, 4), np.float32), np.zeros(1, np.float32))


def test_a_loss_whose_targets_would_broadcast_is_refused():
    with pytest.raises(TypeCheckError, match="targets"):
        Support(1, 1.0).loss(jnp.zeros((5, 1)), np.zeros(5, np.float32))
