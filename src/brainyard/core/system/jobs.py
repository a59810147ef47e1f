"""Windows' stand-in for a process group. It imports only the standard library, for the builds' supervisor."""

import ctypes
import sys

_EXTENDED_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64 bits, as 32-bit words, and where its LimitFlags are.
_WORDS, _FLAGS = 36, 4


def end_descendants_at_exit() -> None:
    """On Windows, all that this process starts from now on ends with it, even if it crashes or is killed."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))  # the system closes it when we end
        limits = (ctypes.c_uint32 * _WORDS)()
        limits[_FLAGS] = _KILL_ON_CLOSE
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.GetCurrentProcess()))
