"""Telling when a behaviour has stopped improving, which ends a run that has no limit."""

import numpy as np

from brainyard.config.schema import DEFAULT_MAX_STEPS

_PARTS = 12  # of the run so far. The best of the later half must beat the best of the earlier.
_LEAST_OPTS = 200
_NEGLIGIBLE = 0.03  # of what has been gained
_CLEAR_ERRORS, _GAINED_ERRORS = 2.0, 5.0
_FIRST_SCORES = 10
_CHECKS_APART = 1.03
# After the plateau, schedules run down over this share of the steps so far, which settles the policy.
_COOL_DOWN = 0.2


class Plateau:
    """Follows a behaviour's scores from its step `start` on.

    Learning often stalls before it takes off. So a behaviour that has gained nothing yet, or that
    `has_goal` and is still running, gets `DEFAULT_MAX_STEPS` at least.
    """

    def __init__(self, start: int, opts: int, *, has_goal: bool) -> None:
        self._start, self._first_opt, self._has_goal = start, opts, has_goal
        self._records: list[tuple[int, int, float, float]] = []  # the step, and the scores' count and sums
        self._checked_at, self._least_end = start, DEFAULT_MAX_STEPS
        self._found_at: int | None = None

    def add(self, step: int, scores: np.ndarray) -> None:
        if len(scores):
            self._records.append((step, len(scores), float(scores.sum()), float((scores**2).sum())))

    def check(self, step: int, opts: int) -> None:
        span = step - self._start
        if self._found_at or span <= _CHECKS_APART * (self._checked_at - self._start):
            return
        self._checked_at, has_gained, is_improving = step, *self._judged(span)
        by_opts = self._start + span * _LEAST_OPTS // max(1, opts - self._first_opt)
        self._least_end = max(by_opts, DEFAULT_MAX_STEPS if self._has_goal or not has_gained else 0)
        if not is_improving and step >= self._least_end:
            self._found_at = step

    def cooled(self, step: int) -> float:
        """How far the schedules are to have run: 0 until the plateau, and 1 when the run is over."""
        return min(1.0, (step - self._found_at) / (_COOL_DOWN * self._found_at)) if self._found_at else 0.0

    def spent(self, step: int) -> float:
        """The share of the run that is over, if nothing improves any more."""
        return min(1.0, step / ((1 + _COOL_DOWN) * (self._found_at or max(step, self._least_end, 1))))

    def _judged(self, span: int) -> tuple[bool, bool]:
        """Whether the scores have risen at all, and whether they did in the later half."""
        if not self._records:
            return False, False
        steps, *columns = np.array(self._records).T
        parts = np.minimum((steps - self._start) * _PARTS // span, _PARTS - 1).astype(int)
        counts, sums, squares = (np.bincount(parts, each, _PARTS) for each in columns)
        means = np.where(counts > 0, sums / np.maximum(counts, 1), -np.inf)
        earlier, later = int(means[: _PARTS // 2].argmax()), _PARTS // 2 + int(means[_PARTS // 2 :].argmax())
        if not (counts[earlier] and counts[later]):
            return False, False
        half = slice(_PARTS // 2, None)
        scatter = (squares - sums**2 / np.maximum(counts, 1))[half].sum()
        variance = max(0.0, scatter) / max(1, counts[half].sum() - np.count_nonzero(counts[half]))
        first = slice(int(np.searchsorted(columns[0].cumsum(), _FIRST_SCORES)) + 1)
        n_first = columns[0][first].sum()
        gain, rounding = means.max() - columns[1][first].sum() / n_first, 1e-6 * abs(means.max())
        has_gained = gain > _GAINED_ERRORS * np.sqrt(variance * (1 / n_first + 1 / counts[later])) + rounding
        error = np.sqrt(variance * (1 / counts[earlier] + 1 / counts[later]))
        lead = means[later] - means[earlier]
        return bool(has_gained), bool(lead > max(_CLEAR_ERRORS * error, _NEGLIGIBLE * gain, rounding))
