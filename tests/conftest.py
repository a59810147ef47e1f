"""What every test gets: a folder of its own, randomness that repeats, and the shared fixtures."""

import gc
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import entropy
import pytest
from deadlines import DEADLINE
from hypothesis import settings
from platforms import IS_WINE
from toolchains import MissingToolchainError

from brainyard import cli

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As the command does: tracing makes very many objects.
gc.set_threshold(100_000)

# The tests' programs take far longer to compile than to run.
QUICK_COMPILING = (
    "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_use_fusion_emitters=false"
)


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="the seed behind generators that are given none")


def pytest_configure():
    os.environ.setdefault("PYTHONHASHSEED", "0")  # the order of sets, in the processes started from here
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the other test's core
    if "XLA_FLAGS" not in os.environ:  # XLA aborts on a flag that it no longer knows, so they are tried first
        trial = [sys.executable, "-c", "import jax; jax.devices()"]
        environment = {**os.environ, "XLA_FLAGS": QUICK_COMPILING}
        fails = subprocess.run(trial, env=environment, capture_output=True, timeout=DEADLINE)
        os.environ["XLA_FLAGS"] = "" if fails.returncode else QUICK_COMPILING


@pytest.fixture(autouse=True, scope="module")
def _fixed_entropy_for_shared_fixtures(pytestconfig):
    entropy.restart(pytestconfig.option.seed)
    with pytest.MonkeyPatch.context() as patch:
        entropy.install(patch)
        yield


@pytest.fixture(autouse=True)
def _fixed_entropy(pytestconfig):
    """A test draws the same numbers whichever tests ran before it."""
    entropy.restart(pytestconfig.option.seed)


@pytest.fixture(autouse=True, scope="session")
def _no_move_to_workers():
    """A run that seems slow moves to worker processes, by the clock, unless the machine is busy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("psutil.cpu_percent", lambda: 100)
        yield


@pytest.fixture(autouse=True)
def _no_peer_without_its_marker(request, monkeypatch):
    def refuse():
        pytest.fail("This test needs ML-Agents' own Python. Mark it with @pytest.mark.peer.")

    if not request.node.get_closest_marker("peer"):
        monkeypatch.setattr("mlagents_peer.peer_python", refuse)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except MissingToolchainError as error:
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _own_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BRAINYARD_TRACEBACK", raising=False)


@pytest.fixture(scope="module")
def browser():
    """Chromium, which is installed if there is none."""
    if IS_WINE:
        pytest.skip("Playwright's Node.js crashes as it starts under Wine 8")
    from browser import chromium, ready_chromium  # most tests do without Playwright and the server

    try:
        ready_chromium()
    except subprocess.SubprocessError as error:
        pytest.skip(f"there is no Chromium, and it could not be installed: {error}")
    with chromium() as browser:
        yield browser


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def command(capfd):
    """Runs `brainyard ...` in this process."""

    def run(*arguments):
        capfd.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return run
