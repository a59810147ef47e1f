import re
from pathlib import Path

import pytest

from brainyard import NetworkSettings
from brainyard.learners.guidance_settings import CloningSettings, GAILSettings, NoveltySettings
from brainyard.learners.registry import BUILT_IN
from brainyard.runs.config_files import read_layer
from brainyard.training.config import RunConfig, SelfPlaySettings
from brainyard.training.run_settings import checked_config

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def examples(language):
    return [
        pytest.param(code, id=f"{name}-{number}")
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


def test_every_config_key_is_documented():
    groups = (RunConfig, NetworkSettings, SelfPlaySettings, CloningSettings, GAILSettings, NoveltySettings)
    keys = [
        key
        for settings in (*groups, *(algorithm.settings for algorithm in BUILT_IN.values()))
        for key in settings.model_fields
    ]
    assert [key for key in keys if f"`{key}`" not in PAGES["configuration.md"]] == []
