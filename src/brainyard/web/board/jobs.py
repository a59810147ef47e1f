"""Running a user's game in a process of its own, which gets only the processor time that training leaves."""

import json
import os
import pkgutil
import subprocess
import sys
from contextlib import suppress

import psutil

from brainyard.core.errors import BrainyardError

_MAX_SECONDS = 180


def run_job(function: str, **arguments: object) -> object:
    """What the function `module:name` of this package gives for these arguments. Both travel as JSON."""
    command = [sys.executable, "-P", "-m", __name__, f"{__package__}.{function}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        _give_way(process.pid)
        try:
            return json.loads(process.communicate(json.dumps(arguments).encode(), _MAX_SECONDS)[0])
        except subprocess.TimeoutExpired:
            raise BrainyardError(
                f"That took over {_MAX_SECONDS} s. Try when the machine is less busy."
            ) from None
        except ValueError:
            raise BrainyardError("That failed. The board's terminal says why.") from None
        finally:
            process.kill()


def _give_way(pid: int) -> None:
    with suppress(OSError, psutil.Error):
        psutil.Process(pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        if sys.platform == "linux":
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # an environment may print
        try:
            json.dump(pkgutil.resolve_name(sys.argv[1])(**json.load(sys.stdin)), answer)
        except BrainyardError as error:
            json.dump({"error": str(error)}, answer)
