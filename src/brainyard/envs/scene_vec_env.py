"""Several copies of a small scene as one `Env`, so that a brain gets batches worth its while."""

from collections.abc import Mapping, Sequence
from copy import copy as shallow_copy
from dataclasses import replace

import numpy as np

from brainyard.agents.scene import Scene
from brainyard.agents.spatial_sensors import RayBatch
from brainyard.brains.teams import Role, SplitBrain, Teams, clear_memory
from brainyard.core.protocols import Brain
from brainyard.core.samplers import Parameter
from brainyard.core.seeds import derive_seed
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import ID_STRIDE, Actions, Ids, Steps
from brainyard.envs.scene_picture import Pixels, ScenePicture
from brainyard.envs.vec_env import Batches, EnvCapabilities, Statistics, VecEnv, join_batches, rows_of_each


class _InOwnScene:
    """A copy's brain, which knows its agents by their slots."""

    def __init__(self, brain: Brain, copies: int) -> None:
        self._brain, self._copies = brain, copies

    def decide(self, steps: Steps) -> Actions:
        own = shallow_copy(steps)
        own.agent_ids = steps.agent_ids % ID_STRIDE // self._copies
        return self._brain.decide(own)

    def clear_memory(self) -> None:
        clear_memory(self._brain)


class SceneVecEnv(VecEnv):
    """Copies of a scene, in which an agent's id is `slot * num_envs + copy`.

    With `restart=False`, a copy whose agents have all had an episode rests until the next `reset`.
    """

    def __init__(self, scenes: Sequence[Scene], *, restart: bool = True) -> None:
        self._scenes, self._rays, self._restart = list(scenes), RayBatch(), restart
        for scene in self._scenes:
            scene.ray_batch = self._rays
        self._has_ended: list[dict[tuple[str, int], bool]] = []  # by copy, then by agent
        self._batches: list[Batches] = []
        self._heuristics: dict[str, Brain | None] = {}
        self._pictures = [*map(ScenePicture, self._scenes)]
        first = self._scenes[0]
        facts = len(scenes), first.reward_threshold, first.discount
        own = EnvCapabilities(*facts, has_copies=True, is_resizable=True, skips_idle_steps=True)
        super().__init__({}, replace(own, needs_memory=first.needs_memory))
        self._agent_counts = {name: count * self.num_envs for name, count in first.agent_counts.items()}

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return {name: spec for scene in self._scenes for name, spec in scene.specs.items()}

    @property
    def group_sizes(self) -> Mapping[str, int]:
        return self._scenes[0].group_sizes

    def reset(self, seed: int) -> Batches:
        self._has_ended = [{} for _ in self._scenes]
        return self._joined([scene.reset(derive_seed(seed, copy)) for copy, scene in enumerate(self._scenes)])

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        batches = []
        for copy, rows in enumerate(rows_of_each(self._batches)):
            own = {name: actions[name].rows(each) for name, each in rows.items()}
            batches.append({} if self._rests(copy) else self._scenes[copy].step(own))
        return self._joined(batches)

    def locate(self, ids: Ids) -> tuple[Ids, Ids]:
        seats, copies = divmod(ids % ID_STRIDE, self.num_envs)
        return copies, seats

    def teams(self) -> Teams:
        return self._scenes[0].team_rosters() or super().teams()

    def heuristic(self, behavior: str) -> Brain | None:
        if behavior not in self._heuristics:
            scenes = [scene for scene in self._scenes if behavior in scene.specs]
            brains = [brain for scene in scenes if (brain := scene.heuristic(behavior))]
            is_scripted = len(brains) == self.num_envs
            self._heuristics[behavior] = self._each_its_own(behavior, brains) if is_scripted else None
        return self._heuristics[behavior]

    def bot_brains(self) -> dict[Role, Brain]:
        bots = [scene.bot_brains() for scene in self._scenes]
        shared = [role for role in bots[0] if all(role in each for each in bots)]
        return {role: self._each_its_own(role[0], [each[role] for each in bots]) for role in shared}

    def _each_its_own(self, behavior: str, brains: Sequence[Brain]) -> Brain:
        by_copy = {copy: _InOwnScene(brain, self.num_envs) for copy, brain in enumerate(brains)}
        return SplitBrain(self.specs[behavior].actions, by_copy, None, lambda x: self.locate(x.agent_ids)[0])

    def set_parameters(self, values: Mapping[str, Parameter]) -> None:
        for scene in self._scenes:
            scene.set_parameters(values)

    def statistics(self) -> dict[str, float]:
        means = [scene.statistics() for scene in self._scenes]
        names = {name for each in means for name in each}
        return {name: float(np.mean([each[name] for each in means if name in each])) for name in names}

    def episode_statistics(self, behavior: str, agent: int) -> Statistics:
        slot, copy = divmod(agent, self.num_envs)
        return self._scenes[copy].episode_statistics(behavior, slot, is_one_arena=True)

    def seed_of(self, agent: int, seed: int) -> int:
        return derive_seed(seed, self._copy_of(agent))

    @property
    def draws_agents(self) -> bool:
        return True

    def picture_with(self, behavior: str, agent: int) -> Pixels | None:
        slot, copy = divmod(agent, self.num_envs)
        return self._pictures[copy].showing(behavior, slot)

    def close(self) -> None:
        for scene in self._scenes:
            scene.close()

    def _rests(self, copy: int) -> bool:
        if self._restart:
            return False
        ended = self._has_ended[copy]
        for name, steps in self._batches[copy].items():
            for agent, done in zip(steps.agent_ids.tolist(), steps.done.tolist(), strict=True):
                ended[name, agent] = done or ended.get((name, agent), False)
        return all(ended.values()) and {name for name, _ in ended} >= self.agent_counts.keys()

    def _joined(self, batches: list[Batches]) -> Batches:
        self._rays.cast()
        self._batches = batches
        joined = {name: shallow_copy(steps) for name, steps in join_batches(batches).items()}
        for name, steps in joined.items():
            copies = np.arange(self.num_envs).repeat([len(each.get(name, ())) for each in batches])
            steps.agent_ids = steps.agent_ids * self.num_envs + copies
            if (groups := steps.group_ids) is not None:
                steps.group_ids = np.where(groups, groups * self.num_envs + copies, 0)
        return joined
