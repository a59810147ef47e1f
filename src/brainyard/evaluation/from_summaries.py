"""Ranking another trainer's checkpoints, which cannot be played, by the summaries that it wrote."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from brainyard.runs.records import LESSON_TAG, TAGS

AUTOMATIC = "auto"
REWARD, GROUP, ELO = TAGS["mean_reward"], TAGS["mean_group_reward"], TAGS["elo"]
Points = Mapping[int, float]  # by step


class Curve:
    """A scalar by step. `smoothing` is the weight of the past, as on TensorBoard's slider."""

    def __init__(self, points: Points, smoothing: float = 0.0) -> None:
        self.steps = sorted(points)
        self._values = [points[step] for step in self.steps]
        total = weight = 0.0
        for index, value in enumerate(self._values if smoothing else ()):
            if math.isfinite(value):
                total, weight = smoothing * total + value, smoothing * weight + 1
                self._values[index] = total / weight

    def nearest(self, step: int) -> float:
        """The nearest point's value, or on a tie the later one's. With no point it is NaN."""
        after = bisect_left(self.steps, step)
        near = [index for index in (after, after - 1) if 0 <= index < len(self.steps)]
        return self._values[min(near, key=lambda index: abs(self.steps[index] - step))] if near else math.nan

    def around(self, step: int) -> dict[int, float]:
        """The last point up to `step` and the first after it, as far as there are any."""
        after = bisect_right(self.steps, step)
        near = slice(max(0, after - 1), after + 1)
        return dict(zip(self.steps[near], self._values[near], strict=True))


@dataclass(frozen=True)
class Rule:
    """What to rank by. With `is_plain`, a checkpoint has the value of the nearest summary."""

    tag: str
    smoothing: float
    lesson_first: bool
    is_plain: bool = True

    def reads(self, tag: str) -> bool:
        return tag.startswith(LESSON_TAG) or tag in (
            (REWARD, GROUP, ELO) if self.tag == AUTOMATIC else [self.tag]
        )

    def tags_in(self, curves: Mapping[str, Points]) -> Sequence[str]:
        """The tags to add up. In self-play the reward says nothing, and a group's is plotted apart."""
        if self.tag != AUTOMATIC:
            return [self.tag]
        return [ELO] if curves.get(ELO) else [REWARD, GROUP] if curves.get(GROUP) else [REWARD]


class Ranking:
    """Scores for checkpoints. Each is sure only of the lower of the two summaries around it.

    A summary is the mean of a stretch of updates. The policy may have fallen since the one before, or have
    only later got as good as the one after.
    """

    def __init__(self, curves: Mapping[str, Points], rule: Rule) -> None:
        first, *others = (curves.get(tag, {}) for tag in rule.tags_in(curves))
        totals = {step: value + sum(each.get(step, 0.0) for each in others) for step, value in first.items()}
        self.curve, self._rule = Curve(totals, rule.smoothing), rule
        self._lessons = [Curve(points) for tag, points in curves.items() if tag.startswith(LESSON_TAG)]

    def lesson(self, step: int) -> float:
        if not self._rule.lesson_first:
            return 0.0
        own = (
            x.nearest(step) if self._rule.is_plain else min(x.around(step).values(), default=0)
            for x in self._lessons
        )
        return sum(own)

    def score(self, step: int) -> float:
        if self._rule.is_plain:
            return self.curve.nearest(step)
        # The next lesson is another game, and says nothing of this one.
        values = [x for at, x in self.curve.around(step).items() if self.lesson(at) <= self.lesson(step)]
        return min(values) if values and all(map(math.isfinite, values)) else math.nan

    def best_first(self, steps: Iterable[int]) -> list[int]:
        """The steps that have a score. A later one must be strictly higher."""
        scored = (step for step in steps if math.isfinite(self.score(step)))
        return sorted(scored, key=lambda step: (-self.lesson(step), -self.score(step), step))
