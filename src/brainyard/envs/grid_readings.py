"""How an environment's grids are read: by the values that it shows, or as stored weights read them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from brainyard.brains.simple import RandomBrain
from brainyard.core.protocols import Env
from brainyard.core.readings import as_codes, read_as, with_leaves
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps
from brainyard.envs.gym.vec_env import GymVecEnv
from brainyard.envs.gym.vector import GymVectorAdapter
from brainyard.envs.pettingzoo_vec_env import PettingZooVecEnv
from brainyard.envs.wrappers import unwrapped

_TRIAL_STEPS = 100
# A picture that stayed below this would look black.
_CODE_LIMIT = 64

_WithSpaces = GymVecEnv | GymVectorAdapter | PettingZooVecEnv


def detect_codes(env: Env) -> None:
    """Reads a grid of bytes as codes if random play shows only small ones. Its space cannot tell.

    The environment is left in need of a reset.
    """
    if not isinstance(env, _WithSpaces):
        return
    highest = {
        (name, index): 0
        for name, spec in env.specs.items()
        for index, (_, leaf) in enumerate(spec.observation_space.leaves if spec.observation_space else ())
        if leaf.kind == "image" and leaf.dtype == "uint8"
    }
    if not highest:
        return
    with suppress(Exception):  # whoever plays it next will meet that too, and say more
        for batches in _random_play(env if isinstance(env, GymVectorAdapter) else env.alone(0)):
            for name, index in highest:
                if name in batches:
                    seen = round(255 * float(batches[name].observations[index].max()))
                    highest[name, index] = max(highest[name, index], seen)
            if min(highest.values()) >= _CODE_LIMIT:
                return
    for name, spec in env.specs.items():
        assert spec.observation_space
        leaves = [
            as_codes(leaf) if 0 < highest.get((name, index), 0) < _CODE_LIMIT else leaf
            for index, (_, leaf) in enumerate(spec.observation_space.leaves)
        ]
        env.specs[name] = with_leaves(spec, leaves)


def _random_play(env: Env) -> Iterator[Mapping[str, Steps]]:
    brains = {name: RandomBrain(spec.actions, 0) for name, spec in env.specs.items()}
    yield (batches := env.reset(0))
    for _ in range(_TRIAL_STEPS):
        yield (batches := env.step({name: brains[name].decide(steps) for name, steps in batches.items()}))


def readings_in(env: Env) -> dict[str, BehaviorSpec]:
    """The specs of an environment whose reading is ours to choose; for any other, none."""
    return dict(inner.specs) if isinstance(inner := unwrapped(env), _WithSpaces) else {}


def adopt_readings(env: Env, stored: Mapping[str, BehaviorSpec]) -> None:
    """From its next reset on, each behaviour's grids are read as they were for its `stored` spec."""
    if isinstance(inner := unwrapped(env), _WithSpaces):
        for name in inner.specs.keys() & stored.keys():
            inner.specs[name] = read_as(inner.specs[name], stored[name])
