from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from worlds import FILE, QUICK, Crowd, Match

import brainyard
from brainyard import InputError, TrainerConfig
from brainyard.config.layers import read_layer
from brainyard.config.resolve import checked_config, choose_learner
from brainyard.config.schema import RunConfig
from brainyard.nets.devices import use_device

FIVE_KEYS = "max_opts: 3\neval_interval: 1\nn_episodes_per_eval: 2\neval_threshold: ~\nmodel_dir: models\n"


def read(content):
    Path("c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    layer = read_layer(Path("c.yaml"))
    return checked_config(layer), choose_learner(layer, None)


def test_a_flat_file_of_five_keys_is_a_config():
    Path("c.yaml").write_text(FIVE_KEYS)
    expected = TrainerConfig(max_opts=3, eval_interval=1, n_episodes_per_eval=2, model_dir="models")
    assert TrainerConfig.load("c.yaml") == expected
    result = brainyard.train(Match, config="c.yaml", **QUICK)
    assert (result.opts, result.behaviors["Match"].score.episodes % 2) == (3, 0)
    assert Path("models/Match-best.onnx").is_file()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.builds(
        lambda **values: TrainerConfig(**values),
        seed=st.integers(0, 2**63 - 1),
        max_opts=st.none() | st.integers(1, 10**12),
        max_time=st.none() | st.floats(1e-9, 1e9),
        eval_threshold=st.none() | st.floats(allow_nan=False, allow_infinity=False),
        best_rule=st.sampled_from(["duel", "mean"]),
        model_dir=st.sampled_from([None, "no", "1e3", "007", "a: b #c", "C:\\Módels", "~/x", " padded "]),
    )
)
def test_a_config_round_trips(config):
    config.save("c.yaml")
    assert TrainerConfig.load("c.yaml") == config


CLEAN = """max_steps: 100000
best_rule: mean
hyperparameters:
  learning_rate: 0.0003
  normalize_returns: false
"""
AS_PEOPLE_SAVE_IT = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "exponents": CLEAN.replace("100000", "1e5").replace("0.0003", "3e-4"),
    "underscores": CLEAN.replace("100000", "100_000"),
    "quotes": CLEAN.replace("100000", "'1e5'").replace("0.0003", '"3e-4"'),
    "capitals": CLEAN.upper(),
    "hyphens": CLEAN.replace("_", "-"),
    "no": CLEAN.replace("false", "no"),
    "None": CLEAN + "eval_threshold: None\nnetwork_settings:\n",
    "comments": "# mine\n---\n" + CLEAN.replace("mean\n", "mean  # plain\t\n\n"),
    "anchors": CLEAN.replace("learning_rate: 0.0003", "<<: &shared {learning_rate: 0.0003}"),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form):
    config, learner = read(AS_PEOPLE_SAVE_IT[form])
    assert (config.max_steps, config.best_rule, config.eval_threshold) == (100_000, "mean", None)
    assert (learner.hyperparameters.learning_rate, learner.hyperparameters.normalize_returns) == (3e-4, False)


ALIAS_BOMB = "env_args:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
MISTAKES = [
    ("seed: 1\nmax_opt: 3", "c.yaml:2: max_opt: unknown key. Did you mean 'max_opts'"),
    ("hyperparameters:\n  gama: 1", "c.yaml:2: hyperparameters.gama: unknown key. Did you mean 'gamma'"),
    ("learning_rate: 1", "Did you mean 'hyperparameters.learning_rate'"),
    ("hyperparameters: {ent_coef: 0}", "Did you mean 'beta'"),
    ("total_timesteps: 5", "Did you mean 'max_steps'"),
    ("algo: pop", "c.yaml:1: algo: should be one of: ppo.*Did you mean 'ppo'"),
    ("best_rule: maen", "c.yaml:1: best_rule: .*Did you mean 'mean'"),
    (
        "behaviors:\n  Bot:\n    network_settings: {num_layers: 0}",
        "c.yaml:3: behaviors.Bot.network_settings.num_layers",
    ),
    ("behaviors:\n  Bot:\n    max_time: 5", "c.yaml:3: behaviors.Bot.max_time: unknown key"),
    ("max_steps: -1", "greater than or equal to 1"),
    ("max_steps: 1.5", "valid integer"),
    ("max_steps: true", "true and false are not allowed"),
    ("max_time: .nan", "finite"),
    ("hyperparameters: {gamma: '0,99'}", "valid number"),
    ("hyperparameters: 3", "c.yaml:1: hyperparameters"),
    ("seed: 1\nSeed: 2", "c.yaml:2: seed: this key is given twice"),
    ("seed: 1\nseed: 2", "c.yaml:2: not valid YAML.*duplicate"),
    ("hyperparameters:\n\tgamma: 1", "c.yaml:2: .*spaces, not tabs"),
    ("- seed", "key: value"),
    ("format_version: 4", "Upgrade Brainyard"),
    ("model_dir: !!python/name:os.getcwd ''", "only text, numbers"),
    ("model_dir: caf\xe9".encode("latin-1"), "c.yaml:1: this is not UTF-8"),
    (ALIAS_BOMB, "expands to more than"),
    ("env_args: " + "[" * 5000, "levels"),
    ("#" * 300_000, "256 KiB"),
]


@pytest.mark.parametrize(("content", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_gets_its_place_and_its_fix(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"behaviors": {"Mach": {}}}, "behaviors.Mach: .*Did you mean 'Match'"),
        (
            {"hyperparameters": {"batch_size": 64, "buffer_size": 32}},
            "hyperparameters.batch_size: 64 is more",
        ),
        ({"hyperparameters": {"buffer_size": 10**10}}, "over 4 GiB"),
        ({"env_args": {"nois": 1}}, "unexpected keyword argument 'nois'"),
        ({"confirm_threshold": True}, "needs an eval_threshold"),
        ({"run_id": "../up"}, "not a plain folder name"),
        ({"workers": -1}, "whole number from 0"),
        ({"workers": 4, "num_envs": 2}, "cannot share 2 copies"),
        ({"ray": True, "repeatable": True}, "not repeatable"),
        ({"device": "gpu:99"}, "no device 'gpu:99'.*Or give cpu"),
        ({"device": "tpu"}, "auto, cpu, gpu"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_written(given, message):
    with pytest.raises(InputError, match=message):
        brainyard.train(Match, max_steps=1, progress=False, **given)
    assert not Path("results").exists()


def test_later_settings_win():
    Path("game").mkdir()
    Path("game/local.py").write_text(f"import runpy\nEnv = runpy.run_path({FILE!r})['Match']\n")
    Path("game/run.yaml").write_text(
        "target: local.py:Env\nseed: 1\nmax_steps: 1\nkeep_checkpoints: 1\nreward_window: 1"
    )
    config = {"seed": 2, "keep_checkpoints": 2, "reward_window": 2}
    result = brainyard.train(
        "game/run.yaml", config=config, seed=3, reward_window=3, overrides=["seed=4"], **QUICK
    )
    stored = RunConfig.load(result.run_dir / "configuration.yaml")
    assert (stored.max_steps, stored.keep_checkpoints, stored.reward_window, stored.seed) == (1, 2, 3, 4)


def test_a_setting_for_all_behaviours_is_not_shadowed_by_a_stored_one():
    result = brainyard.train(
        Crowd, max_steps=1, behaviors={"hares": {"hyperparameters": {"beta": 0.5}}}, progress=False
    )
    brainyard.train(Crowd, resume=True, overrides=["hyperparameters.gamma=0.25"], progress=False)
    stored = RunConfig.load(result.run_dir / "configuration.yaml").behaviors
    assert [each["hyperparameters"]["gamma"] for each in stored.values()] == [0.25, 0.25]
    assert stored["hares"]["hyperparameters"]["beta"] == 0.5


@pytest.mark.parametrize(
    ("platform", "advice"),
    [("linux", r"CUDA 13.*brainyard\[cuda\]"), ("win32", "only inside WSL2"), ("darwin", "CPU only")],
)
def test_the_advice_for_a_missing_gpu_holds_for_the_users_system(platform, advice, monkeypatch):
    monkeypatch.setattr("brainyard.nets.devices.sys", SimpleNamespace(platform=platform))
    with pytest.raises(InputError, match=advice):
        use_device("gpu:99")
