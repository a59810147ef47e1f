"""`brainyard serve` under 200 clients: every answer checked through 100 swaps, latency, and batching.

    python -m benchmarks.speed.serving

The clients share this machine with the server. Each asks again as soon as it has its answer.
"""

import asyncio
import json
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row
from brainyard import PPO, ActionSpec, BehaviorSpec, NetworkSettings, ObservationSpec, OnnxBrain, Steps
from brainyard.brains.model_info import ModelInfo
from brainyard.core.system.files import write_atomically
from brainyard.runs.best_file import stamped

CLIENTS, SWAPS, SECONDS = 200, 100, 5
SPEC = BehaviorSpec((ObservationSpec((16,)),), ActionSpec(2))
SEEN = np.random.default_rng(0).normal(size=(1000, 16)).round(3)
QUESTIONS = [
    json.dumps({"agents": [{"id": row, "observations": [x.tolist()]}]}) for row, x in enumerate(SEEN)
]


def model(step, units=64, layers=2):
    learner = PPO(SPEC, network=NetworkSettings(hidden_units=units, num_layers=layers), seed=step)
    return stamped(learner.export(), ModelInfo("Agent", SPEC, step))


@contextmanager
def serving(path, *flags):
    command = [*BRAINYARD, "serve", path, "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r":(\d+)/", server.stderr.readline())[1])
        finally:
            server.terminate()


async def over_http(port):
    """A lean client, since a usual one would cost more than the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(body, length=None):
        head = f"POST /decide HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
        writer.write((head + body).encode())
        head = await reader.readuntil(b"\r\n\r\n")
        answer = json.loads(await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))
        return {**answer, "status": int(head.split()[1])}

    return ask


async def over_websocket(port):
    socket = await connect(f"ws://127.0.0.1:{port}/ws", open_timeout=60)

    async def ask(body):
        await socket.send(body)
        return json.loads(await socket.recv())

    return ask


async def load(port, ways, until):
    """Each request's row, answer and seconds."""
    log = []

    async def client(ask, row):
        while not ending.done():
            row, started = (row + CLIENTS + 1) % len(SEEN), time.perf_counter()
            log.append((row, await ask(QUESTIONS[row]), time.perf_counter() - started))

    askers = [await way(port) for way in ways]
    await asyncio.gather(*(ask(QUESTIONS[0]) for ask in askers))
    ending = asyncio.ensure_future(until(log))
    await asyncio.gather(*(client(ask, row) for row, ask in enumerate(askers)))
    return log


def swaps(path):
    models = [model(step) for step in range(SWAPS + 1)]
    expected = [OnnxBrain(each).decide(Steps(range(len(SEEN)), [SEEN])).continuous for each in models]

    async def swap_all(log):
        for step in range(1, SWAPS + 1):
            write_atomically(path, models[step])
            while not log or log[-1][1].get("step") != step:
                await asyncio.sleep(0.01)

    write_atomically(path, models[0])
    with serving(path) as port:
        log = asyncio.run(load(port, [over_http, over_websocket] * (CLIENTS // 2), swap_all))
        refusals = asyncio.run(refuse(port))
    answered = [(row, answer) for row, answer, _ in log if "actions" in answer]
    wrong = sum(
        answer["actions"][0]["id"] != row
        or not np.allclose(answer["actions"][0]["continuous"], expected[answer["step"]][row], atol=1e-6)
        for row, answer in answered
    )
    seen = len({answer["step"] for _, answer in answered})
    print(f"{len(log):,} requests to {seen} models: {len(log) - len(answered)} failed, {wrong} wrong.")
    print(*refusals, "", sep="\n")


async def refuse(port):
    cases = {
        "1 GiB announced": ("", 2**30),
        "4 MiB of brackets": ("[" * 2**22,),
        "4 MiB of numbers": (json.dumps({"agents": [{"observations": [[0] * (2**22 // 3 - 99)]}]}),),
    }
    lines = []
    for name, arguments in cases.items():
        ask, started = await over_http(port), time.perf_counter()
        status = (await ask(*arguments))["status"]
        lines.append(f"{name}: {status} in {1000 * (time.perf_counter() - started):.0f} ms")
    return lines


def speed(path):
    print_header("Network", "Clients", "Batching", "Requests a second", "Median", "95 %", "99 %")
    for units, layers in ((64, 2), (1024, 3)):
        write_atomically(path, model(0, units, layers))
        for size in (256, 1):
            with serving(path, f"--batch-size={size}") as port:
                for count in (1, CLIENTS) if size > 1 else (CLIENTS,):
                    for name, way in (("HTTP", over_http), ("WebSocket", over_websocket)):
                        log = asyncio.run(load(port, [way] * count, lambda _: asyncio.sleep(SECONDS)))
                        assert all("actions" in answer for _, answer, _ in log)
                        times = np.percentile([1000 * seconds for *_, seconds in log], [50, 95, 99])
                        cells = (f"{len(log) / SECONDS:,.0f}", *(f"{each:.1f} ms" for each in times))
                        print_row(
                            f"{layers} x {units}", f"{count}, {name}", "on" if size > 1 else "off", *cells
                        )


if __name__ == "__main__":
    print_machine("onnxruntime", "uvicorn")
    with tempfile.TemporaryDirectory() as folder:
        swaps(Path(folder, "model.onnx"))
        speed(Path(folder, "model.onnx"))
