"""Several copies of a small scene as one `Env`, so that a brain gets batches worth its while."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from brainyard.agents.scene import Scene
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions, Steps


class SceneCopies:
    def __init__(self, scenes: Sequence[Scene]) -> None:
        self._scenes = list(scenes)
        self._batches: list[Mapping[str, Steps]] = []
        first = self._scenes[0]
        self.specs, self.reward_threshold, self.num_envs = first.specs, first.reward_threshold, len(scenes)
        self.discount = first.discount
        self.agent_counts = {name: count * self.num_envs for name, count in first.agent_counts.items()}

    def reset(self, seed: int) -> Mapping[str, Steps]:
        return self._joined([scene.reset(derive_seed(seed, copy)) for copy, scene in enumerate(self._scenes)])

    def step(self, actions: Mapping[str, Actions]) -> Mapping[str, Steps]:
        used, batches = dict.fromkeys(actions, 0), []
        for scene, asked in zip(self._scenes, self._batches, strict=True):
            own = {}
            for name, steps in asked.items():
                rows = slice(used[name], used[name] + len(steps))
                own[name], used[name] = (
                    Actions(actions[name].continuous[rows], actions[name].discrete[rows]),
                    rows.stop,
                )
            batches.append(scene.step(own))
        return self._joined(batches)

    def set_parameters(self, values: Mapping[str, float]) -> None:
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
        parts = list(by_copy.values())

        def column(name: str) -> Any:
            arrays = [getattr(steps, name) for steps in parts]
            if all(array is None for array in arrays):
                return None
            return np.concatenate(
                [np.zeros(len(s), int) if a is None else a for a, s in zip(arrays, parts, strict=True)]
            )

        copies, groups = np.repeat(list(by_copy), [len(steps) for steps in parts]), column("group_ids")
        return Steps(
            column("agent_ids") * self.num_envs + copies,
            [np.concatenate(arrays) for arrays in zip(*(steps.observations for steps in parts), strict=True)],
            column("rewards"),
            column("terminated"),
            column("truncated"),
            action_masks=column("action_masks"),
            team_ids=column("team_ids"),
            group_ids=None if groups is None else np.where(groups, groups * self.num_envs + copies, 0),
            group_rewards=column("group_rewards"),
        )
