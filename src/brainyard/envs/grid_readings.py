"""How an environment's grids are read: by the values that it shows, or as stored weights read them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from brainyard.brains.simple import RandomBrain
from brainyard.core.protocols import Env
from brainyard.core.readings import as_codes, read_as, with_leaves
from brainyard.core.specs import BehaviorSpec
from brainyard.core.steps import Steps
from brainyard.envs.vec_env import SpacesVecEnv, VecEnv

_RANDOM_STEPS = 100
# A picture that stayed below this would look black.
_CODE_LIMIT = 64


def detect_codes(env: SpacesVecEnv) -> SpacesVecEnv:
    """Reads a grid of bytes as codes if random play shows only small ones. Its space cannot tell.

    The environment is left in need of a reset.
    """
    highest = {
        (name, index): 0
        for name, spec in env.specs.items()
        for index, (_, leaf) in enumerate(spec.observation_space.leaves if spec.observation_space else ())
        if leaf.kind == "image" and leaf.dtype == "uint8"
    }
    if not highest:
        return env
    with suppress(Exception):  # whoever plays it next will meet that too, and say more
        for batches in _random_play(env.alone(0) or env):
            for name, index in highest:
                if name in batches:
                    seen = round(255 * float(batches[name].observations[index].max()))
                    highest[name, index] = max(highest[name, index], seen)
            if min(highest.values()) >= _CODE_LIMIT:
                return env
    for name, spec in env.specs.items():
        assert spec.observation_space
        leaves = [
            as_codes(leaf) if 0 < highest.get((name, index), 0) < _CODE_LIMIT else leaf
            for index, (_, leaf) in enumerate(spec.observation_space.leaves)
        ]
        env.set_spec(name, with_leaves(spec, leaves))
    return env


def _random_play(env: Env) -> Iterator[Mapping[str, Steps]]:
    brains = {name: RandomBrain(spec.actions, 0) for name, spec in env.specs.items()}
    yield (batches := env.reset(0))
    for _ in range(_RANDOM_STEPS):
        yield (batches := env.step({name: brains[name].decide(steps) for name, steps in batches.items()}))


def readings_in(env: VecEnv) -> dict[str, BehaviorSpec]:
    """The specs of an environment whose reading is ours to choose; for any other, none."""
    return dict(inner.specs) if isinstance(inner := env.unwrapped, SpacesVecEnv) else {}


def adopt_readings(env: VecEnv, stored: Mapping[str, BehaviorSpec]) -> None:
    """From its next reset on, each behaviour's grids are read as they were for its `stored` spec."""
    if isinstance(inner := env.unwrapped, SpacesVecEnv):
        for name in inner.specs.keys() & stored.keys():
            inner.set_spec(name, read_as(inner.specs[name], stored[name]))
