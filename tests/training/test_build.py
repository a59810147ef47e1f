"""What is opened for a run before it starts, and what an engine needs to offer."""

from pathlib import Path

import pytest
from worlds import QUICK, Match

import brainyard
from brainyard import ActionSpec, Actuator, AgentBatch, InputError, Scene, VectorSensor
from brainyard.distributed.process_pool import ProcessPool
from brainyard.engines import ENGINES
from brainyard.envs.python_target import PythonTarget
from brainyard.envs.target import Target


class ToyEngine(Target):
    """Only what the guide for contributors asks for."""

    def __init__(self, text):
        self.name = self.reference = text.replace(":", "-")

    def open(self, num_envs, env_args):
        return PythonTarget(Match).open(num_envs, env_args)

    def open_visible(self, env_args):
        return self.open(1, env_args)


def test_a_new_engine_needs_one_line_outside_its_package(monkeypatch):
    monkeypatch.setitem(ENGINES, "toy", f"{__name__}:ToyEngine")
    result = brainyard.train("toy:game", max_opts=12, **QUICK)
    assert brainyard.evaluate(result.best_model, "toy:game", episodes=4).mean == 4
    with pytest.raises(InputError, match="processes of its own"):
        brainyard.train("toy:game", workers=2)


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("workers", [2, None], ids=["while workers start", "while the game is timed"])
def test_ctrl_c_before_a_run_begins_replaces_nothing(workers, monkeypatch):
    run = brainyard.train(Match, max_opts=1, run_id="run", **QUICK).run_dir
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    monkeypatch.setattr(ProcessPool, "grow", interrupt)
    monkeypatch.setattr(Match, "step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        brainyard.train(Match, run_id="run", force=True, workers=workers, **QUICK)
    assert {path: path.read_bytes() for path in Path(run).rglob("*") if path.is_file()} == before


def test_a_scene_with_a_fixed_number_of_arenas_is_built_once_to_train_and_once_to_evaluate():
    built = []

    class Arenas(Scene):
        def __init__(self):
            built.append(self)
            self.num_envs = 64
            sensors, actuators = [VectorSensor("x", 1, lambda: 0)], [Actuator("a", ActionSpec(1), id)]
            super().__init__(AgentBatch("A", 64, sensors=sensors, actuators=actuators, max_steps=2))

    result = brainyard.train(Arenas, eval_threshold=-1, confirm_threshold=True, **{**QUICK, "num_envs": None})
    assert (result.stopped_by, len(built)) == ("threshold", 2)


def test_a_users_wrapper_around_a_board_game_is_trained_through():
    class Counting:
        def __init__(self):
            self.inner, self.steps = brainyard.make_env("tic-tac-toe", 16), 0
            self.specs, self.reset, self.close = self.inner.specs, self.inner.reset, self.inner.close

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def step(self, actions):
            self.steps += 1
            return self.inner.step(actions)

    result = brainyard.train(
        env := Counting(), max_steps=32, n_episodes_per_eval=2, baselines="random", progress=False
    )
    assert (result.steps, env.steps) == (32, 1)
