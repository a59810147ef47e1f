"""Named rewards, and statistics that belong to one agent's episode."""

import numpy as np
import pytest
from hypothesis import given, strategies

import brainyard
from brainyard import Actions, ActionSpec, Agent, InputError, Scene

NAMES = strategies.sampled_from([None, "a", "b"])
PAYMENTS = strategies.lists(
    strategies.tuples(strategies.sampled_from(["add", "set", "group"]), NAMES, strategies.integers(-5, 5)),
    max_size=4,
)


class Paid(Agent):
    """Is paid as its script says: a list of payments for each decision."""

    observation_size, actions, group = 1, ActionSpec(1), 1

    def __init__(self, script, behavior="Paid"):
        self.script, self.max_steps, self.behavior = script, len(script), behavior

    def observe(self):
        return [self.rng.random()]

    def act(self, actions):
        self.record_statistic("age", self.episode_steps)
        for kind, name, amount in self.script[self.episode_steps]:
            if kind == "group":
                self.scene.add_group_reward(1, amount, name=name)
            else:
                (self.add_reward if kind == "add" else self.set_reward)(amount, name=name)


@given(strategies.lists(PAYMENTS, min_size=1, max_size=4))
def test_the_parts_add_up_to_the_return(script):
    expected = {None: 0, "a": 0, "b": 0}
    for payments in script:
        last_set = max((at for at, each in enumerate(payments) if each[0] == "set"), default=0)
        for at, (kind, name, amount) in enumerate(payments):
            expected[name] += amount * (kind == "group" or at >= last_set)
    scene = Scene(Paid(script))
    batches = scene.reset(0)
    for episode in range(2):
        total = 0
        for _ in script:
            batches = scene.step({"Paid": Actions(np.zeros((len(batches["Paid"]), 1)))})
            total += batches["Paid"].total_rewards.sum()
        own, means = scene.episode_statistics("Paid", 0, is_one_arena=True), scene.statistics()
        assert total == sum(expected.values()) and own["age"] == means["age"] == (len(script) - 1) / 2
        for name in "ab":
            assert own.get(f"Reward/{name}", 0) == means.get(f"Reward/Paid/{name}", 0) == expected[name]
        if episode and len(means) > 1:
            assert means["Reward/Paid/(unnamed)"] == expected[None]


@pytest.mark.long
def test_each_behaviour_gets_its_own_parts_in_its_records():
    def scene():
        return Scene(Paid([[("add", "hit", 2)]], "A"), Paid([[("add", "hit", 3), ("add", None, 1)]] * 2, "B"))

    quick = {"hyperparameters": {"buffer_size": 256}, "algo": "ppo", "eval_interval": 0, "progress": False}
    table = brainyard.train(scene, max_steps=1000, n_episodes_per_eval=2, **quick).records()
    rows = zip(
        table["behavior"], table["statistics/Reward/hit"], table["statistics/Reward/(unnamed)"], strict=True
    )
    assert {each for each in rows if each[1]} == {("A", 2, 0), ("B", 6, 2)}


def test_a_name_for_every_payment_is_refused():
    agent = Scene().add(Paid([[]]))
    with pytest.raises(InputError, match="one name for all of a kind"):
        for count in range(200):
            agent.add_reward(1, name=f"enemy {count}")
