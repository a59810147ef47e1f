"""Copies of a single Gymnasium environment as one `Env`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from brainyard.core.errors import InputError
from brainyard.core.seeds import derive_seed
from brainyard.core.steps import Actions
from brainyard.core.system.files import safe_name
from brainyard.envs.gym.single import SingleGymEnv
from brainyard.envs.gym.spaces import GymEnv, GymVectorEnv, behavior_spec, texts_in
from brainyard.envs.info_statistics import InfoStatistics
from brainyard.envs.rows import Row, answers, make_row, to_steps
from brainyard.envs.vec_env import Batches, CopiesVecEnv, EnvCapabilities, VecEnv, discount_within

_RESETS_FOR_TEXTS = 32


def behavior_name(env: GymEnv | GymVectorEnv) -> str:
    """The registered id, or else the class name."""
    return safe_name(env.spec.id if env.spec else type(env.unwrapped).__name__)


def capabilities_from(env: GymEnv | GymVectorEnv, num_envs: int) -> EnvCapabilities:
    """The capabilities that an environment's registration and metadata state."""
    threshold, limit = (env.spec.reward_threshold, env.spec.max_episode_steps) if env.spec else (None, None)
    rate = env.metadata.get("render_fps")
    return EnvCapabilities(
        num_envs, threshold, discount_within(limit), rate, time_limit=limit, has_copies=True
    )


def _constant_texts(env: GymEnv) -> list[str]:
    """The observation's texts, which a model can do without as long as they never change."""
    keys, single = texts_in(env.observation_space), SingleGymEnv(env, can_mask=False)
    seen = [single.reset(seed=seed)[0] for seed in range(_RESETS_FOR_TEXTS if keys else 0)]
    for key in keys:
        if len(texts := list(dict.fromkeys(each[key] for each in seen))) > 1:
            raise InputError(
                f"The observation {key!r} is text that changes, from {texts[0]!r:.60} to {texts[1]!r:.60}. "
                "A model reads only numbers. Turn it into numbers in a wrapper, and name that in wrappers."
            )
    return keys


class GymVecEnv(CopiesVecEnv):
    """Copies that are one agent each. Stepping them directly is faster than `SyncVectorEnv`."""

    def __init__(self, envs: Sequence[GymEnv], *, restart: bool = True) -> None:
        first, self._envs, self._restart = envs[0], envs, restart
        for name in ("observation_space", "action_space"):
            if not hasattr(first, name):
                raise InputError(f"{type(first.unwrapped).__name__} has no {name}. Set it in __init__.")
        self._name = behavior_name(first)
        spec = behavior_spec(first.observation_space, first.action_space, _constant_texts(first))
        self._copies = [SingleGymEnv(env, can_mask=bool(spec.actions.mask_size)) for env in envs]
        self._rows: list[Row] = []
        self._infos = InfoStatistics()
        super().__init__({self._name: spec}, replace(capabilities_from(first, len(envs)), is_resizable=True))

    def reset(self, seed: int) -> Batches:
        self._infos.restart()
        self._rows = [self._start(index, derive_seed(seed, index)) for index in range(self.num_envs)]
        return {self._name: to_steps(self._specs[self._name], self._rows)}

    def step(self, actions: Mapping[str, Actions]) -> Batches:
        rows, spec = [], self._specs[self._name]
        for asked, action in answers(spec, self._rows, actions[self._name]) if self._rows else ():
            index = asked[0]
            _, _, terminated, truncated, info = result = self._copies[index].step(action)
            rows.append(make_row(spec, index, result, asked[5]))
            if info or terminated or truncated:
                self._infos.add(index, info, terminated or truncated)
            if (terminated or truncated) and self._restart:
                rows.append(self._start(index, None))
        self._rows = rows
        return {self._name: to_steps(spec, rows)} if rows else {}

    def alone(self, copy: int) -> VecEnv | None:
        return GymVecEnv([self._envs[copy]]) if copy < self.num_envs else None

    def with_fewer_copies(self, count: int) -> VecEnv:
        fewer = GymVecEnv(self._envs[:count], restart=self._restart)
        fewer.set_spec(self._name, self._specs[self._name])
        return fewer

    def _start(self, index: int, seed: int | None) -> Row:
        observation, info = self._copies[index].reset(seed=seed)
        self._infos.add(index, info)
        return make_row(self._specs[self._name], index, (observation, 0.0, False, False, info))
