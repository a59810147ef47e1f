"""A run's records as TensorBoard events, with ML-Agents' tag names."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from brainyard.runs.folder import RunFolder
from brainyard.runs.history.events import encode_event
from brainyard.runs.recorders.basic import STATISTIC, Record

LESSON_TAG = "Environment/Lesson Number/"
_SIGNALS = ("curiosity", "rnd", "gail")
TAGS = {
    "mean_reward": "Environment/Cumulative Reward",
    "mean_group_reward": "Environment/Group Cumulative Reward",
    "extrinsic_reward": "Policy/Extrinsic Reward",
    "episode_length": "Environment/Episode Length",
    "policy_loss": "Losses/Policy Loss",
    "value_loss": "Losses/Value Loss",
    "baseline_loss": "Losses/Baseline Loss",
    "cloning_loss": "Losses/Pretraining Loss",
    "curiosity_forward_loss": "Losses/Curiosity Forward Loss",
    "curiosity_inverse_loss": "Losses/Curiosity Inverse Loss",
    "rnd_loss": "Losses/RND Loss",
    "gail_loss": "Losses/GAIL Loss",
    "gail_policy_estimate": "Policy/GAIL Policy Estimate",
    "gail_expert_estimate": "Policy/GAIL Expert Estimate",
    "continuous_entropy_coefficient": "Policy/Continuous Entropy Coeff",
    "discrete_entropy_coefficient": "Policy/Discrete Entropy Coeff",
    **{f"{name}_reward": f"Policy/{name.title()} Reward per Step" for name in _SIGNALS},
    **{f"{name}_value_estimate": f"Policy/{name.title()} Value Estimate" for name in _SIGNALS},
    "reward_loss": "Losses/Reward Loss",
    "turn_loss": "Losses/Turn Loss",
    "consistency_loss": "Losses/Consistency Loss",
    "elo": "Self-play/ELO",
    "rating": "Self-play/Rating",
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
    "eval_ci95_low": "Evaluation/Interval Low",
    "eval_ci95_high": "Evaluation/Interval High",
    "best_reward": "Evaluation/Best Reward",
    "eval_seconds": "Speed/Evaluation Seconds",
    "steps_per_second": "Speed/Steps per Second",
}
_NOT_PLOTTED = ("progress", "seconds", "std_reward")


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


def _tag(key: str) -> str:
    return key.removeprefix(STATISTIC) if key.startswith(STATISTIC) else TAGS.get(key, f"Learner/{key}")


def _values(record: Record) -> list[dict[str, Any]]:
    scalars = {
        key: value for key, value in record.items() if isinstance(value, float) and key not in _NOT_PLOTTED
    }
    if "training_elo" in scalars:  # that is what ML-Agents plots as its ELO
        scalars["rating"], scalars["elo"] = scalars["elo"], scalars.pop("training_elo")
    if "mean_group_reward" in scalars:  # ML-Agents plots the two shares apart
        scalars["mean_reward"] -= scalars["mean_group_reward"]
    with np.errstate(over="ignore"):
        values = [{"tag": _tag(key), "scalar": float(np.float32(value))} for key, value in scalars.items()]
    if histogram := record.get("reward_histogram"):
        values.append({"tag": f"{TAGS['mean_reward']}_hist", "histogram": histogram})
    return values
