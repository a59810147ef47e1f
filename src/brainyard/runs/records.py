"""A record is what a run reports of one behaviour at one time. These are its keys, and their tags.

The tags are those that ML-Agents gives the same figures in TensorBoard.
"""

from collections.abc import Mapping
from typing import Any

Record = Mapping[str, Any]  # a user's learner and environment add keys of their own
STATISTIC = "statistics/"  # starts the key of an environment's own statistic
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
    "exploitability": "Self-play/Exploitability",
    "best_exploitability": "Self-play/Best Exploitability",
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
_KEYS = {tag: key for key, tag in TAGS.items()}


def tag_of(key: str) -> str:
    return key.removeprefix(STATISTIC) if key.startswith(STATISTIC) else TAGS.get(key, f"Learner/{key}")


def key_of(tag: str) -> str:
    return _KEYS.get(tag) or STATISTIC + tag
