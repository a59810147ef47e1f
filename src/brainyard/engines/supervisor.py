"""Runs a command, and kills it with all of its children once stdin closes.

The trainer holds the other end, so no build outlives it, even if it is killed outright. This file
runs as a script, and imports only the standard library. Its one line of output says how the command ended.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress


def _kill(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def main(command: list[str]) -> None:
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
