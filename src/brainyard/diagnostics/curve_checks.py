"""Why a run is not learning, as far as its curves and timers tell."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from brainyard.runs.findings import Finding
from brainyard.runs.history.reward_parts import PART, reward_shares
from brainyard.runs.history.series import BEST, EVALUATION, Series
from brainyard.runs.records import STATISTIC

Values = NDArray[np.float64]
_SCORE_KEYS = ("elo", "training_elo", "mean_reward", "mean_group_reward", EVALUATION)
_MIN_UPDATES = 30
_COLLAPSED_ENTROPY = 0.05  # of the first
_NOTHING_EXPLAINED = 0.1
_ENVIRONMENT_SHARE, _MIN_SECONDS = 0.9, 5.0
SLOW_ENVIRONMENT_ADVICE = (
    "turn off drawing and waiting in the environment, profile its step, or `train` with more --workers."
)
_SLOW_ENGINE_ADVICE = (
    "put more copies of the arena in the scene, or train with a built game and more --num-envs."
)
_SUCCESS, _SUCCEEDS = re.compile("(?<!un)success", re.IGNORECASE), 0.9
_NO_BETTER = "it does no better than its untrained model"
_MIN_POINTS, _CLEAR_ERRORS, _CLEAR_ELO = 10, 2.5, 50.0


def findings_in_curves(
    behavior: str, series: Series, goal: float | None, *, expects_gain: bool
) -> Iterator[Finding]:
    """What one behaviour's curves show to be wrong.

    `goal` is the reward at which the task is solved, if that is known.
    `expects_gain` says that the model began untrained, and should be better by now.
    """
    # A solved task also ends with little entropy, and with nothing left for a critic to explain.
    rewards, is_one_lesson = series.values("mean_reward"), not series.lesson_changes()
    has_risen = any(_has_risen(series.values(key)) for key in _SCORE_KEYS)
    is_anchored = "elo" in series.curves and EVALUATION in series.curves  # then only the rating counts
    no_gain = _lack_of_gain(series) if expects_gain and (is_anchored or not has_risen) else None
    outcome, causes = _NO_BETTER if no_gain else "the reward has not risen", []
    if not has_risen:
        causes = [*_collapsed_entropy(behavior, series, outcome), *_blind_critic(behavior, series, outcome)]
        yield from causes
    elif goal is not None and is_one_lesson and len(rewards) and rewards.max() < (rewards[0] + goal) / 2:
        outcome = f"the reward is {rewards[-1]:.4g}, far from the goal of {goal:g}"
        yield from _collapsed_entropy(behavior, series, outcome)
    if no_gain and not causes:
        yield Finding(
            "no_gain",
            behavior,
            _NO_BETTER.capitalize(),
            no_gain,
            "check that the reward depends on what the agent does, and on what it observes. "
            "If it does, train for longer, or add a curriculum or demonstrations.",
        )
    if not series.has_rivals:
        yield from _collapse(behavior, series)


def reward_without_success(behavior: str, series: Series) -> Iterator[Finding]:
    """Says so if the return has risen, and no statistic with `success` in its name has."""
    rewards = series.values("mean_reward")
    keys = [key for key in series.curves if key.startswith(STATISTIC) and not key.startswith(PART)]
    successes = {key: series.values(key) for key in keys if _SUCCESS.search(key.rpartition("/")[2])}
    successes = {key: values for key, values in successes.items() if len(values) >= _MIN_POINTS}
    if not successes or len(rewards) < _MIN_POINTS or series.lesson_changes() or series.changed_at:
        return
    late = {key: values[-(len(values) // 3) :].mean() for key, values in successes.items()}
    if (
        any(map(_has_gained, successes.values()))
        or max(late.values()) >= _SUCCEEDS
        or not _has_gained(rewards)
    ):
        return
    key, shares = next(iter(successes)), reward_shares(series)[1]
    evidence = (
        f"The reward went from {rewards[0]:.4g} to {rewards[-(len(rewards) // 3) :].mean():.4g}, and "
        f"{key.removeprefix(STATISTIC)} from {successes[key][0]:.2g} to {late[key]:.2g}."
    )
    advice = (
        "look at the worst episodes with `brainyard eval`, and name the reward's parts to see what it earns."
    )
    if shares:
        name = max(shares, key=lambda each: shares[each][-1])
        evidence += f" The part '{name}' is now {shares[name][-1]:.0%} of it."
        advice = f"make '{name}' smaller, or pay it only once, so that succeeding earns more."
    yield Finding(
        "reward_without_success", behavior, "The reward rises, but success does not", evidence, advice
    )


def findings_in_time(seconds: Mapping[str, float], *, is_in_engine: bool) -> Iterator[Finding]:
    total = sum(seconds.get(part, 0.0) for part in ("environment", "deciding", "learning"))
    if (own := seconds.get("environment", 0.0)) > max(_MIN_SECONDS, _ENVIRONMENT_SHARE * total):
        evidence = f"It took {own / total:.0%} of {total:,.0f} s of training."
        advice = _SLOW_ENGINE_ADVICE if is_in_engine else SLOW_ENVIRONMENT_ADVICE
        yield Finding("slow_environment", None, "The environment takes nearly all the time", evidence, advice)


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


def _has_gained(values: Values) -> bool:
    """Whether the last third is clearly above the first point or the first third."""
    third = max(1, len(values) // 3)
    late, noise = values[-third:].mean(), 1.05 * np.median(np.abs(np.diff(values)))  # a jump is no noise
    return any(
        late - values[:count].mean()
        > _CLEAR_ERRORS * noise * np.sqrt(1 / count + 1 / third) + 1e-9 * abs(late)
        for count in (1, third)
    )


def _lack_of_gain(series: Series) -> str | None:
    """The evidence that training has brought nothing. The untrained model played the first episodes."""
    curves = series.curves
    if "cloning_loss" in curves or series.changed_at or series.lesson_changes():
        return None
    if (rating := series.last("elo")) is not None and EVALUATION in curves:
        updates = len(curves.get("steps_per_second", ()))
        # In a board game that is played for points, a rating is low even where the gain is sure.
        gains = "mean_reward" not in curves and (series.values("eval_ci95_low") > 0).any()
        if gains or "exploitability" in curves:  # a model that is hard to exploit need not win
            return None
        if updates < _MIN_POINTS or max(rating, series.last(BEST) or 0) > _CLEAR_ELO:
            return None
        return f"After {series.steps:,} steps it is rated {rating:.0f}, where random play has 0."
    key, what = ("elo", "Its Elo") if series.has_rivals else ("mean_reward", "The reward")
    values, lows = series.values(key), series.values("eval_ci95_low")
    if len(values) < _MIN_POINTS or curves[key].steps[0] > series.steps / 4:
        return None
    third = len(values) // 3
    if "gail_loss" in curves and not values.any():  # it imitates, and nothing pays
        return None
    # A model that takes its likeliest actions can be far better than it was in training.
    if len(lows) and np.median(lows[-max(1, len(lows) // 3) :]) > values[:third].mean() + 1e-6:
        return None
    if any(len(each) > 1 and _has_gained(each) for each in (values, series.values("mean_group_reward"))):
        return None
    late = values[-third:].mean()
    return f"{what} was {values[0]:.4g} at first, and is {late:.4g} after {series.steps:,} steps."


def _collapsed_entropy(behavior: str, series: Series, outcome: str) -> Iterator[Finding]:
    entropy = series.values("entropy")
    is_tuned = any(key.endswith("entropy_coefficient") for key in series.curves)  # SAC lowers it on purpose
    has_scores = any(len(series.values(key)) >= 6 for key in _SCORE_KEYS)
    if len(entropy) < _MIN_UPDATES or is_tuned or not has_scores or "cloning_loss" in series.curves:
        return
    if entropy[-10:].max() < _COLLAPSED_ENTROPY * entropy[0] > 0:
        yield Finding(
            "collapsed_entropy",
            behavior,
            "The policy stopped exploring too soon",
            f"Entropy fell from {entropy[0]:.3g} to {entropy[-1]:.3g}, and {outcome}.",
            "raise hyperparameters.beta, lower hyperparameters.learning_rate, "
            "or soften penalties that make giving up pay.",
        )


def _blind_critic(behavior: str, series: Series, outcome: str) -> Iterator[Finding]:
    explained, rewards = series.values("explained_variance"), series.values("mean_reward")
    if len(explained) < _MIN_UPDATES or not len(rewards) or not np.ptp(rewards):
        return
    if (most := _rolling_median(explained, 10).max()) < _NOTHING_EXPLAINED:
        yield Finding(
            "blind_critic",
            behavior,
            "The critic explains nothing",
            f"It never explained more than {max(0.0, most):.0%} of the variance of returns, and {outcome}.",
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
