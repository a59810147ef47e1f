from functools import partial

import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from worlds import QUICK, Aim, Clock, Crowd, Match

import brainyard
from brainyard import Actions, InputError, make_env
from brainyard.envs.python_target import PythonTarget
from brainyard.envs.user_env import as_vec_env
from brainyard.evaluation.episodes import LocalEvaluation
from brainyard.evaluation.requests import Request, to_the_end


class FirstAction:
    def decide(self, steps):
        return Actions(discrete=np.zeros((len(steps), 1)))


def play(env, episodes, seed=0, max_steps=1000):
    request = Request(dict.fromkeys(env.specs, FirstAction()), tuple(env.specs), episodes, seed)
    played = to_the_end(LocalEvaluation(as_vec_env(env), max_steps).playing(request))
    return {name: returns.values for name, returns in played.returns.items()}


class ShortOrLong(Clock):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = self.np_random.choice([1, 21])
        return result


@pytest.mark.parametrize("target", [ShortOrLong, lambda num_envs: SyncVectorEnv([ShortOrLong] * num_envs)])
def test_short_episodes_are_not_favoured(target):
    env = PythonTarget(target).open_for_evaluation(16, {})
    returns = np.concatenate([play(env, 16, seed)["ShortOrLong"] for seed in range(40)])
    assert len(returns) == 640
    assert returns.mean() == pytest.approx(11, abs=1.2)  # the first 16 to finish average under 4


def test_a_quick_agent_counts_no_more_often_than_a_slow_one():
    env = make_env(SyncVectorEnv([partial(Clock, 1), partial(Clock, 30)]))
    assert sorted(play(env, 10)["Clock"]) == [1] * 5 + [30] * 5


def test_a_seed_gives_the_same_episodes_whatever_was_played_before():
    env = PythonTarget(partial(Match, noise=1)).open_for_evaluation(4, {})
    first, other, again = (play(env, 11, seed)["Match"] for seed in (0, 1, 0))
    assert len(set(first) | set(other)) == 22
    assert (first == again).all()


def test_every_behaviour_gets_its_episodes():
    assert {name: len(returns) for name, returns in play(Crowd(), 25).items()} == {
        "hares": 25,
        "tortoises": 25,
    }


def test_an_endless_episode_is_cut_off_with_a_warning(caplog):
    assert play(make_env(partial(Clock, 10**9), 2), 2, max_steps=50)["Clock"].tolist() == [50, 50]
    assert "did not end within 50 steps" in caplog.text


def test_evaluate_agrees_with_a_plain_gymnasium_loop():
    model = brainyard.train(Aim, max_opts=2, **QUICK).best_model
    brain, env = brainyard.load(model), Aim()
    returns = [env.step(brain.act(env.reset(seed=seed)[0]))[1] for seed in range(2000)]
    score = brainyard.evaluate(model, Aim, episodes=2000)
    assert score.episodes == 2000
    assert score.mean == pytest.approx(np.mean(returns), abs=3 * (score.ci95[1] - score.mean))
    with pytest.raises(InputError, match=r"(?s)cannot be used.*number of observations.*continuous actions"):
        brainyard.evaluate(model, Match)
