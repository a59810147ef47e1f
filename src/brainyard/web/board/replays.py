"""Has replays drawn by a process of their own, which gets only the processor time that training leaves."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import psutil

from brainyard.core.errors import BrainyardError, InputError
from brainyard.runs.stored import MODELS
from brainyard.web.board import forms
from brainyard.web.board.run_index import RunIndex

_MAX_SECONDS = 180


class Replays:
    """Answers the Replays tab: one episode of a run's first, best and latest model."""

    def __init__(self, index: RunIndex) -> None:
        self._index = index

    def draw(self, form: forms.Replay) -> object:
        run = self._index.run(form.run)
        if not run.config().get("target"):
            raise InputError("This run's configuration names no target, so there is nothing to draw.")
        models = {
            which: {name: str(path) for name in [*run.behaviors] if (path := run.model(name, which))}
            for which in MODELS
            if run.model(form.behavior, which)
        }
        config = str(run.folder.configuration)
        job = {"config": config, "lead": form.behavior, "seed": form.episode, "models": models}
        command = [sys.executable, "-P", "-m", "brainyard.web.board.drawing"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            _give_way(process.pid)
            try:
                return json.loads(process.communicate(json.dumps(job).encode(), _MAX_SECONDS)[0])
            except subprocess.TimeoutExpired:
                raise BrainyardError(
                    f"Drawing took over {_MAX_SECONDS} s. Try when the machine is less busy."
                ) from None
            except ValueError:
                raise BrainyardError("Drawing failed. The board's terminal says why.") from None
            finally:
                process.kill()


def _give_way(pid: int) -> None:
    with suppress(OSError, psutil.Error):
        psutil.Process(pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        if sys.platform == "linux":
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
