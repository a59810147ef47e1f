"""`benchmarks/run.py`, as a command in a small checkout of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from deadlines import DEADLINE
from paths import ROOT

PAGE = Path("docs/reference/benchmarks.md")
TEXT = """Prose
<!-- python -m benchmarks.speed.table 1 -->
first
<!-- end -->
<!-- python -m benchmarks.speed.table fail -->
second
<!-- end -->
"""
SCRIPT = """
import sys
def print_header(): print("Text\\n| a |\\n|---|\\n|", int(sys.argv[1]), "|\\n| b |\\n|---|")
if __name__ == "__main__":
    print_header()
"""
WRITTEN = TEXT.replace("first\n", "Text\n\n| a |\n|---|\n| 1 |\n\n| b |\n|---|\n\n")


@pytest.fixture
def run():
    for path, text in ((PAGE, TEXT), (Path("benchmarks/speed/table.py"), SCRIPT)):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    command = [sys.executable, shutil.copy(ROOT / "benchmarks" / "run.py", "benchmarks")]
    return lambda *words: subprocess.run([*command, *words], capture_output=True, text=True, timeout=DEADLINE)


def test_a_benchmark_replaces_its_own_block_alone(run):
    assert run("table 1").returncode == 0
    assert PAGE.read_text() == WRITTEN


def test_one_that_fails_keeps_its_figures(run):
    assert "keep their old figures: speed.table fail" in run("speed").stderr
    assert PAGE.read_text() == WRITTEN


def test_an_unknown_name_runs_nothing(run):
    assert "No benchmark is called 'tab'" in run("table", "tab").stderr
    assert PAGE.read_text() == TEXT


def test_the_check_finds_a_script_that_is_broken_or_not_on_the_page(run):
    assert run("--check").returncode == 0
    Path("benchmarks/speed/other.py").write_text("import gone")
    assert "No module named 'gone'" in run("--check").stderr
    Path("benchmarks/speed/other.py").write_text(SCRIPT)
    assert "not both: ['speed.other']" in run("--check").stderr
