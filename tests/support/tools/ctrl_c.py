"""Pressing Ctrl-C for another process, which must have been started with `OWN_CONSOLE`."""

import signal
import subprocess
import sys

from deadlines import DEADLINE

# On Windows the key reaches every process of a console, so the tests' own must not be among them.
OWN_CONSOLE = {"creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0)}
_PRESS = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def press_ctrl_c(process):
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-c", _PRESS, str(process.pid)], check=True, timeout=DEADLINE)
    else:
        process.send_signal(signal.SIGINT)
