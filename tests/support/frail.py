"""Environments that are slow, or that take their process down."""

import os
import subprocess
import sys
import time
from pathlib import Path

from worlds import Match


def is_first(marker):
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class Frail(Match):
    """At its 20th step, one copy commits each of the `faults`."""

    def __init__(self, faults=(), pause=0.0):
        super().__init__()
        self.faults, self.pause, self.steps = faults, pause, 0

    def step(self, action):
        self.steps += 1
        for fault in self.faults if self.steps == 20 else ():
            if fault == "raise":
                raise KeyError("gravity")
            if fault == "die" and is_first(fault):
                child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
                Path("orphan").write_text(str(child.pid))
                os._exit(3)
            if fault == "hang" and is_first(fault):
                child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
                Path("pids.partial").write_text(f"{os.getpid()} {child.pid}")
                Path("pids.partial").replace("pids")
                time.sleep(600)
        if self.pause:
            time.sleep(self.pause)
        return super().step(action)
