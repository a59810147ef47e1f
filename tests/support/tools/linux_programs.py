"""Lets tests under Wine run Linux programs: Godot, for which Debian has no Windows build, and MinGW.

Wine can start such a program, but can neither wait for it nor end it. So `scripts/wine.py` is `serving`,
and a small .exe, its `stand_in`, asks there. The program ends when its stand-in does.
"""

import json
import os
import re
import secrets
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

ADDRESS = "BRAINYARD_LINUX_PROGRAMS"  # the variable with the server's port, its password and drive C
_PASSED_ON = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
_HEAD = struct.Struct("<Bi")  # a stream's number and the length of its bytes; or 0, and the exit status


def linux_path(text):
    """The text, with a Windows path at its start or after an equals sign as Linux spells it."""
    if not (found := re.search(r"(?:^|(?<==))([CZ]):[\\/]", text := str(text), re.IGNORECASE)):
        return text
    drive = json.loads(os.environ[ADDRESS])["drive"] if found[1].upper() == "C" else ""
    return f"{text[: found.start()]}{drive}/{text[found.end() :].replace(chr(92), '/')}"


def stand_in(path, *command):
    """Writes an .exe that runs this Linux command, with any further arguments."""
    from distlib.scripts import ScriptMaker

    maker = ScriptMaker(None, str(path.parent))
    maker.clobber, maker.variants = True, {""}
    code = f"import runpy\nrunpy.run_path({__file__!a})['relay']({[*map(str, command)]!a})\n"
    maker.script_template = code.replace("%", "%%")
    return Path(maker.make(f"{path.name} = unused:unused")[0])


def relay(command):
    address = json.loads(os.environ[ADDRESS])
    request = {
        "password": address["password"],
        "command": [*map(linux_path, [*command, *sys.argv[1:]])],
        "folder": linux_path(Path.cwd()),
        "variables": {name: linux_path(os.environ[name]) for name in _PASSED_ON if name in os.environ},
    }
    with socket.create_connection(("127.0.0.1", address["port"])) as link, link.makefile("rb") as answer:
        link.sendall(json.dumps(request).encode() + b"\n")
        while (head := _HEAD.unpack(answer.read(_HEAD.size)))[0]:
            stream = (sys.stdout, sys.stderr)[head[0] - 1].buffer
            stream.write(answer.read(head[1]))
            stream.flush()
    sys.exit(head[1])


class _Runner(socketserver.StreamRequestHandler):
    def handle(self):
        request, self.lock = json.loads(self.rfile.readline()), threading.Lock()
        if not secrets.compare_digest(request["password"], self.server.password):
            return
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        place = {"cwd": request["folder"], "env": os.environ | request["variables"]}
        with subprocess.Popen(request["command"], start_new_session=True, **pipes, **place) as process:
            threading.Thread(target=self.end_with_the_link, args=[process], daemon=True).start()
            errors = threading.Thread(target=self.pass_on, args=[2, process.stderr])
            errors.start()
            self.pass_on(1, process.stdout)
            errors.join()
        with suppress(OSError):
            self.wfile.write(_HEAD.pack(0, process.returncode))

    def pass_on(self, number, stream):
        while data := stream.read1():
            with self.lock, suppress(OSError):
                self.wfile.write(_HEAD.pack(number, len(data)) + data)

    def end_with_the_link(self, process):
        with suppress(OSError):
            self.connection.recv(1)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def serving(drive):
    """The variables with which programs under Wine find this server. `drive` is the folder of C."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Runner) as server:
        server.password, server.daemon_threads = secrets.token_hex(), True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = {"port": server.server_address[1], "password": server.password, "drive": str(drive)}
        try:
            yield {ADDRESS: json.dumps(address)}
        finally:
            server.shutdown()
