"""The optimiser loop, against Optax's own optimisers stepped one minibatch at a time."""

import jax
import numpy as np
import optax
import pytest

from brainyard.learners.common.minibatches import Dataset, Minibatches
from brainyard.learners.common.optim import Optimizer, TrainState
from brainyard.nets.normalizer import Inputs

RNG = np.random.default_rng(0)
NETWORK = {"matrix": RNG.standard_normal((32, 40), "f4"), "bias": RNG.standard_normal(40, "f4")}
FEATURES, WANTED = RNG.standard_normal((256, 32), "f4"), RNG.standard_normal((256, 40), "f4")
DATA = Dataset(Inputs.of([None]), [FEATURES], np.arange(256), WANTED)
ROWS = Minibatches.in_order(4, 64).rows


def loss(network, features, wanted, target=None):
    error = ((features @ network["matrix"] + network["bias"] - wanted) ** 2).mean()
    return error, {"error": error}


@pytest.mark.parametrize("uses_muon", [False, True])
def test_the_loop_takes_optaxs_steps_also_through_a_checkpoint(uses_muon):
    adam = optax.adamw(0.01, eps=1e-5, weight_decay=0.1)
    muon = optax.contrib.muon(0.01, ns_steps=4, beta=0.9, weight_decay=0.1, consistent_rms=0.2)
    by_name = optax.partition({"matrix": muon if uses_muon else adam, "bias": adam}, {x: x for x in NETWORK})
    peer = optax.chain(optax.clip_by_global_norm(0.5), by_name)

    @jax.jit
    def peer_step(weights, moments, features, wanted):
        gradient = jax.grad(loss, has_aux=True)(weights, features, wanted)[0]
        updates, moments = peer.update(gradient, moments, weights)
        return optax.apply_updates(weights, updates), moments

    weights, moments, target = NETWORK, peer.init(NETWORK), NETWORK["bias"]
    for number, rows in enumerate(ROWS, 1):
        weights, moments = peer_step(weights, moments, FEATURES[rows], WANTED[rows])
        target = target + 0.25 * (np.asarray(weights["bias"]) - target) * (number % 2 == 0)

    optimizer = Optimizer(0.01, 0.5, 0.1, tau=0.25, target_update_interval=2)
    state = TrainState.start(NETWORK, with_target=True, uses_muon=uses_muon)
    state, history = state.trained(loss, DATA, Minibatches(ROWS, 3), optimizer)
    blank = state.restarted(jax.tree.map(np.zeros_like, NETWORK))
    resumed = blank.restored(state.arrays("net"), "net")
    arrays = resumed.trained(loss, DATA, Minibatches(ROWS[::-1], 1), optimizer)[0].arrays("net")

    assert len(history["error"]) == 3
    assert history["error"][0] == pytest.approx(loss(NETWORK, FEATURES[:64], WANTED[:64])[0], rel=1e-5)
    for name in NETWORK:
        np.testing.assert_allclose(arrays[f"net.{name}"], weights[name], atol=1e-5)
    np.testing.assert_allclose(arrays["target.bias"], target, atol=1e-5)
