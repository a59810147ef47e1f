import gc
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import settings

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


def pytest_configure():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the other test's core
    if "XLA_FLAGS" not in os.environ:  # XLA aborts on a flag that it no longer knows, so they are tried first
        trial = [sys.executable, "-c", "import jax; jax.devices()"]
        fails = subprocess.run(trial, env={**os.environ, "XLA_FLAGS": QUICK_COMPILING}, capture_output=True)
        os.environ["XLA_FLAGS"] = "" if fails.returncode else QUICK_COMPILING


@pytest.fixture(autouse=True)
def _own_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BRAINYARD_TRACEBACK", raising=False)


@pytest.fixture(scope="module")
def browser():
    from browser import chromium  # it imports Playwright and the server, which most tests do without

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
