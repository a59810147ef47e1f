"""The figures of a summary, and ML-Agents' console line for them."""

import sys
from typing import Any

import numpy as np

from brainyard.core.episodes import Episodes
from brainyard.runs.records import Record

_HISTOGRAM_BINS = 20


def episode_figures(episodes: Episodes) -> dict[str, Any]:
    if not len(returns := episodes.returns):
        return {}
    figures = {
        "n_episodes": len(returns),
        "mean_reward": float(returns.mean()),
        "std_reward": float(returns.std()),
        "episode_length": float(episodes.lengths.mean()),
    }
    if episodes.group_returns.any():
        figures["mean_group_reward"] = float(episodes.group_returns.mean())
    return figures


def reward_histogram(episodes: Episodes) -> dict[str, object]:
    """A histogram of each agent's own return, with the fields of TensorBoard's."""
    values = episodes.returns - episodes.group_returns
    edges = np.unique(np.linspace(values.min(), values.max(), _HISTOGRAM_BINS + 1)[1:])
    return {
        "min": float(values.min()),
        "max": float(values.max()),
        "count": len(values),
        "sum": float(values.sum()),
        "sum_squares": float(values @ values),
        "upper_edges": edges.tolist(),
        "counts": np.bincount(np.searchsorted(edges, values), minlength=len(edges)).tolist(),
    }


class SummaryRecorder:
    """Prints each record as `mlagents-learn` prints a summary."""

    def __init__(self, *, is_training: bool = True) -> None:
        self._mode = "Training" if is_training else "Not Training"

    def write(self, record: Record) -> None:
        parts = [record["behavior"], f"Step: {record['n_steps']}", f"Time Elapsed: {record['seconds']:.3f} s"]
        if "mean_group_reward" in record:
            group = record["mean_group_reward"]
            parts += [f"Mean Reward: {record['mean_reward'] - group:.3f}", f"Mean Group Reward: {group:.3f}"]
        elif "mean_reward" in record:
            parts.append(f"Mean Reward: {record['mean_reward']:.3f}")
            parts.append(f"Std of Reward: {record['std_reward']:.3f}")
        elif "steps_per_second" in record or "n_opts" not in record:  # not an evaluation's own record
            parts.append("No episode was completed since last summary")
        parts.append(self._mode)
        for key, label in (("training_elo", "ELO"), ("mean_cum_eval_reward", "Evaluation")):
            if key in record:
                parts.append(f"{label}: {record[key]:.3f}")
        if record.get("new_best") and "best_elo" in record:
            parts.append(f"New best model (rated {record['best_elo']:.0f})")
        elif record.get("new_best"):
            parts.append(f"New best model (it scores {record['best_reward']:.3f})")
        print(f"[INFO] {'. '.join(parts)}.", file=sys.stderr)
