"""Reading an environment's grids as they were read for the weights that a run starts from."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from brainyard.config.schema import RunConfig
from brainyard.core.errors import InputError
from brainyard.core.protocols import Env
from brainyard.core.readings import has_grid, read_as
from brainyard.core.specs import BehaviorSpec
from brainyard.envs.grid_readings import readings_in
from brainyard.runs.checkpoints import Checkpoint
from brainyard.runs.folder import RunFolder
from brainyard.training.warm_start.sources import WarmStart

log = logging.getLogger("brainyard")


def readings_for(
    env: Env, run: RunConfig, resumed: RunFolder | None, results_dir: Path
) -> Mapping[str, BehaviorSpec]:
    """The specs by which every environment of the run is to be read."""
    specs = {name: spec for name, spec in readings_in(env).items() if has_grid(spec)}
    for name, spec in specs.items():
        source = run.behaviors.get(name, {}).get("initialize_from") or run.initialize_from
        stored = _resumed_spec(resumed, name) if resumed else None
        if source and not stored:
            with suppress(InputError):  # loading the weights will say what is wrong
                stored = WarmStart(str(source), results_dir).spec_for(name)
        if stored and (kept := read_as(spec, stored)) != spec:
            specs[name] = kept
            log.warning(
                "%s keeps reading its observations in the shapes %s, as its weights do. A new run reads them "
                "as %s, and may learn better.",
                name,
                *([list(each.shape) for each in own.observations] for own in (kept, spec)),
                extra={"is_notice": True},
            )
    return specs


def _resumed_spec(folder: RunFolder, name: str) -> BehaviorSpec | None:
    for step in reversed(folder.checkpoint_steps(name)):
        with suppress(InputError):  # resuming reports a damaged one
            return Checkpoint.read(folder.checkpoint(name, step)).spec
    return None
