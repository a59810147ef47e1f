"""Workers run the game that the user set up, or are not used."""

import subprocess
import sys
from pathlib import Path

import pytest

GAME = """
import time
import gymnasium
import rules

GOAL = 0
SHAPE = {"size": 0}

def bonus():
    return 0

class Game(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (3,)), gymnasium.spaces.Discrete(2)
    level, lock = 0, None

    def __init__(self, pause=0.0, shape=SHAPE):
        self.pause, self.shape = pause, shape

    def reset(self, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        import lazy
        time.sleep(self.pause)
        reward = GOAL + self.level + self.shape["size"] + bonus() + rules.PRIZE + lazy.EXTRA + rules.toll()
        return self.reset()[0], reward, True, False, {}
"""
START = """
import logging, pathlib, threading, psutil
import brainyard, game, lazy, rules

logging.basicConfig()
psutil.cpu_percent = lambda: 0

class Rewards(set):
    in_workers = 0

    def write(self, record):
        self.update(record[key] for key in ("mean_reward", "mean_cum_eval_reward") if key in record)
        pathlib.Path("rules.py").write_text("half an edit (")
        if self.in_workers < 3 and "statistics/Workers/Policy lag" in record:
            self.in_workers += 1
            if self.in_workers == 3:  # once: a second Ctrl-C would cut the run's ending short
                raise KeyboardInterrupt

def train(target, **options):
    sizes = {"buffer_size": 128, "batch_size": 64, "num_epoch": 4, "learning_rate": 5e-3}
    rewards = Rewards()
    options = {"max_time": 100, "hyperparameters": sizes, "eval_interval": 1, **options}
    brainyard.train(target, num_envs=2, progress=False, recorders=[rewards], **options)
    print(*rewards, rewards.in_workers)
"""
CHANGES = """
game.GOAL, game.Game.level, game.SHAPE["size"], rules.PRIZE, lazy.EXTRA = 1, 2, 4, 8, 16
game.bonus = lambda: 32
"""
SLOW = "train(game.Game, env_args={'pause': 0.002}"


def run(script):
    Path("game.py").write_text(GAME)
    Path("rules.py").write_text("PRIZE = 0\ndef toll(): return 0")
    Path("lazy.py").write_text("EXTRA = 0")
    Path("script.py").write_text(START + script)
    return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=200)


@pytest.mark.long
@pytest.mark.parametrize(
    "call", [f"{SLOW})", "train('game.py:Game', workers=2)"], ids=["by itself", "told to"]
)
def test_workers_have_what_a_script_has_changed_and_not_what_is_edited_later(call):
    done = run(CHANGES + call)
    assert done.stdout.split() == ["63.0", "3"], done.stderr


@pytest.mark.long
def test_a_game_that_cannot_be_sent_stays_where_it_is():
    done = run(f"{CHANGES}game.Game.lock = threading.Lock()\n{SLOW}, max_time=20)")
    assert done.stdout.split() == ["63.0", "0"], done.stderr
    assert "game.Game.lock is not what importing its module gives" in done.stderr


def test_a_file_that_was_edited_after_its_import_is_refused():
    edit = "pathlib.Path('rules.py').write_text('PRIZE = 0\\ndef toll(): return -5')\n"
    assert "InputError: rules.toll is not what importing" in run(edit + "train(game.Game, workers=1)").stderr
