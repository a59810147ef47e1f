"""Demonstrations as decisions to learn from."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from brainyard.brains.frames import stacked_episodes
from brainyard.core.errors import InputError, refusal_listing
from brainyard.core.readings import read_as, reread
from brainyard.core.specs import ActionSpec, BehaviorSpec, list_mismatches
from brainyard.core.steps import join_steps
from brainyard.core.system.log import notify
from brainyard.engines.godot.demos import read_json_demo
from brainyard.engines.unity.demos import Demo, demo_files, read_demo
from brainyard.engines.unity.float_order import Order
from brainyard.learners.common.actions import one_hot
from brainyard.learners.imitation.pauses import find_pauses, is_full_of_pauses, without_pauses


@dataclass(frozen=True)
class Demonstrations:
    """One row per decision, episode by episode. Continuous actions reach their bounds at -1 and 1."""

    observations: list[np.ndarray]
    legal: Bool[np.ndarray, "rows mask"]
    continuous: Float[np.ndarray, "rows continuous"]
    choices: Int[np.ndarray, "rows branches"]
    continues: Bool[np.ndarray, " rows"]  # the episode of the row before
    ends: Bool[np.ndarray, " rows"]

    def __len__(self) -> int:
        return len(self.ends)

    @classmethod
    def load(
        cls, path: str, spec: BehaviorSpec, float_images: Order | None = None, *, skips_pauses: bool = False
    ) -> "Demonstrations":
        actions = ActionSpec(spec.actions.continuous_size, spec.actions.discrete_branches)
        agent, parts, columns = replace(spec.with_frames(1), actions=actions), [], []
        for file in demo_files(Path(path).expanduser()):
            is_json = file.suffix.lower() == ".json"
            demo = read_json_demo(file, agent) if is_json else read_demo(file, float_images)
            recorded = read_as(agent, demo.spec)
            if problems := list_mismatches(demo.spec, recorded, ("the demonstration", "the agent")):
                raise refusal_listing(f"{file} does not fit this agent", problems)
            if recorded.observation_space:
                demo.steps.observations = reread(demo.steps.observations, recorded.observation_space, agent)
            demo = _unpaused(demo, agent, file) if skips_pauses else demo
            if spec.frames > 1:
                demo.steps.observations = stacked_episodes(demo.steps.observations, demo.steps.done, spec)
            rows, taken = demo.decisions()
            parts.append(demo.steps.rows(rows))
            continues = np.concatenate([[False], np.diff(rows) == 1])[: len(rows)]
            columns.append(
                (taken.continuous.clip(-1, 1), taken.discrete, continues, demo.steps.done[rows + 1])
            )
            if not all(np.isfinite(each).all() for each in (taken.continuous, *parts[-1].observations)):
                raise InputError(f"{file} has a NaN or an infinity. Record it again.")
            if ((taken.discrete < 0) | (taken.discrete >= actions.discrete_branches)).any():
                raise InputError(
                    f"{file} has a choice outside the branches {list(actions.discrete_branches)}."
                )
        steps = join_steps(parts)
        if len(steps) < 2:
            raise InputError(f"{path} has fewer than two decisions. Record more.")
        continuous, choices, continues, ends = map(np.concatenate, zip(*columns, strict=True))
        legal = np.ones((len(steps), 0), bool) if steps.action_masks is None else steps.action_masks
        # A person at the keys may have ignored the mask.
        return cls(
            steps.observations, legal | one_hot(choices, actions), continuous, choices, continues, ends
        )


def _unpaused(demo: Demo, spec: BehaviorSpec, file: Path) -> Demo:
    """The demonstration without its pauses, if it is full of them. An action of zeros counts as no key."""
    (rows, taken), steps = demo.decisions(), demo.steps.rows(np.arange(len(demo.steps)))
    steps.truncated[-1], steps.done[-1] = not steps.terminated[-1], True
    is_idle = np.zeros(len(steps), bool)
    is_idle[rows] = ~taken.continuous.any(axis=1) & ~taken.discrete.any(axis=1)
    pauses = find_pauses(steps, is_idle, spec.observations)
    if not is_full_of_pauses(steps, is_idle, pauses, spec.observations):
        return demo
    notice = "%s: %d of %d decisions are pauses, in which nothing was done or changed. They are left out."
    notify(notice, file, pauses.sum(), len(rows))
    steps, kept = without_pauses(steps, pauses, spec.observations)
    decisions = rows.searchsorted(kept[:-1]).clip(max=len(rows) - 1)  # an episode's last row may take any
    return replace(demo, steps=steps, actions=taken.rows(decisions), look_ahead=True)
