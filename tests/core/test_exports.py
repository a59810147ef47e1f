import ast
from pathlib import Path

import pytest

import brainyard


def test_every_name_that_editors_see_is_there_at_run_time():
    imports = [
        n for n in ast.walk(ast.parse(Path(brainyard.__file__).read_text())) if isinstance(n, ast.ImportFrom)
    ]
    homes = {each.asname: node.module for node in imports for each in node.names if each.asname}
    assert {name: getattr(brainyard, name).__module__ for name in brainyard.__all__} == homes
    assert {"PPO", "SAC", "DQN", "MuZero", "AlphaZero", "load"} <= set(dir(brainyard))


def test_a_name_that_is_only_imported_for_the_loading_is_not_public():
    assert "importlib" not in brainyard.__all__
    with pytest.raises(AttributeError, match="no attribute 'Trainee'"):
        brainyard.Trainee  # noqa: B018
