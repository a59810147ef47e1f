"""Waiting for a condition, a thread or a process, never for ever."""

import subprocess
import time
from contextlib import contextmanager

# Only a hang should reach it, however slow the machine. A test that passes does not wait it out.
DEADLINE = 120


def until(condition, seconds=DEADLINE):
    """Drives a `for` loop that ends once `condition()` holds, and fails if that takes too long."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"it did not happen within {seconds} s"
        yield


def wait_until(condition, seconds=DEADLINE):
    for _ in until(condition, seconds):
        time.sleep(0.01)


def join(worker, seconds=DEADLINE):
    """Waits for a thread or a `multiprocessing` process to end."""
    worker.join(seconds)
    assert not worker.is_alive(), f"{worker.name} did not end within {seconds} s"


@contextmanager
def running(command, **options):
    """A process that is killed when the block ends. `with Popen(...)` would wait for it instead."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
