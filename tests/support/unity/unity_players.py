"""Stand-ins for Unity, and the way to ML-Agents' own code. As a script, it is a build that can misbehave."""

import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import numpy as np

import brainyard
from brainyard import ActionSpec, Actuator, AgentBatch, Scene, VectorSensor
from brainyard.engines.unity import wire
from brainyard.engines.unity.wire import messages

BUILD = str(Path(__file__).resolve())


def ask_peer(task, question):
    """The answer of a function in `unity_peer.py`. Only for tests that are marked `peer`."""
    from deadlines import DEADLINE  # as a build, this file has only its own folder to import from
    from mlagents_peer import peer_python

    Path("question.json").write_text(json.dumps(question))
    script = Path(BUILD).with_name("unity_peer.py")
    command = [peer_python(), "-I", script, task, "question.json", "answer.json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return json.loads(Path("answer.json").read_text())


def free_port(count=4):
    """The first of several in a row, below the range that the system hands out."""
    rng = random.Random(os.urandom(8))  # tests that run side by side must not choose alike
    for first in rng.sample(range(10_000, 30_000), 100):
        with suppress(OSError), ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first
    raise OSError(f"found no {count} free ports in a row")


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def floats(values, shape=None, **fields):
    values = np.asarray(values, "<f4")
    return {"shape": shape or values.shape, "floats": {"packed": values.tobytes()}, **fields}


def report(agents, describe=None, side_channels=b""):
    """`agents` are lists of Agent fields by wire name. `describe` has the actions of those that are new."""
    lists = {name: messages.AgentList(agents=each).SerializeToString() for name, each in agents.items()}
    behaviors = [{"name": name, "actions": sizes} for name, sizes in (describe or {}).items()]
    said = {
        "report": {"agents": lists, "side_channels": side_channels},
        "introduction": {"behaviors": behaviors},
    }
    return messages.Envelope(header={"status": 200}, from_player=said).SerializeToString()


def hello(package="3.0.0", api="1.5.0", capabilities=wire.CAPABILITIES):
    introduction = {
        "name": "Academy",
        "api_version": api,
        "package_version": package,
        "capabilities": capabilities,
    }
    first = messages.Envelope(header={"status": 200}, from_player={"introduction": introduction})
    return [first.SerializeToString(), messages.Envelope(header={"status": 200}).SerializeToString()]


class Replay:
    """Makes these calls as Unity would, one after the other, and keeps the answers."""

    def __init__(self, port, calls):
        self.answers = []
        self.thread = in_background(self.run, port, calls)

    def run(self, port, calls):
        with grpc.insecure_channel(f"localhost:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            exchange = channel.unary_unary("/communicator_objects.UnityToExternalProto/Exchange")
            with suppress(grpc.RpcError):
                for call in calls:
                    self.answers.append(exchange(call, wait_for_ready=not self.answers, timeout=60))
                    if messages.Envelope.FromString(self.answers[-1]).header.status != 200:
                        return


def guessers(scene, name, count, size=3, extra=()):
    """Each is shown a side, and is paid 1 for naming it. An episode is four guesses."""
    views = np.zeros((count, size), np.float32)

    def show():
        views[:, 0] = scene.rng.choice([-1, 1], count)
        return views

    def guess(actions):
        batch.add_reward(scene.parameters["prize"] * ((actions.discrete[:, 0] == 1) == (views[:, 0] > 0)))
        scene.record_statistic("Guess/Prize", scene.parameters["prize"])

    sensors = [VectorSensor("view", size, show), *extra]
    actuators = [Actuator("guess", ActionSpec(0, (2,)), guess)]
    batch = AgentBatch(name, count, sensors=sensors, actuators=actuators, max_steps=4)
    return batch


class Guess(Scene):
    """`late` names a behaviour that joins after 20 steps.

    `trouble` strikes after 30: "crash", or "hang", which lasts until there is a file called "released".
    """

    def __init__(self, name="Guess", late=None, trouble=None, size=3):
        super().__init__(parameters={"prize": 1.0})
        self.late, self.trouble, self.time = late, trouble, 0
        self.add(guessers(self, name, 8, int(size)))

    def update(self):
        self.time += 1
        if self.late and self.time == 20:
            self.add(guessers(self, self.late, 4))
        if self.trouble and self.time == 30:
            Path("troubled").touch()
            if self.trouble == "crash":
                os.kill(os.getpid(), 9)
            deadline = time.monotonic() + 600
            while not Path("released").exists() and time.monotonic() < deadline:
                time.sleep(0.01)


if __name__ == "__main__":
    port = sys.argv[sys.argv.index("--mlagents-port") + 1]
    with Path("started.jsonl").open("a") as file:
        print(json.dumps({"pid": os.getpid(), "arguments": sys.argv[1:]}), file=file)
    options = dict(each.split("=") for each in sys.argv[1:] if "=" in each and each[0] != "-")
    if options.pop("on", port) != port or (options.pop("once", None) and Path("troubled").exists()):
        options.pop("trouble")
    options.pop("once", None)
    scene = Guess(**options)
    with brainyard.connect(scene) as brain:
        scene.set_brain(options.get("name", "Guess"), brainyard.RandomBrain(ActionSpec(0, (2,))))
        while brain.is_connected:
            scene.step()
