"""Why a run is not learning, as far as its curves and timers tell."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from brainyard.runs.findings import Finding
from brainyard.runs.history import Series

Values = NDArray[np.float64]
EVALUATION = "mean_cum_eval_reward"
_MIN_UPDATES = 30
_COLLAPSED_ENTROPY = 0.05  # of the first
_NOTHING_EXPLAINED = 0.1
_ENVIRONMENT_SHARE, _MIN_SECONDS = 0.9, 5.0
SLOW_ENVIRONMENT_ADVICE = (
    "turn off drawing and waiting in the environment, profile its step, or give it more --workers."
)


def findings_in_curves(behavior: str, series: Series, goal: float | None) -> Iterator[Finding]:
    """`goal` is the reward at which the task is solved, if that is known."""
    # A solved task also ends with little entropy, and with nothing left for a critic to explain.
    rewards = series.values("mean_reward")
    if not any(_has_risen(series.values(key)) for key in ("elo", "mean_reward", EVALUATION)):
        yield from _collapsed_entropy(behavior, series, "the reward has not risen")
        yield from _blind_critic(behavior, series)
    elif (
        goal is not None
        and len(rewards)
        and not series.lesson_changes()
        and rewards.max() < (rewards[0] + goal) / 2
    ):
        yield from _collapsed_entropy(
            behavior, series, f"the reward is {rewards[-1]:.4g}, far from the goal of {goal:g}"
        )
    if "elo" not in series.curves:
        yield from _collapse(behavior, series)


def findings_in_time(seconds: Mapping[str, float]) -> Iterator[Finding]:
    total = sum(seconds.get(part, 0.0) for part in ("environment", "deciding", "learning"))
    if (own := seconds.get("environment", 0.0)) > max(_MIN_SECONDS, _ENVIRONMENT_SHARE * total):
        evidence = f"It took {own / total:.0%} of {total:,.0f} s of training."
        yield Finding(
            "slow_environment",
            None,
            "The environment takes nearly all the time",
            evidence,
            SLOW_ENVIRONMENT_ADVICE,
        )


def _noise(values: Values) -> float:
    """The spread of single points about their trend."""
    return float(np.abs(np.diff(values)).mean() * 0.886)


def _rolling_median(values: Values, width: int) -> Values:
    return np.asarray(np.median(sliding_window_view(values, width), axis=1))


def _has_risen(values: Values) -> bool:
    if len(values) < 6:
        return False
    peak = _rolling_median(values, max(3, len(values) // 10)).max()
    return bool(peak - values[:3].mean() > 3 * _noise(values) + 1e-9)


def _collapsed_entropy(behavior: str, series: Series, standing: str) -> Iterator[Finding]:
    entropy = series.values("entropy")
    is_steered = any(key.endswith("entropy_coefficient") for key in series.curves)  # SAC lowers it on purpose
    is_judged = any(len(series.values(key)) >= 6 for key in ("elo", "mean_reward", EVALUATION))
    if len(entropy) < _MIN_UPDATES or is_steered or not is_judged or "cloning_loss" in series.curves:
        return
    if entropy[-10:].max() < _COLLAPSED_ENTROPY * entropy[0] > 0:
        yield Finding(
            "collapsed_entropy",
            behavior,
            "The policy stopped exploring too soon",
            f"Entropy fell from {entropy[0]:.3g} to {entropy[-1]:.3g}, and {standing}.",
            "raise hyperparameters.beta, lower hyperparameters.learning_rate, "
            "or soften penalties that make giving up pay.",
        )


def _blind_critic(behavior: str, series: Series) -> Iterator[Finding]:
    explained, rewards = series.values("explained_variance"), series.values("mean_reward")
    if len(explained) < _MIN_UPDATES or not len(rewards) or not np.ptp(rewards):
        return
    if (most := _rolling_median(explained, 10).max()) < _NOTHING_EXPLAINED:
        yield Finding(
            "blind_critic",
            behavior,
            "The critic explains nothing",
            f"It never explained more than {max(0.0, most):.0%} of the variance of returns, "
            "and the reward has not risen.",
            "let the agent observe what its reward depends on, or give it network_settings.memory.",
        )


def _collapse(behavior: str, series: Series) -> Iterator[Finding]:
    since = max((series.changed_at + 1, *series.lesson_changes()))  # another game pays otherwise
    training = series.values("mean_reward", since)
    values, what = series.values(EVALUATION, since), "Evaluation"
    width = 3
    if len(values) < 2 * width:
        values, what, width = training, "The training reward", max(5, len(training) // 20)
    if len(values) < 2 * width:
        return
    peak, recent = _rolling_median(values, width).max(), values[-width:].max()
    start = min(values[0], np.median(training[:3])) if len(training) else values[0]
    if peak - recent > max((peak - start) / 2, 4 * np.median(np.abs(np.diff(values))), 1e-9):
        yield Finding(
            "collapse",
            behavior,
            "The policy collapsed after its best",
            f"{what} went from {start:.4g} to {peak:.4g}, and is now {values[-width:].mean():.4g}.",
            "use the best model. To train on, "
            "start from it with --initialize-from and a lower learning_rate.",
        )
