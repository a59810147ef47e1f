"""Values, names and files as people write them."""

import io
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from paths import FORMATS
from platforms import needs_long_names
from unity_players import Guess, ask_peer, free_port
from worlds import FILE, QUICK

import brainyard
from brainyard import InputError, cli
from brainyard.config.layers import assignment_layer, dump_yaml, layer_of, read_layer
from brainyard.config.mlagents.options import read_options
from brainyard.config.mlagents.translation import read_config
from brainyard.config.resolve import checked_config, choose_learner
from brainyard.config.stored import over_stored
from brainyard.core.system.files import safe_name, write_atomically
from brainyard.core.system.timers import Timer
from brainyard.engines.unity.channels import StatisticsChannel
from brainyard.engines.unity.side_channels import Reader
from brainyard.games.positions import read_positions
from brainyard.runs.folder import RunFolder
from brainyard.tasks.balance import Balance
from brainyard.tuning.space import check_space, read_space
from brainyard.tuning.state import TuningState

VERSION_1 = FORMATS / "version-1"


def layer(text):
    Path("c.yaml").write_text(text, encoding="utf-8")
    return read_layer(Path("c.yaml"))


def test_an_environment_gets_yes_and_no_as_other_keys_do_and_quoted_words_as_text():
    written = (
        "{a: off, b: Yes, c: [ON, {d: no}], e: 'off', f: \"no\", g: None, h: none, i: y, j: &j off, k: *j}"
    )
    assert layer(f"env_args: {written}").values["env_args"] == {
        "a": False, "b": True, "c": [True, {"d": False}], "e": "off", "f": "no", "g": None, "h": "none",
        "i": "y", "j": False, "k": False,
    }  # fmt: skip
    assert assignment_layer("env_args.a=off").values == {"env_args": {"a": False}}
    assert assignment_layer("env_args.a='off'").values == {"env_args": {"a": "off"}}
    assert layer("env_args: {arguments: [-sound, off]}").values["env_args"]["arguments"] == ["-sound", "off"]


def test_a_group_is_switched_by_the_same_words():
    given = layer("self_play: on\nnetwork_settings: {memory: no}\nhyperparameters: {curiosity: Yes}")
    learner = choose_learner(given, None)
    assert checked_config(given).self_play.window == 10
    assert (learner.network_settings.memory, learner.hyperparameters.curiosity.gamma) == (None, 0.99)


def test_text_from_python_is_stored_as_the_same_text():
    values = {"env_args": {"a": ["off", "None", "500.000", "a\nb.txt", "\t", False, None, 1.234], "on": 1}}
    assert layer(dump_yaml(layer_of(values).values).decode()).values == values


def test_a_run_of_version_1_keeps_the_text_that_it_was_trained_with(caplog):
    stored = layer("format_version: 1\nenv_args: {a: off, b: [no, 2.000], c: false}")
    assert stored.values["env_args"] == {"a": "off", "b": ["no", 2.0], "c": False}
    resumed = over_stored(stored, layer("env_args: {a: off, b: [no, 2.0], c: on}"))
    assert layer(dump_yaml(resumed.values).decode()).values["env_args"] == {
        "a": "off",
        "b": ["no", 2],
        "c": True,
    }
    assert "env_args.a stays the text 'off'" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_steps: 500.000", r"c.yaml:1: max_steps: 500.000 is ambiguous.* Write 500000 or 500\."),
        ("max_steps: '500.000'", "Write 500000 or 500"),
        ("max_steps: 1.000.000", "write 1000000"),
        ("max_steps: 500,000", "write 500000"),
        ("max_steps: 2.500", "write 2500"),
        ("algo: ppo\nhyperparameters: {buffer_size: 10.000}", "c.yaml:2: .*Write 10000 or 10"),
        ("env_args: {limits: [1.000]}", r"c.yaml:1: env_args.limits: .*Write 1000 or 1\.0\."),
        (r'model_dir: "C:\new\text"', r"c.yaml:1: model_dir: in double quotes, \\n is .*single quotes"),
        (r'initialize_from: "results\best"', r"\\b is one special"),
        (r'model_dir: "D:\_models"', r"\\_ is one special"),
        (r'model_dir: "C:\Users\me"', "single quotes"),
        (r'env_args: {level: "C:\new\text"}', r"\\n is one special"),
        (r'env_args: {levels: ["maps\two.txt"]}', r"\\t is one special"),
        (r'env_args: {level_dir: "maps\new"}', r"\\n is one special"),
        (r'env_args: {level: "maps\arena"}', r"\\a is one special"),
    ],
)
def test_what_could_mean_two_things_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        checked_config(layer(text))


def test_the_same_goes_for_flags_search_spaces_and_ml_agents_configs(command):
    for flags in (["--max-steps=500.000"], ["--set", "max_steps=500.000"]):
        done = command("train", "CartPole-v1", *flags)
        assert (done.status, "Write 500000 or 500." in done.err) == (2, True), done.err
    layer("hyperparameters.buffer_size: [2.000, 4.000]")
    with pytest.raises(InputError, match="Write 2000 or 2"):
        check_space(read_space(Path("c.yaml")), layer_of({"algo": "ppo"}))
    with pytest.raises(InputError, match="Write 500000 or 500"):
        read_options(layer("default_settings: {max_steps: 500.000}"))
    with pytest.raises(InputError, match="one special character"):
        layer(r'env_settings: {env_path: "Builds\test"}')


def test_what_has_one_meaning_is_read():
    text = r"""
        model_dir: 'C:\new\text'
        initialize_from: "C:\\new\\text"
        eval_target: 2024-01-02
        max_steps: 500.0
        hyperparameters: {gamma: 1.000}
        env_args: {gravity: 9.810, map: "SF\nFG", rows: "..\n.#", separator: "\t"}
    """
    config = checked_config(given := layer(text))
    assert (config.model_dir, config.initialize_from) == (r"C:\new\text",) * 2
    assert (config.eval_target, config.max_steps) == ("2024-01-02", 500)
    assert choose_learner(given, None).hyperparameters.gamma == 1
    assert config.env_args == {"gravity": 9.81, "map": "SF\nFG", "rows": "..\n.#", "separator": "\t"}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
def test_every_text_file_reads_in_each_encoding_and_line_ending(encoding, ending):
    def saved(text):
        Path("file").write_bytes(
            ("\ufeff" * ("16" in encoding) + text.replace("\n", ending)).encode(encoding)
        )
        return Path("file")

    config = saved("\xa0model_dir: 字é\n\x0c\n env_args:\n   map: |\n     a\n     b\n seed: 1\t\n")
    assert read_layer(config).values == {"model_dir": "字é", "env_args": {"map": "a\nb\n"}, "seed": 1}
    positions = read_positions(saved('# 字 "\n3;3;2\n\n"3,3",2 # é\n'))
    assert positions == {"file:2": (3, 3, 2), "file:3": (), "file:4": (3, 3, 2)}
    for read, text in ((read_layer, "# format_version: 9\nseed: 1"), (read_positions, "# format_version: 9")):
        with pytest.raises(InputError, match="Upgrade Brainyard"):
            read(saved(text))
    ledger = VERSION_1 / "tuning/tuning.json"
    assert TuningState.read(saved(ledger.read_text())) == TuningState.read(ledger)


def test_positions_read_as_numpy_excel_and_a_japanese_keyboard_write_them():
    np.savetxt("p.txt", [[3, 12, 0]], delimiter=",")
    wide = "\uff13\uff0c\uff11\uff12\uff0c\uff10"
    Path("p.txt").write_text(f"sep=;\n{Path('p.txt').read_text()}3;12;0\n{wide}\n", encoding="utf-8")
    assert list(read_positions(Path("p.txt")).values()) == [(3, 12, 0)] * 3
    Path("p.txt").write_text("3,1.25e1")
    with pytest.raises(InputError, match="is not an action number"):
        read_positions(Path("p.txt"))


def test_a_config_that_was_pasted_or_left_unfinished_says_so(caplog):
    assert checked_config(layer("best_rule: \uff4d\uff45\uff41\uff4e")).best_rule == "mean"
    for text, message in (("```yaml\nseed: 1\n```", "Remove the lines"), ("seed:", "but has no value")):
        with pytest.raises(InputError, match=message):
            checked_config(layer(text))
    layer("")
    assert (read_config(Path("c.yaml")).values, "has no settings" in caplog.text) == ({}, True)


def test_positions_in_another_encoding_name_their_line():
    Path("p.txt").write_bytes("3\n3 # é\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"p\.txt:2: this is not UTF-8"):
        read_positions(Path("p.txt"))


@pytest.mark.parametrize("is_chosen", [True, False])
def test_a_name_that_the_output_cannot_encode_is_not_lost(monkeypatch, is_chosen):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252" * is_chosen)
    shutil.copy(VERSION_1 / "hallway.demo", "é字.demo")
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert cli.run(["inspect", "é字.demo"]) == 0
    is_utf8 = sys.platform == "win32" and not is_chosen
    assert pipe.buffer.getvalue().startswith("é字.demo".encode() if is_utf8 else b"\xe9\\u5b57.demo")


def test_statistics_keep_their_names_and_stay_apart_for_ml_agents():
    player, trainer, means = StatisticsChannel(), StatisticsChannel(), {"速度": 1, "距離": 2, "speed": 3}
    trainer.subscribe("a")
    player.record(means)
    for message in player.outbox:
        trainer.receive(message)
    assert trainer.take("a") == means
    assert len({Reader(message).text().encode("ascii") for message in player.outbox}) == 3


@pytest.mark.long
@needs_long_names
def test_a_long_japanese_name_trains_saves_and_resumes():
    name = "探" * 90
    options = {"env_args": {"name": name}, "run_id": "x", "num_envs": 1, **QUICK}
    first = brainyard.train(Guess, max_opts=1, **options)
    assert brainyard.load(first.behaviors[name].best_model).info.behavior == name
    assert brainyard.train(Guess, max_opts=2, resume=True, **options).steps == 2 * first.steps


@needs_long_names
def test_names_are_cut_only_where_they_could_not_be_saved():
    names = ["探" * 90 + "a", "探" * 90 + "b", "😀" * 100, "é" * 40 + "探" * 60, "探" * 76 + "ab"]
    safe = list(map(safe_name, names))
    assert (len(set(safe)), list(map(safe_name, safe))) == (len(names), safe)
    assert safe[-1] == names[-1]  # the longest with which version 1 could write a checkpoint
    for name in names:
        write_atomically(path := RunFolder(Path()).checkpoint(name, 10**11), os.fsencode(name))
        assert path.read_bytes() == os.fsencode(name)


def test_a_timer_that_only_groups_others_has_their_time():
    scene, nested = Balance(1), Timer()
    scene.reset(0)
    with nested["group"]["part"]:
        pass
    for tree in (scene.timer.to_dict(), nested.to_dict(), nested.to_dict()["children"]["group"]):
        assert (tree["self"], tree["total"]) == (0, sum(each["total"] for each in tree["children"].values()))


IDLE_KEYS = """default_settings:
  framework: pytorch
  network_settings: {use_recurrent: false}
behaviors:
  memory:
    network_settings: {hiden_units: 8, num_layers: 0, deterministic: true, memory: {size: 4}}
    self_play: {play_against_current_self_ratio: 0.5}
    behavioral_cloning: {demo_path: a.demo, use_actions: true}
    reward_signals: {curiosity: {network_settings: {encoding_size: 8}}}
    keep_checkpoints: -1
    max_steps: 5
    max_steps: 6
torch_settings: {threads: 2}
environment_parameters:
  self_play: {sampler_type: uniform, sampler_parameters: {}, seed: 3}
  size:
    curriculum:
      - {name: a, value: 1, completion_criteria: {behavior: memory, smoothing: true}}
      - {name: b, value: 2}
"""


@pytest.mark.peer
def test_what_ml_agents_passes_over_gets_a_warning_and_the_same_values(caplog):
    Path("c.yaml").write_text(IDLE_KEYS)
    config = checked_config(read_config(Path("c.yaml")))
    assert re.findall(r"c\.yaml:(\d+): \S*?(\w+) has no effect", caplog.text) == [
        ("2", "framework"), ("3", "use_recurrent"), ("6", "hiden_units"), ("6", "size"),
        ("7", "play_against_current_self_ratio"), ("8", "use_actions"), ("9", "encoding_size"),
        ("13", "threads"), ("15", "seed"), ("18", "smoothing"),
    ]  # fmt: skip
    for said in ("Did you mean 'hidden_units'?", "c.yaml:12: max_steps is given twice", "holds only for"):
        assert said in caplog.text
    own = config.behaviors["memory"]
    assert (own["max_steps"], own["network_settings"]["num_layers"]) == (6, 1)
    assert own["keep_checkpoints"] > 10**9
    options = read_options(read_layer(Path("c.yaml"), last_wins=lambda _: True))
    assert [options.to_dict()] == ask_peer("parse", [["c.yaml"]])["options"]


def test_learn_waits_for_a_player_in_spite_of_a_stale_key(command):
    layer("behaviors:\n  A:\n    network_settings: {use_recurrent: false}")
    done = command("learn", "c.yaml", f"--editor-port={free_port()}", "--timeout-wait=1")
    assert done.err.count("c.yaml:3: behaviors.A.network_settings.use_recurrent has no effect") == 1
    assert "did not connect for 1 s (--timeout-wait)" in done.err


def test_advice_names_no_flag_that_the_command_lacks(command):
    layer(f"target: unity\nenv_args: {{editor_port: {free_port()}, timeout_wait: 1}}")
    assert "1 s (the config's env_args.timeout_wait)" in command("eval", "random", "c.yaml").err
    assert "For --num-envs, name a build with the config's target: unity:PATH." in (
        command("train", "unity", "--num-envs=2").err
    )
    assert "--timeout-wait" in command("train", FILE, "--timeout-wait=1").err
