from worlds import vector_spec

from brainyard import PPO, NetworkSettings, PPOSettings
from brainyard.learners.protocol import LearnerCapabilities, capabilities_of


class Plain:
    def brain(self, training):
        raise AssertionError("reading its capabilities must not ask for a brain")

    def observe(self, steps, actions, progress): ...

    def state(self): ...

    def restore(self, state, *, weights_only=False): ...

    def export(self): ...


def test_a_learner_with_no_optional_member_gets_defaults_that_do_nothing():
    found = capabilities_of(Plain())
    assert found == LearnerCapabilities()
    hooks = (found.expect_lag, found.abandon_episodes, found.explore_again, found.replay_arrays)
    assert [hook() for hook in hooks] == [None] * 4


def test_a_users_hook_is_found():
    class Told(Plain, list):
        def abandon_episodes(self):
            self.append("abandoned")

    capabilities_of(learner := Told()).abandon_episodes()
    assert learner == ["abandoned"]


def test_a_built_in_learner_is_read_and_is_a_users_once_it_exports_in_its_own_way():
    class Own(PPO):
        def export(self): ...

    settings = PPOSettings(buffer_size=300, reward_strength=0.5)
    found = capabilities_of(PPO(vector_spec(), settings, NetworkSettings(normalize=False)))
    assert (found.steps_per_opt, found.reward_strength, found.normalizes) == (300, 0.5, False)
    assert (found.is_built_in, found.imitates, found.portable().spec) == (True, False, vector_spec())
    assert not capabilities_of(Own(vector_spec())).is_built_in
