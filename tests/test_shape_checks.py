"""Array shapes are checked while the tests run, and only then."""

import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from deadlines import DEADLINE
from jaxtyping import TypeCheckError

from brainyard.learners.ppo.losses import value_loss
from brainyard.nets.normalizer import Normalizer

AS_A_USER = """
import sys, numpy as np
from brainyard.nets.normalizer import Normalizer
print(Normalizer(np.zeros(3), np.ones(3))(np.zeros(3)).shape, "beartype" in sys.modules)
"""


def test_a_network_refuses_an_array_without_its_batch_axis():
    normalizer = Normalizer(np.zeros(3), np.ones(3))
    assert normalizer(np.zeros((1, 3))).shape == (1, 3)
    with pytest.raises(TypeCheckError):
        normalizer(np.zeros(3))


def test_a_loss_refuses_arrays_that_would_broadcast():
    assert value_loss(jnp.zeros((4, 1)), jnp.ones((4, 1))) == 1
    with pytest.raises(TypeCheckError):
        value_loss(jnp.zeros((4, 1)), jnp.ones((1, 4)))


def test_users_do_not_pay_for_the_checks():
    output = subprocess.check_output([sys.executable, "-c", AS_A_USER], text=True, timeout=DEADLINE)
    assert output.split() == ["(3,)", "False"]
