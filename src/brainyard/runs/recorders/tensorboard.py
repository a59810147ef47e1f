"""A run's records as TensorBoard events, with ML-Agents' tag names."""

import os
import time
from pathlib import Path

import numpy as np

from brainyard.runs.folder import RunFolder
from brainyard.runs.history.events import encode_event
from brainyard.runs.records import TAGS, Record, tag_of

_NOT_PLOTTED = ("progress", "until_plateau", "seconds", "std_reward")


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
            events = encode_event(file_version="brain.Event:2")
        # After a failed write the next record starts a new file, as nothing behind a torn event is read.
        path = self._files.pop(behavior)
        with path.open("ab") as file:
            file.write(events + encode_event(step=record["n_steps"], summary={"values": _values(record)}))
        self._files[behavior] = path


def _values(record: Record) -> list[dict[str, object]]:
    scalars = {key: x for key, x in record.items() if isinstance(x, float) and key not in _NOT_PLOTTED}
    if "training_elo" in scalars:  # that is what ML-Agents plots as its ELO
        scalars["rating"], scalars["elo"] = scalars["elo"], scalars.pop("training_elo")
    if "mean_group_reward" in scalars:  # ML-Agents plots the two shares apart
        scalars["mean_reward"] -= scalars["mean_group_reward"]
    with np.errstate(over="ignore"):
        values = [{"tag": tag_of(key), "scalar": float(np.float32(value))} for key, value in scalars.items()]
    if histogram := record.get("reward_histogram"):
        values.append({"tag": f"{TAGS['mean_reward']}_hist", "histogram": histogram})
    return values
