"""The suite's own set-up: randomness that repeats, and waits that end."""

import random
import secrets
import sys
import threading

import entropy
import gymnasium
import numpy as np
import pytest
from deadlines import join, running, wait_until
from unity_players import ask_peer

import brainyard
from brainyard.brains.model_info import ModelInfo
from brainyard.runs.best_file import stamped

SPEC = brainyard.BehaviorSpec((brainyard.ObservationSpec((3,)),), brainyard.ActionSpec(2))
STEPS = brainyard.Steps(range(4), [np.zeros((4, 3))])


def sampling_model():
    model = stamped(brainyard.PPO(SPEC).export(), ModelInfo("A", SPEC, 0))
    return brainyard.OnnxBrain(model, deterministic=False).decide(STEPS).continuous.tolist()


UNSEEDED = {
    "numpy": lambda: np.random.default_rng().random(),
    "numpy's global": lambda: np.random.random(),  # noqa: NPY002
    "random": lambda: random.Random().random(),
    "random's global": random.random,
    "the system's": lambda: random.SystemRandom().randrange(2**31),
    "secrets": lambda: secrets.randbelow(2**31),
    "a space": lambda: gymnasium.spaces.Box(0, 1).sample().tolist(),
    "a scene": lambda: brainyard.make_env("balance").rng.random(),
    "a random brain": lambda: brainyard.RandomBrain(SPEC.actions).decide(STEPS).continuous.tolist(),
    "a model that samples": sampling_model,
}


@pytest.mark.parametrize("draw", UNSEEDED.values(), ids=UNSEEDED)
def test_unseeded_draws_differ_from_each_other_and_repeat_with_the_suites_seed(draw, pytestconfig):
    first, second = draw(), draw()
    assert first != second
    entropy.restart(pytestconfig.option.seed)
    assert [draw(), draw()] == [first, second]
    entropy.restart(pytestconfig.option.seed + 1)
    assert draw() != first


def test_a_wait_that_would_never_end_fails():
    with pytest.raises(AssertionError, match="did not happen"):
        wait_until(lambda: False, seconds=0)
    release = threading.Event()
    (thread := threading.Thread(target=release.wait, args=[60])).start()
    with pytest.raises(AssertionError, match="did not end"):
        join(thread, seconds=0)
    release.set()


def test_a_process_does_not_outlive_its_block():
    with running([sys.executable, "-c", "import time; time.sleep(60)"]) as process:
        assert process.poll() is None
    assert process.returncode


def test_only_a_marked_test_may_install_the_peer():
    with pytest.raises(pytest.fail.Exception, match=r"mark\.peer"):
        ask_peer("side_channels", None)
