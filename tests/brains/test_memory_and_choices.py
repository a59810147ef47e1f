import numpy as np
from scipy.special import softmax

from brainyard import ActionSpec, Steps
from brainyard.brains.memory import AgentMemory
from brainyard.brains.simple import best_choices


def test_memory_forgets_only_the_agents_that_have_been_silent_for_longest(monkeypatch):
    monkeypatch.setattr("brainyard.brains.memory.MAX_SILENT_AGENTS", 3)
    memory, steady = AgentMemory(1), [100, 101, 102, 103, 104]
    for passer in reversed(range(20)):
        steps = Steps([passer, *steady], [])
        memory.remember(steps, memory.recall(steps) + 1)
    assert len(memory) == 9
    assert memory.recall(Steps([*range(6), *steady], [])).ravel().tolist() == [1] * 4 + [0] * 2 + [20] * 5


def test_the_best_choice_under_gumbel_noise_is_a_sample_of_the_legal_ones():
    spec, rows = ActionSpec(0, (3, 2), starts=(-1, 5)), 20_000
    logits, legal = np.array([0.0, 9, 1, 0.5, -0.5]), [True, False, True, True, True]
    noisy = logits + np.random.default_rng(0).gumbel(size=(rows, 5))
    first, second = best_choices(spec, noisy, Steps(range(rows), [], action_masks=[legal] * rows)).T
    np.testing.assert_allclose(np.bincount(first + 1) / rows, softmax([0, -np.inf, 1]), atol=0.015)
    np.testing.assert_allclose(np.bincount(second - 5) / rows, softmax([0.5, -0.5]), atol=0.015)
