"""TensorBoard event files, with ML-Agents' tag names.

Scalars need only a few protobuf fields, written here directly: importing tensorboardX takes
seconds wherever PyTorch is installed.
"""

import os
import struct
import time
from pathlib import Path

import google_crc32c
import numpy as np

from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders import STATISTIC, Record

TAGS = {
    "mean_reward": "Environment/Cumulative Reward",
    "episode_length": "Environment/Episode Length",
    "policy_loss": "Losses/Policy Loss",
    "value_loss": "Losses/Value Loss",
    "reward_loss": "Losses/Reward Loss",
    "turn_loss": "Losses/Turn Loss",
    "consistency_loss": "Losses/Consistency Loss",
    "elo": "Self-play/ELO",
    "best_elo": "Self-play/Best ELO",
    "entropy": "Policy/Entropy",
    "learning_rate": "Policy/Learning Rate",
    "beta": "Policy/Beta",
    "epsilon": "Policy/Epsilon",
    "value_estimate": "Policy/Extrinsic Value Estimate",
    "approx_kl": "Policy/Approximate KL",
    "clip_fraction": "Policy/Clip Fraction",
    "explained_variance": "Policy/Explained Variance",
    "mean_cum_eval_reward": "Evaluation/Mean Reward",
    "min_cum_eval_reward": "Evaluation/Min Reward",
    "max_cum_eval_reward": "Evaluation/Max Reward",
    "best_reward": "Evaluation/Best Reward",
    "eval_seconds": "Speed/Evaluation Seconds",
    "steps_per_second": "Speed/Steps per Second",
}
_NOT_PLOTTED = ("progress", "seconds")


class TensorBoardRecorder:
    """Writes one event file per behaviour, under `run_dir/<Behavior>/`."""

    def __init__(self, run_dir: str | os.PathLike[str]) -> None:
        self._folder = RunFolder(Path(run_dir))
        self._files: dict[str, Path] = {}

    def write(self, record: Record) -> None:
        behavior, events = record["behavior"], b""
        if behavior not in self._files:
            folder = self._folder.behavior_dir(behavior)
            folder.mkdir(parents=True, exist_ok=True)
            seconds, fraction = divmod(time.time_ns(), 10**9)
            self._files[behavior] = folder / f"events.out.tfevents.{seconds}.brainyard.{fraction:09}"
            events = _event(0, _nested(3, b"brain.Event:2"))
        values = b"".join(
            _scalar(_tag(key), value)
            for key, value in record.items()
            if isinstance(value, float) and key not in _NOT_PLOTTED
        )
        # After a failed write the next record starts a new file, as nothing behind a torn event is read.
        path = self._files.pop(behavior)
        with path.open("ab") as file:
            file.write(events + _event(record["n_steps"], _nested(5, values)))
        self._files[behavior] = path


def _tag(key: str) -> str:
    return key.removeprefix(STATISTIC) if key.startswith(STATISTIC) else TAGS.get(key, f"Learner/{key}")


def _scalar(tag: str, value: float) -> bytes:
    """Summary.value (1), holding tag (1) and simple_value (2)."""
    with np.errstate(over="ignore"):
        number = np.array(value, "<f4").tobytes()
    return _nested(1, _nested(1, tag.encode()) + b"\x15" + number)


def _event(step: int, content: bytes) -> bytes:
    """An Event with wall_time (1) and step (2), framed as a TFRecord."""
    body = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(step) + content
    length = struct.pack("<Q", len(body))
    return length + _checksum(length) + body + _checksum(body)


def _nested(field: int, payload: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(payload)) + payload


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
