"""What stands out in an evaluation's episodes, and may be a flaw of the game."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from brainyard.core.scores import Score
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps
from brainyard.inspection.inputs import name_of, rays_in
from brainyard.runs.findings import Finding

_MIN_DECISIONS, _MIN_EPISODES = 50, 5
_UNSEEN_GAP, _CLEAR_ERRORS = 0.3, 4.0
_LONE_INPUT, _MIN_INPUTS = 0.8, 3
_SWEEP_DROP = 0.1


class Sightings:
    """Which actions were ever legal, and how much of each episode the rays saw nothing of each tag."""

    def __init__(self) -> None:
        self._decisions = 0
        self._was_legal = np.zeros(1, bool)
        self._returns: list[float] = []
        self._unseen: dict[tuple[int, int], list[float]] = defaultdict(list)  # by sensor and tag

    def add(self, spec: BehaviorSpec, decisions: Steps, total: float) -> None:
        self._decisions += len(decisions)
        masks = decisions.action_masks
        self._was_legal = self._was_legal | (True if masks is None else masks.any(axis=0))
        self._returns.append(total)
        for index, (sensor, values) in enumerate(zip(spec.observations, decisions.observations, strict=True)):
            if shape := rays_in(sensor):
                is_seen = values.reshape(len(values), *shape)[:, -1].any(axis=1)
                for tag, share in enumerate(1 - is_seen.mean(axis=0)):
                    self._unseen[index, tag].append(float(share))

    def findings(self, behavior: str, spec: BehaviorSpec) -> Iterator[Finding]:
        yield from self._always_masked(behavior, spec)
        yield from self._blind_spots(behavior, spec)

    def _always_masked(self, behavior: str, spec: BehaviorSpec) -> Iterator[Finding]:
        actions = spec.actions
        was_legal = np.broadcast_to(self._was_legal, actions.mask_size)
        for branch, part in enumerate(actions.branch_slices if self._decisions >= _MIN_DECISIONS else ()):
            if never := (np.flatnonzero(~was_legal[part]) + actions.starts[branch]).tolist():
                named = ", ".join(map(str, never[:8])) + ", ..." * (len(never) > 8)
                yield Finding(
                    "always_masked",
                    behavior,
                    "An action is never allowed",
                    f"In all {self._decisions:,} decisions, action {named} of branch {branch} was masked.",
                    "check when the game allows it. The agent may also never get that far.",
                )

    def _blind_spots(self, behavior: str, spec: BehaviorSpec) -> Iterator[Finding]:
        returns = np.array(self._returns)
        is_poor = returns < (returns.min() + returns.max()) / 2 if len(returns) else np.zeros(0, bool)
        if min(is_poor.sum(), (~is_poor).sum()) < _MIN_EPISODES:
            return
        for (index, tag), shares in self._unseen.items():
            poor, good = np.array(shares)[is_poor], np.array(shares)[~is_poor]
            error = math.sqrt(poor.var() / len(poor) + good.var() / len(good))
            if poor.mean() - good.mean() > max(_UNSEEN_GAP, _CLEAR_ERRORS * error):
                geometry = spec.observations[index].geometry
                yield Finding(
                    "blind_spot",
                    behavior,
                    "It fails when its rays see nothing",
                    f"In the {len(poor)} poor episodes, no ray of '{name_of(spec, index)}' saw tag {tag} in "
                    f"{poor.mean():.0%} of the decisions. In {len(good)} others it was {good.mean():.0%}.",
                    f"widen the field_of_view of {math.degrees(geometry['field_of_view']):.0f} degrees, or "
                    "give it more or longer rays.",
                )


def lone_input(behavior: str, shares: Mapping[str, float]) -> Iterator[Finding]:
    """`shares` has each input's part in the decisions, the largest first."""
    names = [name for name, share in shares.items() if share > 0]
    if len(names) >= _MIN_INPUTS and shares[names[0]] > _LONE_INPUT:
        yield Finding(
            "lone_input",
            behavior,
            "One input decides nearly everything",
            f"{names[0]} has {shares[names[0]]:.0%} of the influence on its actions, and the other "
            f"{len(names) - 1} inputs that vary share the rest.",
            "check that it does not give the answer away, and that the shipped game also has it.",
        )


def weak_point(
    behavior: str, name: str, values: Sequence[float], scores: Sequence[Score]
) -> Iterator[Finding]:
    """What a sweep shows."""
    ranked = sorted(zip(values, scores, strict=True), key=lambda each: each[1].mean)
    (poor_at, poor), (good_at, good) = ranked[0], ranked[-1]
    if poor.ci95[1] < good.ci95[0] and good.mean - poor.mean > _SWEEP_DROP * max(
        abs(good.mean), abs(poor.mean)
    ):
        yield Finding(
            "weak_point",
            behavior,
            f"It does worse where {name} is {poor_at:g}",
            f"It scores {poor.mean:.4g} there, and {good.mean:.4g} where {name} is {good_at:g}.",
            f"train with {name} drawn from the whole range, unless the game simply pays less there.",
        )
    elif all(score == good for score in scores):
        evidence = "Every value gave exactly the same score."
        yield Finding(
            "no_effect",
            behavior,
            f"The score does not depend on {name}",
            evidence,
            "check that the game reads it, if you expected a change.",
        )
