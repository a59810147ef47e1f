"""Runs a command, and kills it with all of its children once stdin closes.

The trainer holds the other end, so no build outlives it, even if it is killed outright. This file
runs as a script, and imports only the standard library. Its one line of output says how the command ended.
"""

import os
import runpy
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path


def _kill(pid: int) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)  # its children go with the job, when this process ends
        else:
            os.killpg(pid, signal.SIGKILL)


def main(command: list[str]) -> None:
    if sys.platform == "win32":
        runpy.run_path(str(Path(__file__).parents[1] / "core/system/jobs.py"))["end_descendants_at_exit"]()
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True)
    except OSError as error:
        print(f"could not start ({error.strerror})")
        return

    def watch() -> None:
        os.read(0, 1)
        _kill(child.pid)

    signal.signal(signal.SIGTERM, lambda *_: _kill(child.pid))
    threading.Thread(target=watch, daemon=True).start()
    status = child.wait()
    _kill(child.pid)
    print(f"was killed by signal {-status}" if status < 0 else f"exited with status {status}")


if __name__ == "__main__":
    main(sys.argv[1:])
