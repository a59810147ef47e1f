"""Folders as `mlagents-learn` writes them, with TensorBoard's own messages and on a clock of their own."""

import json
import os
import struct
from pathlib import Path

import google_crc32c
import onnx
from tensorboard.compat.proto.event_pb2 import Event

REWARD, ELO, LOSS = "Environment/Cumulative Reward", "Self-play/ELO", "Losses/Policy Loss"


def masked_crc(data):
    """TensorBoard's own is written in Python, and would take minutes over 100 MB."""
    crc = google_crc32c.value(bytes(data))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def framed(event):
    body = event.SerializeToString()
    length = struct.pack("<Q", len(body))
    return length + struct.pack("<I", masked_crc(length)) + body + struct.pack("<I", masked_crc(body))


class Behavior:
    """One start of the trainer. With `force` it deletes the earlier event files."""

    def __init__(self, run, name="A", clock=1_700_000_000, *, force=False):
        self.run, self.name, self.clock, self.saved = Path(run), name, clock + 0.5, []
        self.folder = self.run / name
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in self.folder.glob("events*") if force else ():
            path.unlink()
        self.events = self.folder / f"events.out.tfevents.{clock}.host.{clock % 9973}.0"
        self.events.write_bytes(framed(Event(wall_time=self.clock, file_version="brain.Event:2")))

    def event(self, step, tag, **content):
        self.clock += 0.01
        return framed(Event(wall_time=self.clock, step=step, summary={"value": [{"tag": tag, **content}]}))

    def log(self, points, tag=REWARD):
        with self.events.open("ab") as file:
            file.writelines(self.event(step, tag, simple_value=value) for step, value in points.items())
        return self

    def save(self, step):
        """Gives the model, which no other equals."""
        self.clock += 1
        output = onnx.helper.make_tensor_value_info(f"{step} at {self.clock}", 1, [1])
        model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [output])).SerializeToString()
        self._write(self.folder / f"{self.name}-{step}.onnx", model)
        self.saved.append({"steps": step, "creation_time": self.clock})
        return model

    def end(self, step, max_steps):
        self._write(self.run / f"{self.name}.onnx", self.save(step))
        status = json.dumps({self.name: {"checkpoints": self.saved}})
        self._write(self.run / "run_logs/training_status.json", status.encode())
        config = f"behaviors:\n  {self.name}:\n    max_steps: {max_steps}\n"
        self._write(self.run / "configuration.yaml", config.encode())
        return self

    def _write(self, path, data):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (self.clock, self.clock))


def age(run, seconds=60):
    """As if that long had passed."""
    for path in Path(run).rglob("*"):
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)
