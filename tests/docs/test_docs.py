import json
import pkgutil
import re
import shlex
import shutil
import tomllib
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import write_reference
from paths import ROOT
from worlds import QUICK, Match

import brainyard
from brainyard import NetworkSettings, cli
from brainyard.config.layers import Layer, read_layer
from brainyard.config.resolve import checked_config
from brainyard.config.schema import RunConfig, SelfPlaySettings
from brainyard.engines.godot.settings import GodotSettings
from brainyard.learners.registry import BUILT_IN
from brainyard.learners.rewards.settings import CloningSettings, GAILSettings, NoveltySettings
from brainyard.tuning.space import check_space, read_space
from brainyard.web.server.decider import Decider
from brainyard.web.server.forms import parse_question
from brainyard.web.serving import listen

PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in PATHS}


# These wait for Unity, a cluster, a person or Ctrl-C, or take minutes. Each has tests of its own.
ONLY_PARSED = re.compile(
    r"^\w+ (learn|board|serve|tune|keep-best|levels|play |player \w+ +#)|--ray|best\.yaml|godot:"
)
# Each of these learners takes seconds to compile.
SLOW_LEARNERS = re.compile(r"import .*\b(SAC|DQN|AlphaZero|MuZero)\b")
STAND_INS = """
from brainyard.tasks.balance import Balance as MyScene
from worlds import Match

def MyEnv(level=1):
    return Match()
"""


def snippet(page, language):
    return re.search(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)[1]


def examples(language):
    return [
        pytest.param(
            code, id=f"{name}-{number}", marks=[pytest.mark.long] if SLOW_LEARNERS.search(code) else []
        )
        for name, text in sorted(PAGES.items())
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run_and_leave_a_model(code):
    exec(code, {"__name__": "example"})
    assert list(Path("results").glob("*/*-best.onnx"))


@pytest.mark.parametrize("code", examples("yaml"))
def test_yaml_examples_are_valid(code):
    Path("example.yaml").write_text(code)
    assert checked_config(read_layer(Path("example.yaml"))).model_fields_set


@pytest.mark.parametrize("code", examples("sh"))
def test_commands_run_on_the_smallest_budget(code, command):
    brief = ["--max-steps=1", "--set=eval_interval=0"]
    shutil.copytree(ROOT / "examples" / "pong", ".", dirs_exist_ok=True)
    for name in ("games/bluff.py", "turret.py"):
        shutil.copy(ROOT / "examples" / name, ".")
    for file in ("game.py", "my_game.py"):
        Path(file).write_text(STAND_INS)
    for run_id in re.findall(r"results/([ab])\b|--initialize-from (\w+)", code):
        assert command("train", "game.py:MyEnv", "--run-id", "".join(run_id), *brief).status == 0
    if "Expert.demo" in code:
        assert command("record", "balance", "--episodes=1", "--output=Expert.demo").status == 0
    for line in re.findall(
        r"^brainyard \w.*", code, re.MULTILINE
    ):  # not the one that edits a shell's profile
        words = shlex.split(line, comments=True)[1:]
        cli.parse(words)
        if not ONLY_PARSED.search(line):
            words = shlex.split(re.sub(r"--max-(steps|time) \S+", "", line), comments=True)[1:]
            budget = {"train": brief, "arena": ["--games=2"], "eval": ["--episodes=2"]}.get(words[0], [])
            outcome = command(*words, *budget)
            assert outcome.status == 0, f"{line}: {outcome.err}"


def test_the_encoder_example_trains():
    Path("own.py").write_text("import equinox as eqx\nimport jax\n" + snippet("extending.md", "py"))
    network = {"encoders": {"0": "own.py:Projection"}}
    result = brainyard.train(Match, max_opts=10, network_settings=network, **QUICK)
    assert result.behaviors["Match"].best_reward > 3.5


def test_the_players_example_runs(capsys):
    options = {"max_steps": 1, "eval_interval": 0, "num_envs": 1, "progress": False}
    shutil.copy(brainyard.train("connect-four", **options).best_model, ".")
    exec(snippet("search.md", "py"), {"brainyard": brainyard})
    assert re.search(r"^\([0-6],", capsys.readouterr().out, re.MULTILINE)


def test_the_connecting_example_plays_on_without_a_trainer(monkeypatch):
    with closing(listen(0, 0)) as unused:
        monkeypatch.setattr("sys.argv", ["game", "--mlagents-port", str(unused.getsockname()[1])])
    names = {"brainyard": brainyard, "scene": brainyard.make_env("balance"), "running": True}
    names["scene"].update = lambda: names.update(running=False)
    exec(snippet("unity.md", "py"), names)
    assert not names["running"] and not names["trainer"].is_connected


def test_the_servers_example_is_answered_in_the_form_shown():
    decider = Decider(brainyard.train("CartPole-v1", max_steps=1, eval_interval=0, progress=False).best_model)
    question = parse_question(shlex.split(snippet("serving.md", "sh"))[-1])
    (answer,), shown = (
        decider.decide([decider.checked(question, None)]),
        json.loads(snippet("serving.md", "json")),
    )
    assert answer.keys() == shown.keys() and answer["actions"][0].keys() == shown["actions"][0].keys()


def test_the_sensors_give_their_test_vectors():
    rays, grids = map(json.loads, re.findall(r"```json\n(.*?)```", PAGES["sensors.md"], re.DOTALL))
    for kind, cases in ((brainyard.RaySensor, rays), (brainyard.GridSensor, grids)):
        for case in cases:
            expected = case.pop("observation")
            given = {
                key: partial(list, value) if isinstance(value, list) else value for key, value in case.items()
            }
            sensor = kind("sensor", **given)
            sensor.prepare(1)
            sensor.write(seen := np.empty((1, *sensor.spec.shape), np.float32), slice(None))
            assert seen.ravel().tolist() == pytest.approx(expected, abs=1e-4)


def test_the_godot_tutorial_shows_its_examples_own_code():
    scripts = "".join(path.read_text("utf-8") for path in ROOT.glob("examples/godot/coins/*.gd"))
    snippets = re.findall(r"```gdscript\n(.*?)```", PAGES["godot-tutorial.md"], re.DOTALL)
    assert len(snippets) == 3 and all(each in scripts for each in snippets)


def test_the_card_guide_shows_its_examples_own_code():
    snippets = re.findall(r"```py\n(.*?)```", PAGES["dice-and-cards.md"], re.DOTALL)
    assert len(snippets) == 2 and all(
        each in (ROOT / "examples/games/bluff.py").read_text() for each in snippets
    )


def test_every_godot_setting_is_documented():
    page, own = (ROOT / "docs/guides/godot.md").read_text("utf-8"), {"seed", "log_dir", "log_name"}
    assert [key for key in GodotSettings.model_fields.keys() - own if f"`{key}`" not in page] == []


def test_the_search_space_example_is_valid():
    Path("space.yaml").write_text(snippet("tuning.md", "yml"))
    check_space(space := read_space(Path("space.yaml")), Layer({"algo": "ppo"}))
    assert space["network_settings.hidden_units"].choices == (64, 128, 256)


def test_the_entry_point_example_names_an_algorithm(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    points = tomllib.loads(snippet("extending.md", "toml"))["project"]["entry-points"]["brainyard.learners"]
    assert isinstance(pkgutil.resolve_name(points["cem"]), brainyard.Algorithm)


def test_the_reference_is_current():
    assert PAGES["signatures.md"] == write_reference.page(), "run scripts/write_reference.py"


def test_links_lead_somewhere():
    assert len(PAGES) == len(PATHS), "of two pages with one name, only one would be tested"
    for path in PATHS:
        name, text = path.name, PAGES[path.name]
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            assert (path.parent / file).exists(), (name, file)
            headings = re.findall("^#+ (.*)", PAGES.get(Path(file).name or name, ""), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in slugs, (name, file, anchor)


def test_every_config_key_is_documented():
    groups = (RunConfig, NetworkSettings, SelfPlaySettings, CloningSettings, GAILSettings, NoveltySettings)
    keys = [
        key
        for settings in (*groups, *(algorithm.settings for algorithm in BUILT_IN.values()))
        for key in settings.model_fields
    ]
    assert [key for key in keys if f"`{key}`" not in PAGES["configuration.md"]] == []


def test_every_public_name_is_explained():
    shown = set().union(*write_reference.names_by_section())
    assert set(brainyard.__all__) - shown == set()


def test_every_name_that_the_pages_import_is_public():
    text = "".join(PAGES[path.name] for path in PATHS if path.name not in write_reference.NOT_THE_MANUAL)
    imported = re.findall(r"\w+", " ".join(re.findall("from brainyard import (.*)", text)))
    called = re.findall(r"\bbrainyard\.(\w+)\(", text)
    assert imported and called
    assert {*imported, *called} - set(brainyard.__all__) == set()


def test_the_readme_links_every_page():
    pages = [path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in PAGES["README.md"]] == []


@pytest.mark.long
@pytest.mark.parametrize(("column", "target"), [(0, "CartPole-v1"), (1, "Pendulum-v1"), (2, "tic-tac-toe")])
def test_the_table_of_algorithms_says_what_is_refused(column, target, command):
    table = dict(re.findall(r"^\| `(\w+)` \| ((?:yes|no)\b.*)", PAGES["methods.md"], re.MULTILINE))
    assert table.keys() == BUILT_IN.keys()
    assert command("record", target, "--model=random", "--episodes=2").status == 0
    for algo, row in table.items():
        options = ["--max-steps=1", "--num-envs=1", "--set=eval_interval=0", "--set=n_episodes_per_eval=1"]
        demos = ["--demos=demos"] if algo == "bc" else []
        outcome = command("train", target, f"--algo={algo}", *options, *demos)
        assert outcome.status == (0 if row.split(" | ")[column].startswith("yes") else 2), (algo, outcome.err)
