"""Several copies of a small scene as one `Env`, so that a brain gets batches worth its while."""

from collections.abc import Mapping, Sequence
from copy import copy as shallow_copy

import numpy as np

from brainyard.agents.scene import Scene
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Actions, Steps, join_steps, parts_of


class SceneCopies:
    def __init__(self, scenes: Sequence[Scene]) -> None:
        self._scenes = list(scenes)
        self._batches: list[Mapping[str, Steps]] = []
        first = self._scenes[0]
        self.reward_threshold, self.discount, self.num_envs = (
            first.reward_threshold,
            first.discount,
            len(scenes),
        )
        self.agent_counts = {name: count * self.num_envs for name, count in first.agent_counts.items()}

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return {name: spec for scene in self._scenes for name, spec in scene.specs.items()}

    def reset(self, seed: int) -> Mapping[str, Steps]:
        return self._joined([scene.reset(derive_seed(seed, copy)) for copy, scene in enumerate(self._scenes)])

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        parts = parts_of({name: len(steps) for name, steps in each.items()} for each in self._batches)
        return self._joined(
            [
                scene.step({name: actions[name].rows(own) for name, own in part.items()})
                for scene, part in zip(self._scenes, parts, strict=True)
            ]
        )

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        for scene in self._scenes:
            scene.set_parameters(values)

    def statistics(self) -> dict[str, float]:
        means = [scene.statistics() for scene in self._scenes]
        return {
            name: float(np.mean([each[name] for each in means if name in each]))
            for name in set().union(*means)
        }

    def close(self) -> None:
        for scene in self._scenes:
            scene.close()

    def _joined(self, batches: list[Mapping[str, Steps]]) -> Mapping[str, Steps]:
        self._batches = batches
        names = dict.fromkeys(name for each in batches for name in each)
        return {
            name: self._join({copy: each[name] for copy, each in enumerate(batches) if name in each})
            for name in names
        }

    def _join(self, by_copy: Mapping[int, Steps]) -> Steps:
        joined = shallow_copy(join_steps(list(by_copy.values())))
        copies = np.repeat(list(by_copy), [len(steps) for steps in by_copy.values()])
        joined.agent_ids = joined.agent_ids * self.num_envs + copies
        if (groups := joined.group_ids) is not None:
            joined.group_ids = np.where(groups, groups * self.num_envs + copies, 0)
        return joined
