"""Reading an environment's grids as they were read for the weights that a run starts from."""

from collections.abc import Mapping

from brainyard.core.readings import has_grid, read_as
from brainyard.core.specs import BehaviorSpec
from brainyard.core.system.log import notify
from brainyard.envs.grid_readings import readings_in
from brainyard.envs.vec_env import VecEnv
from brainyard.training.warm_start.sources import WarmStarts


def readings_for(env: VecEnv, starts: WarmStarts) -> Mapping[str, BehaviorSpec]:
    """The specs by which every environment of the run is to be read."""
    specs = {name: spec for name, spec in readings_in(env).items() if has_grid(spec)}
    for name, spec in specs.items():
        stored = starts.spec_for(name)
        if stored and (kept := read_as(spec, stored)) != spec:
            specs[name] = kept
            notify(
                "%s keeps reading its observations in the shapes %s, as its weights do. A new run reads them "
                "as %s, and may learn better.",
                name,
                *([list(each.shape) for each in own.observations] for own in (kept, spec)),
            )
    return specs
